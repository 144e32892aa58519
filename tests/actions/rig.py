"""Run workflows with act, against a loopback index, the GitHub fake and a local git remote.

A test that is marked `@isolated` runs again inside a network namespace that has only loopback.
"""

import compileall
import functools
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from py_compile import PycInvalidationMode

import yaml

from collective_ci.model.verdict import Verdict
from tests.actions.repository import ROOT, commit, conda_tool, git, new_repository, wheelhouse, write_files
from tests.support.command import clean_environment
from tests.support.github import FakeGitHub
from tests.support.index import Index
from tests.support.system import missing, require
from tests.support.wheels import read_wheel

NAME = "acme/widgets"
SERVER = "http://127.0.0.1:9"
REPOSITORY = {"full_name": NAME, "default_branch": "main"}
STAND_INS = Path(__file__).with_name("stand_ins")
_INSIDE = "ACT_TESTS_SHARE"  # Set inside the namespace, to the folder that `_prepare` filled.
_IMPORTS = """
import apprise, github
from collective_ci.cli import bisect, install, run, triage
apprise.Apprise("json://127.0.0.1")
"""
_PRODUCT = ("action.yml", "actions", "install-nightly", ".github", "requirements", "scripts", "templates")


@functools.cache
def _prepare(folder):
    """A copy of the product and a tool for all tests, with the bytecode that each job would write again."""
    product, tool = folder / "product", folder / "tool"
    product.mkdir(parents=True)
    for name in _PRODUCT:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, product / name)
    for path in product.rglob("*.yml"):
        # act does not know `$/`.
        path.write_text(re.sub(r"uses: \$/(\S+)", r"uses: org/collective-ci/\1@v1", path.read_text()))
    unchecked = PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(product / "scripts", quiet=1, force=True, invalidation_mode=unchecked)
    environment = clean_environment(RUNNER_TEMP=tool, COLLECTIVE_CI_WHEELHOUSE=wheelhouse())
    subprocess.run(["bash", product / "scripts/bootstrap.sh", "--version"], env=environment, check=True)
    (python,) = tool.glob("*/venv/bin/python")
    subprocess.run([python, "-Ic", _IMPORTS], check=True)
    next(tool.rglob("collective_ci_source.pth")).unlink()
    return folder


def _mapping_flags(product):
    mapped = {"org/collective-ci@v1": product}
    for path in product.rglob("*.yml"):
        for address, action in re.findall(r"uses: (actions/([\w-]+)@\w+)", path.read_text()):
            mapped[address] = STAND_INS / action
    return [f"--local-repository={SERVER}/{address}={folder}" for address, folder in mapped.items()]


def isolated(test):
    """Outside a namespace, act listens on the outward address and tries to clone what is not mapped."""

    @functools.wraps(test)
    def wrapper(**fixtures):
        if os.environ.get(_INSIDE):
            return test(**fixtures)
        conda_tool("act"), wheelhouse("pytest"), require("ip", "apt-get install iproute2")
        with FakeGitHub():
            pass  # Skips here, where its message is seen, if the fake lacks its description.
        unshare = ["unshare", "-n" if os.geteuid() == 0 else "-rn"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            missing("The right to make a network namespace", "sysctl kernel.unprivileged_userns_clone=1")
        shared = _prepare(fixtures["tmp_path"].parent / "under-act")
        node = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        again = [sys.executable, "-m", "pytest", "-q", "--basetemp", fixtures["tmp_path"] / "inside", node]
        done = subprocess.run(
            [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "-", *again],
            cwd=ROOT,
            env=clean_environment(**{_INSIDE: shared, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}),
            capture_output=True,
            text=True,
            timeout=900,
        )
        assert re.search(r"^1 passed", done.stdout, re.MULTILINE), done.stdout + done.stderr
        return None

    return wrapper


@dataclass(frozen=True)
class Run:
    id: int
    event: str
    sha: str
    succeeded: bool
    log: str
    artifacts: Path

    def files(self, name):
        return sorted(self.artifacts.rglob(name))

    @property
    def verdicts(self):
        return [Verdict.read(path) for path in self.files("verdict.json")]

    @property
    def classes(self):
        return [verdict.class_ for verdict in self.verdicts]


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        bodies = self.bodies = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
                self.send_response(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"json://127.0.0.1:{self.server_port}/night"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Rig(ExitStack):
    """A user's repository that holds the callers from workflows/."""

    def __init__(self, folder, files):
        super().__init__()
        self.folder = folder
        self.releases, self.nightly = self.enter_context(Index()), self.enter_context(Index())
        for wheel in wheelhouse().glob("*-none-any.whl"):
            self.releases.add(read_wheel(wheel))
        callers = {
            f".github/workflows/{path.name}": path.read_text() for path in ROOT.glob("workflows/*.yml")
        }
        self.checkout = new_repository(folder / "checkout", callers | files)
        self.remote = folder / "server" / NAME
        git(folder, "clone", "--bare", self.checkout, self.remote)
        git(self.checkout, "remote", "add", "origin", f"{SERVER}/{NAME}")
        write_files(folder, {"gitconfig": f'[url "{folder}/server/"]\ninsteadOf = {SERVER}/\n'})
        self.github = self.enter_context(FakeGitHub(NAME, git=self.checkout))
        self.webhook = Webhook()
        self.callback(self.webhook.shutdown)
        self.variables = {
            "GIT_CONFIG_GLOBAL": folder / "gitconfig",
            "UV_CACHE_DIR": folder / "uv",
            "NIGHTLY": self.nightly.url,
            "RELEASES": self.releases.url,
        }
        self.secrets = {"GITHUB_TOKEN": "token-of-the-fake"}
        self._shared = Path(os.environ[_INSIDE])
        self._runs = 0

    def commit(self, files=()):
        return commit(self.checkout, files)

    def shell(self, command, **variables):
        """On the user's own machine."""
        environment = clean_environment(**self.variables, **variables)
        return subprocess.check_output(["bash", "-c", command], cwd=self.checkout, env=environment, text=True)

    def run(self, workflow, event, **payload):
        self._runs += 1
        sha, artifacts = git(self.checkout, "rev-parse", "HEAD"), self.folder / "artifacts"
        write_files(self.folder, {"event.json": json.dumps({"repository": REPOSITORY, **payload})})
        variables = {
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": SERVER,
            "GITHUB_REPOSITORY": NAME,
            "GITHUB_RUN_ID": self._runs,
            "COLLECTIVE_CI_WHEELHOUSE": wheelhouse(),
            "STAND_IN_ARTIFACTS": artifacts,
            "STAND_IN_TOOL": self._shared / "tool",
            "STAND_IN_CHECKOUT": self.checkout,
            **self.variables,
        }
        command = [
            *(
                conda_tool("act"),
                event,
                "-W",
                f".github/workflows/{workflow}",
                "-e",
                self.folder / "event.json",
            ),
            *shlex.split(
                "-P ubuntu-latest=-self-hosted -P gpu=-self-hosted --action-offline-mode --pull=false"
            ),
            *shlex.split("--container-daemon-socket - --no-cache-server --no-skip-checkout"),
            *_mapping_flags(self._shared / "product"),
            *(f"--env={name}={value}" for name, value in variables.items()),
            *(f"--secret={name}={value}" for name, value in self.secrets.items()),
        ]
        home = dict.fromkeys(("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"), self.folder / "home")
        done = subprocess.run(
            command,
            cwd=self.checkout,
            env=clean_environment(ACT_DISABLE_VERSION_CHECK=1, **home),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
        write_files(self.folder, {f"run-{self._runs}.log": done.stdout})
        print(f"The log of run {self._runs}, {workflow}: {self.folder}/run-{self._runs}.log")
        print(*(line for line in done.stdout.splitlines() if re.search("❌|[Ee]rror", line)), sep="\n")
        return Run(self._runs, event, sha, done.returncode == 0, done.stdout, artifacts / str(self._runs))

    def run_that_left_nothing(self):
        return Run(1000, "schedule", git(self.checkout, "rev-parse", "HEAD"), False, "", self.folder / "none")

    def triage(self, run, caller="triage.yml", **changes):
        """What GitHub starts when the run has ended."""
        origin = {"id": run.id, "event": run.event, "head_sha": run.sha, "head_branch": "main"}
        origin |= {"name": "collective-ci nightly", "head_repository": REPOSITORY}
        return self.run(caller, "workflow_run", workflow_run=origin | changes)


def workflow(steps, trigger="schedule"):
    """A workflow of the user's own, with one job."""
    job = {"runs-on": "ubuntu-latest", "steps": steps}
    return yaml.safe_dump({"name": "own", "on": trigger, "jobs": {"own": job}})


def _pinned(action):
    return re.search(rf"actions/{action}@\w+", (ROOT / ".github/workflows/nightly.yml").read_text())[0]


CHECKOUT = {"uses": _pinned("checkout")}
UPLOAD = _pinned("upload-artifact")
