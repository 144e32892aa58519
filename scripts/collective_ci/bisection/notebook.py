"""search.json: all that a search has learned, so that a later one takes the same way without running."""

import datetime as dt
from pathlib import Path

from pydantic import Field

from collective_ci.bisection.fault import Fault
from collective_ci.bisection.search import Outcome
from collective_ci.errors import UsageError
from collective_ci.model.install import Package
from collective_ci.model.stored import Document, Record

NOTEBOOK_FILE = "search.json"


class Trial(Record):
    number: int
    """Names the folder of its logs."""
    what: str
    outcome: Outcome
    reason: str = ""
    ran: bool = True
    """False when it did not get as far as the tests."""
    packages: tuple[Package, ...] = ()


class Notebook(Document):
    question: str
    """A digest of what was asked. The notes on another question are of no use."""
    finished: bool = False
    work: str | None = Field(None, pattern=r"^search-\w+$")
    """The name of the work folder, which a search that was killed leaves behind."""
    fault: Fault | None = None
    trials: dict[str, list[Trial]] = {}
    """By the key of the point."""
    locks: dict[str, str] = {}
    """By the key of the wheels: what they first resolved to."""
    nights: dict[str, list[dt.date]] = {}
    """By commit: the days that its indexes have."""
    fits: dict[str, bool] = {}
    """By the key of the point: whether its held versions go together."""

    @property
    def tries(self) -> list[Trial]:
        return [trial for trials in self.trials.values() for trial in trials]


def read_notebook(path: Path) -> Notebook | None:
    """One that is damaged only costs its runs again."""
    try:
        return Notebook.read(path)
    except UsageError:
        return None
