import os
import signal
import sys
from pathlib import Path

import pytest

from tests.install.rig import Rig


@pytest.fixture
def rig(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "COLLECTIVE_CI_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("COLLECTIVE_CI_CACHE", str(tmp_path / "cache"))
    with Rig(tmp_path / "a project é") as rig:
        monkeypatch.chdir(rig.root)
        rig.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        yield rig
