"""bisect.json: which side broke a suite, and when."""

from typing import Literal

from collective_ci.model.stored import Document, Record

BISECT_FILE = "bisect.json"


class PackageChange(Record):
    name: str
    good: str | None
    bad: str | None


class Bisection(Document):
    suite: str
    scope: str | None = None
    fingerprint: str | None = None
    """The fault that was searched for."""
    status: Literal["found", "range", "not_reproducible", "out_of_time", "inconclusive"]
    side: Literal["wheels", "commits", "both"] | None = None
    last_good: str | None = None
    first_bad: str | None = None
    """Dates or commits, by `side`."""
    skipped: tuple[str, ...] = ()
    packages: tuple[PackageChange, ...] = ()
    runs: int = 0
    message: str
    """The answer in a sentence or two."""
