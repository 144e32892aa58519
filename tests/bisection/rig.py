"""A project in git, a nightly index, and the real command between them."""

import contextlib
import itertools
import sysconfig

import yaml

from collective_ci.model.bisection import Bisection
from tests.install.rig import commit, git
from tests.support.command import collective_ci
from tests.support.index import Index
from tests.support.wheels import stamp

SOUND = "def total(): return 3"
BROKEN = "def total(): return 4"
OTHERWISE_BROKEN = "def total(): raise KeyError('another fault')"

CHECK = """
import os, lib
open(os.environ["RUNS"], "a").write("run\\n")
assert lib.total() == {}, "the total is wrong"
"""


def version(days_ago):
    return f"1.0.dev{stamp(days_ago)}"


class Rig(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.root = folder / "a project é"
        self.root.mkdir()
        self.out = self.root / "collective-ci-results"
        self.history = folder / "history"
        self.counter = folder / "runs"
        self._numbers = itertools.count()
        self.nightly = self.enter_context(Index())
        self.releases = self.enter_context(Index())
        self.env = {"COLLECTIVE_CI_CACHE": folder / "cache", "RUNS": self.counter}
        self.write({"check.py": CHECK.format(3), ".gitignore": "collective-ci-results/\n"})
        self.configure()

    def write(self, files):
        for name, text in files.items():
            (self.root / name).write_text(text)

    def configure(self, run="python check.py", nightly=("lib",), packages=(), **suite):
        """With no `nightly`, the suite installs nothing."""
        install = {
            "default-index": self.releases.url,
            "nightly": [{"index": self.nightly.url, "packages": list(nightly)}],
            "packages": list(packages),
            "max-age": "100d",
        }
        config = {"suites": {"sums": {"phases": [{"name": "unit", "run": run}], **suite}}}
        self.write({"collective-ci.yml": yaml.safe_dump(config | ({"install": install} if nightly else {}))})

    def configure_pytest(self, **suite):
        """A wheel lends the environment this test's own pytest."""
        self.releases.publish("lent", "1", {"lent.pth": sysconfig.get_path("purelib")})
        env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        self.configure("python -m pytest", packages=["lent"], env=env, **suite)

    def publish(self, sources, name="lib", **options):
        """`sources` maps days ago to the module's text."""
        for days_ago, source in sources.items():
            self.nightly.publish(name, version(days_ago), {f"{name}.py": source}, **options)

    def commit(self, files=None):
        return commit(self.root, {"number": str(next(self._numbers)), **(files or {})})

    def git(self, *arguments):
        return git(self.root, *arguments)

    def command(self, *arguments, **env):
        return collective_ci(*arguments, cwd=self.root, env=self.env | env)

    def night(self):
        """Install, run and triage, as a nightly does. Returns the run's exit code."""
        assert self.command("install").returncode == 0
        code = self.command("run").returncode
        assert self.triage().returncode == 0
        return code

    def triage(self):
        places = ["--tracker", self.folder / "issues", "--history", self.history]
        return self.command("triage", self.out, "--sha", self.git("rev-parse", "HEAD"), *places)

    def bisect(self, *arguments, code=0, **env):
        self.finished = self.command("bisect", "sums", *arguments, **env)
        assert self.finished.returncode == code, self.finished.stdout + self.finished.stderr
        return self.answer

    @property
    def answer(self):
        return Bisection.read(self.out / "sums" / "bisect.json")

    @property
    def runs(self):
        return len(self.counter.read_text().splitlines())

    def files(self):
        """Everything of the user's, .git included."""
        paths = (path for path in self.root.rglob("*") if path.is_file())
        results = self.root / "collective-ci-results"
        ours = (results / ".gitignore", *results.rglob("*bisect*"), *results.rglob("*bisect*/**/*"))
        return {path: path.read_bytes() for path in paths if path not in ours}


def blamed(answer):
    return [(package.name, package.good, package.bad) for package in answer.packages]
