"""What triage reads from a suite's history, and what it adds."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile

from collective_ci.model.history import Night
from collective_ci.model.shards import Merged
from collective_ci.model.verdict import Outcome
from collective_ci.report.text import plural
from collective_ci.triage.faults import is_silent, storable
from collective_ci.triage.marker import Stamp
from collective_ci.triage.order import stamp_of
from collective_ci.triage.texts import Texts


def night_of(merged: Merged, tonight: Stamp, texts: Texts) -> Night:
    verdict = merged.verdict
    tests: dict[str, dict[str, tuple[Outcome, float]]] = defaultdict(dict)
    for test in verdict.tests:
        tests[texts.mask(test.phase)][texts.mask(test.id)] = test.outcome, round(test.seconds, 3)
    return Night(
        started=tonight.started,
        sha=tonight.sha,
        class_=verdict.class_,
        run_url=tonight.run_url,
        silent=is_silent(merged),
        dated=tonight.dated,
        packages=tuple(map(texts.masked, verdict.install.packages if verdict.install else ())),
        fingerprints=tuple(dict.fromkeys(storable(f.fingerprint) for f in verdict.findings if f.counts)),
        fits=verdict.fits,
        tests=tests,
    )


def silence(
    merged: Merged, tonight: Stamp, recent: Sequence[Night] | None, limit: int, *, cancelled: bool
) -> str | None:
    """Why a silent night is a fault, if it is one. `recent` is oldest first, and None without history."""
    if not is_silent(merged):
        return None
    if recent is None and limit > 1:
        # A verdict that says "cancelled" is known to be harmless. Nobody must wait for ever on a missing one.
        return None if cancelled else "Without history, such nights cannot be counted."
    earlier = [night for night in recent or () if not stamp_of(night).is_same_night(tonight)]
    streak = 1 + sum(1 for _ in takewhile(lambda night: night.silent, reversed(earlier)))
    return f"That makes at least {plural(limit, 'night')} in a row." if streak >= limit else None
