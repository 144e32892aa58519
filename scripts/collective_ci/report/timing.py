"""Where the time went, and how fast the collectives were."""

import heapq
from dataclasses import dataclass
from operator import attrgetter

from collective_ci.model.durations import format_duration
from collective_ci.model.verdict import CollectiveFit, PhaseResult, TestResult, Verdict

NEARLY_SPENT = 0.8
#: Preflight timings on a shared runner move by tens of percent from night to night.
_WORTH_SAYING = 1.5
_KINDS = {
    "tests": "tests",
    "startup": "start-up",
    "hangs": "hangs",
    "known_failures": "known failures",
    "reruns": "reruns",
}


@dataclass(frozen=True)
class Share:
    kind: str
    label: str
    seconds: float
    fraction: float


@dataclass(frozen=True)
class PhaseTime:
    phase: PhaseResult
    used: float | None
    """The fraction of the budget."""
    shares: tuple[Share, ...]
    """Largest first."""

    @property
    def of_budget(self) -> str:
        """`85% of 2 h`."""
        return f"{self.used:.0%} of {format_duration(self.phase.budget)}" if self.phase.budget else ""

    @property
    def side_by_side(self) -> bool:
        return sum(share.seconds for share in self.shares) > 1.1 * self.phase.seconds + 1

    @property
    def nearly_spent(self) -> bool:
        return self.used is not None and self.used > NEARLY_SPENT


def phase_time(phase: PhaseResult) -> PhaseTime:
    spent = {kind: seconds for kind in _KINDS if (seconds := getattr(phase.spent, kind)) > 0}
    total = sum(spent.values())
    shares = [Share(kind, _KINDS[kind], seconds, seconds / total) for kind, seconds in spent.items()]
    used = min(phase.seconds / phase.budget, 1) if phase.budget else None
    worth_showing = [share for share in shares if share.fraction >= 0.005]
    return PhaseTime(phase, used, tuple(sorted(worth_showing, key=attrgetter("seconds"), reverse=True)))


def slowest_tests(verdict: Verdict, count: int) -> list[TestResult]:
    slowest = heapq.nlargest(count, verdict.tests, key=attrgetter("seconds"))
    return [test for test in slowest if test.seconds >= 0.05]


@dataclass(frozen=True)
class Speed:
    collective: str
    ranks: int
    latency: str
    bandwidth: str
    change: str
    """Since the last green night. Empty where that has no fit to compare with."""
    slower: bool


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}"


def _speed(fit: CollectiveFit, before: CollectiveFit | None) -> Speed:
    slowdowns: dict[str, float] = {}
    if before and min(fit.latency, before.latency) > 0:
        slowdowns["small"] = fit.latency / before.latency
    if before and min(fit.bandwidth, before.bandwidth) > 0:
        slowdowns["large"] = before.bandwidth / fit.bandwidth
    changes = [
        f"{max(ratio, 1 / ratio):.1f}x {'slower' if ratio > 1 else 'faster'} on {size} messages"
        for size, ratio in slowdowns.items()
        if ratio > 0 and max(ratio, 1 / ratio) >= _WORTH_SAYING
    ]
    return Speed(
        fit.collective,
        fit.ranks,
        _scaled(fit.latency * 1e6, ("µs", "ms", "s")),
        _scaled(fit.bandwidth / 1e3, ("kB/s", "MB/s", "GB/s", "TB/s")),
        ", ".join(changes) or ("about the same" if slowdowns else ""),
        slower=any(ratio >= _WORTH_SAYING for ratio in slowdowns.values()),
    )


def speeds(fits: tuple[CollectiveFit, ...], last_green: tuple[CollectiveFit, ...]) -> tuple[Speed, ...]:
    """A fit is compared only with one of the same collective on as many ranks."""
    before = {(fit.collective, fit.ranks): fit for fit in last_green}
    return tuple(_speed(fit, before.get((fit.collective, fit.ranks))) for fit in fits)
