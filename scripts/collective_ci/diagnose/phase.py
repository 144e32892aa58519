"""A phase's results over all its launches: what is left to run, and each test's one outcome."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from collective_ci.diagnose.launch import Result
from collective_ci.model.journal import Event
from collective_ci.model.verdict import Finding, Outcome

_WORST_FIRST: tuple[Outcome, ...] = ("failed", "known", "flaky", "not_run", "passed", "skipped")
_PASSED_COLD = "It failed on warm ranks and passed on cold ones."


@dataclass
class Job:
    """One command of a phase, which is launched again until each of its tests has a result."""

    wanted: dict[str, dict[str, None]] = field(default_factory=dict)
    """By session, the tests that it selected."""
    results: dict[str, dict[str, tuple[Result, ...]]] = field(default_factory=lambda: defaultdict(dict))
    """By session and test, the first result and those of reruns."""
    totals: dict[str, int] = field(default_factory=dict)
    unshared: dict[str, None] = field(default_factory=dict)
    unnamed: int = 0
    """How many tests a GoogleTest binary announced without our knowing their names."""
    bad_files: list[str] = field(default_factory=list)

    selected_in: dict[str, int] = field(default_factory=dict)
    """By session, the last launch that it was seen in."""

    def _forget_replaced(self, event: Event, launch: int) -> None:
        """A session whose ids change with each start comes back under a new key."""
        functions = {test.partition("[")[0] for test in (*event["tests"], *event.get("left_out", ()))}
        for key in [key for key, last in self.selected_in.items() if last < launch]:
            left = {test.partition("[")[0] for test in self.wanted[key] if test not in self.results[key]}
            if left & functions:
                self.wanted[key], self.totals[key] = {}, 0

    def select(self, event: Event, launch: int) -> None:
        if event["key"] not in self.wanted and self.wanted:
            self._forget_replaced(event, launch)
        self.selected_in[event["key"]] = launch
        self.wanted.setdefault(event["key"], {}).update(dict.fromkeys(map(sys.intern, event["tests"])))
        self.totals[event["key"]] = event["total"]
        self.unshared.update(dict.fromkeys((*event.get("unshared", ()), *event.get("left_out", ()))))

    def add(self, result: Result) -> bool:
        """False for what every launch repeats, such as a file that does not import."""
        tests = self.results[result.key]
        earlier = tests.get(result.test, ())
        if earlier and result.start is None and earlier[0].launch.purpose == result.launch.purpose == "first":
            return False
        tests[result.test] = (*earlier, result)
        return True

    def chains(self) -> Iterator[tuple[Result, ...]]:
        for tests in self.results.values():
            yield from tests.values()

    def remaining(self) -> list[str]:
        return [test for key, tests in self.wanted.items() for test in tests if test not in self.results[key]]

    def nameless_remaining(self) -> int:
        return max(self.unnamed - len(self.results[""]), 0)


@dataclass(frozen=True, slots=True)
class Settled:
    outcome: Outcome
    first: Result
    findings: tuple[Finding, ...] = ()
    note: str | None = None
    rerun_seconds: float = 0


def _after_extension(finding: Finding, rerun: Result) -> Finding:
    said = {"passed": "it passed", "failed": "it failed again"}.get(rerun.outcome, "it was skipped")
    advice = f"{finding.advice or ''} Run again with the timeout extended, {said}.".strip()
    return finding.model_copy(update={"advice": advice})


def decisive(first: Finding, further: Iterable[Finding], excuse: Callable[[Finding], Finding]) -> Finding:
    """A test is excused only if each of its faults is."""
    judged = [excuse(finding) for finding in (first, *further)]
    return next((finding for finding in judged if not finding.excused), judged[0])


def settle(chain: Sequence[Result], excuse: Callable[[Finding], Finding]) -> Settled:
    first, *reruns = chain
    if not reruns and first.finding is None:
        return Settled(first.outcome, first, note=first.note)
    extra = sum(rerun.seconds for rerun in reruns)
    cold = next((r for r in reruns if r.launch.purpose == "cold" and r.outcome in ("passed", "failed")), None)
    if cold and cold.outcome == "passed":
        return Settled("passed", first, (), _PASSED_COLD, extra)
    tries = [cold or first, *(rerun for rerun in reruns if rerun.launch.purpose in ("first", "retry"))]
    failure = next((attempt for attempt in tries if attempt.finding), first)
    finding = failure.finding
    if finding is None:
        return Settled(first.outcome, first, (), first.note, extra)
    for rerun in reruns:
        if rerun.launch.purpose == "extended":
            finding = _after_extension(finding, rerun)
    finding = decisive(finding, failure.further, excuse)
    if any(attempt.outcome == "passed" and attempt.launch.purpose == "retry" for attempt in tries):
        return Settled(
            "flaky", first, (finding.model_copy(update={"flaky": True}),), "It passed on a retry.", extra
        )
    return Settled("known" if finding.excused else "failed", first, (finding,), None, extra)


def worst(one: Settled, other: Settled) -> Settled:
    """A test counts once, however many commands or rounds run it. Each distinct fault is kept."""
    lead = min(one, other, key=lambda settled: _WORST_FIRST.index(settled.outcome))
    findings = {(f.fingerprint, f.counts): f for f in (*other.findings, *one.findings)}
    extra = one.rerun_seconds + other.rerun_seconds + (other if lead is one else one).first.seconds
    return Settled(lead.outcome, lead.first, tuple(findings.values()), lead.note, extra)


def settle_all(jobs: Iterable[Job], excuse: Callable[[Finding], Finding]) -> Iterator[Settled]:
    """Each test's outcome, in the order of their first results."""
    chains: dict[str, tuple[Result, ...]] = {}
    repeated: dict[str, list[tuple[Result, ...]]] = defaultdict(list)
    for job in jobs:
        for chain in job.chains():
            if chains.setdefault(chain[0].test, chain) is not chain:
                repeated[chain[0].test].append(chain)
    for test, chain in chains.items():
        settled = settle(chain, excuse)
        for again in repeated.get(test, ()):
            settled = worst(settled, settle(again, excuse))
        yield settled


@dataclass
class Phase:
    name: str
    budget: float
    start: float | None = None
    end: float | None = None
    out_of_budget: bool = False
    jobs: dict[int, Job] = field(default_factory=lambda: defaultdict(Job))
    findings: list[Finding] = field(default_factory=list)
    doubts: list[Finding] = field(default_factory=list)
    """Findings that may be echoes of a test's failure. They count if no test's failure does."""
    launch_seconds: float = 0
    why_not_run: str | None = None
    cut_short: bool = False
    """Tests may exist that were never even collected."""
