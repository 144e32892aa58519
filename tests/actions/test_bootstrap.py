import os
import shutil
import signal
import subprocess
import sys

import pytest

from collective_ci import __version__
from tests.actions.repository import ROOT, wheelhouse, write_files
from tests.support.command import clean_environment
from tests.support.index import Index
from tests.support.wheels import read_wheel

BOOTSTRAP = [shutil.which("bash"), ROOT / "scripts" / "bootstrap.sh"]
VERSION = f"collective-ci {__version__}\n"


def environment(job, **variables):
    return clean_environment(**{"RUNNER_TEMP": job, "COLLECTIVE_CI_WHEELHOUSE": wheelhouse(), **variables})


def bootstrap(job, *arguments, cwd=None, **variables):
    command = [*BOOTSTRAP, *arguments]
    return subprocess.run(command, cwd=cwd, env=environment(job, **variables), capture_output=True, text=True)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A job that has set the tool up, under settings that were meant for its own environment."""
    folder = tmp_path_factory.mktemp("a job's café")
    broken = "raise SystemExit('a module of the job was imported')"
    write_files(folder, {"uv.toml": "nonsense", "hashlib.py": broken, "collective_ci.py": broken})
    settings = {"UV_PYTHON": "2.7", "UV_CONSTRAINT": "absent", "PYTHONPATH": folder, "VIRTUAL_ENV": "/absent"}
    done = bootstrap(folder, "--version", cwd=folder, **settings)
    assert done.stdout == VERSION, done.stderr
    return folder


def test_the_tool_is_installed_once_a_job(job):
    assert bootstrap(job, "--version", COLLECTIVE_CI_WHEELHOUSE="/absent").stdout == VERSION


def test_inputs_become_arguments_and_the_tests_see_the_jobs_environment_alone(job, tmp_path):
    inputs = {
        "COLLECTIVE_CI_OPTION_OUT": "$(touch shell) results",
        "COLLECTIVE_CI_OPTION_SCOPE": "",
        "COLLECTIVE_CI_SWITCH_COLLECTIVE_LOGS": "false",
        "COLLECTIVE_CI_COMMAND": "env > seen",
    }
    done = bootstrap(job, "run", cwd=tmp_path, UV_INDEX="the job's", **inputs)
    assert done.returncode == 0, done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"$(touch shell) results", "seen"}
    seen = (tmp_path / "seen").read_text().splitlines()
    assert "UV_INDEX=the job's" in seen
    assert not [line for line in seen if line.startswith(tuple(inputs))]
    assert not [line for line in seen if line.startswith("PATH=") and str(job) in line]


def test_names_are_split_at_commas_spaces_and_lines(job, tmp_path):
    write_files(
        tmp_path,
        {"collective-ci.yml": "defaults: {phases: [{run: x}]}\nsuites: {a: {}, b: {}, c: {}, d: {}}"},
    )
    done = bootstrap(job, "plan", cwd=tmp_path, COLLECTIVE_CI_NAMES=" a, b\r\nd\n")
    assert done.stdout.endswith("collective-ci run a b d\n")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("COLLECTIVE_CI_SWITCH_DRY_RUN", "yes", "dry-run is neither true nor false"),
        ("COLLECTIVE_CI_NAMES", "--help", "cannot start with '-'"),
    ],
)
def test_an_input_that_could_be_misread_is_refused(job, variable, value, message):
    done = bootstrap(job, "install", **{variable: value})
    assert done.returncode == 2
    assert message in done.stderr


def test_the_runners_signal_reaches_the_tool(job, tmp_path):
    os.mkfifo(tmp_path / "started")
    variables = environment(job, COLLECTIVE_CI_COMMAND="echo > started; sleep 600")
    with subprocess.Popen(
        [*BOOTSTRAP, "run"], cwd=tmp_path, env=variables, stdout=subprocess.DEVNULL
    ) as step:
        subprocess.run(["cat", tmp_path / "started"], timeout=120, check=True)
        step.send_signal(signal.SIGTERM)
    assert step.returncode == 130


@pytest.mark.parametrize("project", ["uv", "rich"])
def test_a_wheel_that_differs_from_the_lock_is_refused_and_the_next_try_starts_afresh(tmp_path, project):
    wheels = tmp_path / "wheels"
    shutil.copytree(wheelhouse(), wheels, copy_function=os.symlink)
    (wheel,) = wheels.glob(f"{project}-*.whl")
    data = wheel.read_bytes()
    wheel.unlink()
    wheel.write_bytes(data + b"\0")
    done = bootstrap(tmp_path, "--version", COLLECTIVE_CI_WHEELHOUSE=wheels)
    assert done.returncode == 75
    assert "hash" in done.stderr.lower()
    assert bootstrap(tmp_path, "--version").stdout == VERSION


def test_without_a_wheelhouse_the_wheels_come_from_the_tools_index_and_not_the_jobs(tmp_path):
    with Index() as mirror, Index() as jobs:
        for wheel in wheelhouse().glob("*.whl"):
            if not wheel.name.startswith("torch-"):
                mirror.add(read_wheel(wheel))
        variables = {"COLLECTIVE_CI_TOOL_INDEX": mirror.url, "PIP_EXTRA_INDEX_URL": jobs.url}
        done = bootstrap(tmp_path, "--version", COLLECTIVE_CI_WHEELHOUSE="", **variables)
    assert done.stdout == VERSION, done.stderr
    assert mirror.count("/files/uv-")
    assert not jobs.requests


def test_a_machine_without_python_asks_for_one_and_uses_it(tmp_path):
    (tmp_path / "bin").mkdir()
    for program in ("dirname", "sha256sum", "rm", "mkdir"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    bare = {"PATH": tmp_path / "bin"}
    assert bootstrap(tmp_path, "--find-python", **bare).stdout == "found=false\n"
    assert "needs Python 3.10" in bootstrap(tmp_path, "--version", **bare).stderr
    assert (
        bootstrap(tmp_path, "--version", COLLECTIVE_CI_SETUP_PYTHON=sys.executable, **bare).stdout == VERSION
    )
    assert bootstrap(tmp_path, "--find-python", **bare).stdout == "found=true\n"
