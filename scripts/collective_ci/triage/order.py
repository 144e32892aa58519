"""Tell a new night from the rerun of an old one."""

import datetime as dt
import re
from collections.abc import Iterable, Sequence

from collective_ci.model.history import Night
from collective_ci.model.verdict import Verdict
from collective_ci.triage.marker import Stamp

_RUN = re.compile(r"(.+/actions/runs/)([0-9]{1,20})(?:[/?#].*)?")
_CLOCK_SKEW = dt.timedelta(hours=1)


def _run(stamp: Stamp) -> tuple[str, int] | None:
    found = _RUN.fullmatch(stamp.run_url or "")
    return (found[1], int(found[2])) if found else None


def stamp_of(night: Night) -> Stamp:
    started = night.started if night.started.tzinfo else night.started.replace(tzinfo=dt.timezone.utc)
    return Stamp(started=started, sha=night.sha or "", run_url=night.run_url, dated=night.dated)


def undated_stamp(sha: str, run_url: str | None, now: dt.datetime, seen: Iterable[Stamp]) -> Stamp:
    """Only its run tells one night without a verdict from another."""
    same_run = (stamp for stamp in seen if run_url and not stamp.dated and stamp.run_url == run_url)
    return next(same_run, None) or Stamp(started=now, sha=sha, run_url=run_url, dated=False)


def fell_within(stamp: Stamp, verdicts: Iterable[Verdict]) -> bool:
    """A run that was cancelled while it queued behind these verdicts' run is no later night."""
    return not stamp.dated and any(
        verdict.started and 0 <= (stamp.started - verdict.started).total_seconds() <= verdict.seconds
        for verdict in verdicts
    )


def latest(seen: Iterable[Stamp]) -> Stamp | None:
    return max(seen, key=lambda stamp: stamp.started, default=None)


def why_old(tonight: Stamp, seen: Sequence[Stamp], now: dt.datetime) -> str | None:
    """GitHub's "Re-run jobs" gives an old night a new time, but keeps its run's number and its commit."""
    run = _run(tonight)
    for other in sorted(seen, key=lambda stamp: stamp.started, reverse=True):
        other_run = _run(other)
        if run and other_run and run[0] == other_run[0] and run[1] < other_run[1]:
            return f"the later run {other_run[1]} has been triaged"
        if other.dated and not tonight.dated and tonight.run_url and tonight.run_url == other.run_url:
            return "this run has been triaged with its verdict"
        # One runner with its clock years ahead must not make every later night look old.
        trusted = other.started <= now + _CLOCK_SKEW or tonight.started > now + _CLOCK_SKEW
        if (other.dated or not tonight.dated) and trusted and tonight.started < other.started:
            return f"the later night of {other.started:%Y-%m-%d %H:%M} UTC has been triaged"
    return None
