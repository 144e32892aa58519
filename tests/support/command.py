"""Run the real command, as a user would."""

import os
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "collective_ci"]


def clean_environment(**extra):
    """The test's own environment first on PATH, and nothing of the CI or the pytest around it."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GITHUB_", "RUNNER_", "PYTEST_", "COLLECTIVE_CI_"))
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**inherited, "PATH": path, **{name: str(value) for name, value in extra.items()}}


def collective_ci(*arguments, cwd, env=None, timeout=300):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        cwd=cwd,
        env=clean_environment(**(env or {})),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
