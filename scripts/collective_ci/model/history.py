"""History: a folder of JSON files that triage writes and the other stages read."""

import datetime as dt
import statistics
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from pydantic import Field

from collective_ci.model.install import LOCK_FILE, Package
from collective_ci.model.stored import Document
from collective_ci.model.verdict import CollectiveFit, NightClass, Outcome


class Night(Document):
    """What is kept of one night's merged verdict."""

    started: dt.datetime
    sha: str | None = None
    class_: NightClass = Field(alias="class")
    run_url: str | None = None
    packages: tuple[Package, ...] = ()
    fingerprints: tuple[str, ...] = ()
    fits: tuple[CollectiveFit, ...] = ()
    tests: dict[str, dict[str, tuple[Outcome, float]]] = {}
    """Phase, then test, to its outcome and seconds."""


class SuiteHistory:
    """The history of one suite in one scope. A folder that does not exist is an empty history."""

    def __init__(self, root: Path, suite: str, scope: str | None = None) -> None:
        # Names come from verdicts, which are untrusted: none may lead out of the root.
        name = "@".join(quote(part, safe="") for part in (suite, scope) if part)
        self.folder = root / (f"%2E{name[1:]}" if name.startswith(".") else name)
        self.nights_folder = self.folder / "nights"
        self.last_green_file = self.folder / "last-green.json"
        self.last_green_lock = self.folder / LOCK_FILE

    def nights(self, limit: int) -> list[Night]:
        """The latest nights, oldest first. File names sort by time."""
        return [Night.read(path) for path in sorted(self.nights_folder.glob("*.json"))[-limit:]]

    def last_green(self) -> Night | None:
        return Night.read(self.last_green_file) if self.last_green_file.is_file() else None

    def durations(self) -> dict[str, dict[str, float]]:
        """Phase, then test, to its median time over the last nights."""
        samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for night in self.nights(3):
            for phase, tests in night.tests.items():
                for test, (outcome, seconds) in tests.items():
                    if outcome != "not_run":
                        samples[phase][test].append(seconds)
        return {
            phase: {test: statistics.median(times) for test, times in tests.items()}
            for phase, tests in samples.items()
        }
