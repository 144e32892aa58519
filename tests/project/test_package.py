"""The package as users get it: built, and installed away from the checkout."""

import re
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.actions.repository import ROOT, git, new_repository, wheelhouse
from tests.support.command import clean_environment
from tests.support.index import Index
from tests.support.wheels import read_wheel, stamp


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True
    )
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_templates_workflows_presets_rules_and_probe(wheel):
    tracked = git(ROOT, "ls-files", "scripts/collective_ci", "templates", "workflows").splitlines()
    expected = {f"collective_ci/{name.removeprefix('scripts/collective_ci/')}" for name in tracked}
    for part in ("/templates/", "/workflows/", "presets.yml", "rules", "/probe/"):
        assert any(part in name for name in expected)
    with zipfile.ZipFile(wheel) as archive:
        assert expected <= set(archive.namelist())


def test_the_actions_lock_meets_every_requirement_of_the_package(wheel):
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements/tool.txt").read_text(), re.MULTILINE))
    requirements = re.findall(r"^Requires-Dist: (.*)", read_wheel(wheel).metadata.decode(), re.MULTILINE)
    assert requirements
    for requirement in map(Requirement, requirements):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier, "Run `make lock`."


def test_a_new_user_gets_from_the_wheel_to_a_green_tag(wheel, tmp_path):
    project = new_repository(tmp_path / "my project", {"tests/test_lib.py": "def test_it(): import lib"})
    tool = tmp_path / "the tool"

    def call(*command):
        environment = clean_environment(UV_CACHE_DIR=tmp_path / "cache")
        subprocess.run(command, cwd=project, env=environment, check=True)

    call("uv", "venv", "--quiet", "--python", sys.executable, tool)
    call(
        "uv", "pip", "install", "--quiet", "--python", tool, "--no-index", "--find-links", wheelhouse(), wheel
    )
    command = tool / "bin" / "collective-ci"
    call(command, "init")
    with Index() as nightly, Index() as releases:
        nightly.publish("lib", f"1.0.dev{stamp()}")
        for path in wheelhouse("pytest").glob("*-none-any.whl"):
            releases.add(read_wheel(path))
        call(command, "install", "--index", nightly.url, "--packages", "lib", "--default-index", releases.url)
    call(command, "run")
    call(command, "triage", "collective-ci-results", "--sha", "HEAD", "--tracker", "issues")
    assert git(project, "tag") == "nightly-tests-last-green"
    assert (project / "collective-ci-results/tests/report.html").exists()


def test_the_repository_holds_no_symlink():
    """One that dangles fails the set-up of every job that uses an action."""
    assert not re.findall(r"^120000 .*", git(ROOT, "ls-files", "--stage"), re.MULTILINE)
