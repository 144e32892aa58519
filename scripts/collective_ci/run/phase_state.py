"""What the jobs of one phase share while it runs."""

import time
from collections.abc import Callable

from collective_ci.diagnose.launch import Result
from collective_ci.diagnose.phase import decisive
from collective_ci.model.config.suite import Phase
from collective_ci.model.durations import format_duration
from collective_ci.model.expression import compile_all
from collective_ci.model.history import SuiteHistory
from collective_ci.model.patterns import PatternIndex
from collective_ci.run.context import RunContext

# Once a test has passed the machine works, and a row of hangs is more likely one test's parameters.
_PATIENCE_AFTER_A_PASS = 4


class PhaseState:
    def __init__(self, context: RunContext, name: str, settings: Phase, history: SuiteHistory | None) -> None:
        self._context = context
        self.name = name
        self.settings = settings
        self.cwd = context.options.root / settings.working_directory
        self.deadline = time.monotonic() + settings.timeout
        self.expression = compile_all(settings.select, context.options.only)
        splits = history and (context.options.shard or settings.workers > 1)
        self.durations = history.durations().get(name, {}) if history and splits else {}
        nights = history.nights(1) if history and settings.warm_ranks else []
        self.confirmed = {fingerprint for night in nights for fingerprint in night.fingerprints}
        """The faults that are known to happen on cold ranks too."""
        self.why_not_run: str | None = None
        """Set once the phase is given up."""
        self._early_end: str | None = None
        self.cut_short = False
        self._hangs_in_a_row = 0
        self._passed = False
        today = context.night.header.started.date()
        entries = [
            entry for entry in context.night.known_failures if entry.timeout and not entry.expired(today)
        ]
        self._caps = {entry.test: entry.timeout for entry in reversed(entries)}
        self._capped = PatternIndex(self._caps)

    @property
    def out_of_budget(self) -> bool:
        return time.monotonic() > self.deadline

    @property
    def over(self) -> bool:
        return self._context.over or self.out_of_budget or self.why_not_run is not None

    @property
    def ended_early(self) -> bool:
        return self._early_end is not None

    def reason(self) -> str | None:
        """Why tests were left without a result."""
        if self._context.cancellation:
            return "The run was cancelled."
        if self._context.out_of_disk:
            return "The disk was full."
        budget = f"The phase's budget of {format_duration(self.settings.timeout)} was spent."
        return self.why_not_run or (budget if self.out_of_budget else self._early_end)

    def abandon(self, why: str) -> None:
        self.why_not_run = self.why_not_run or why

    def note_early_end(self, why: str, *, unseen: bool = False) -> None:
        """`unseen`: there may be tests that were never collected."""
        self._early_end = self._early_end or why
        self.cut_short = self.cut_short or unseen

    def test_limit(self, settings: Phase) -> Callable[[str], float | None]:
        def limit(test: str) -> float | None:
            caps = (self._caps[pattern] for pattern in self._capped.matching(test))
            return min(filter(None, (settings.test_timeout, *caps)), default=None)

        return limit

    def on_result(self, result: Result) -> None:
        finding = result.finding and decisive(result.finding, result.further, self._context.night.excuse)
        self._context.observer.settled(result, finding)
        if finding and result.launch.purpose == "cold":
            self.confirmed.add(finding.fingerprint)
        if result.launch.purpose != "first" or result.outcome == "skipped" or (finding and finding.excused):
            return
        self._passed = self._passed or result.outcome == "passed"
        self._hangs_in_a_row = self._hangs_in_a_row + 1 if finding and finding.stuck else 0
        if self._hangs_in_a_row >= self.settings.max_hangs * (_PATIENCE_AFTER_A_PASS if self._passed else 1):
            self.abandon(
                f"The phase was given up after {self._hangs_in_a_row} tests in a row got stuck (`max-hangs`)."
            )
