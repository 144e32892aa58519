"""Which side broke, and then where on that side."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from collective_ci.bisection.fault import ABSENT, came_and_went
from collective_ci.bisection.lab import Lab
from collective_ci.bisection.points import Point, Versions, Wheels, night_of, versions_of
from collective_ci.bisection.question import End, Question
from collective_ci.bisection.search import (
    Outcome,
    Span,
    Stopped,
    allowance,
    check_bad_end,
    check_good_end,
    confirm,
    halve,
    one_at_a_time,
)
from collective_ci.model.bisection import PackageChange
from collective_ci.model.install import Package

Side = Literal["wheels", "commits"]
_REPEATS_FOR_A_KNOWN_FLAKE = 5
_GOOD_ENDS_TRIED = 3


@dataclass(frozen=True)
class Lead:
    """The search along one side, with the other held."""

    side: Side
    span: Span[Point]
    packages: tuple[PackageChange, ...] = ()
    nightly: bool = True
    """False when the packages to blame are no nightlies, so that no night of the index is."""
    subject: str = ""
    """Of the first bad commit."""


@dataclass
class Findings:
    leads: list[Lead] = field(default_factory=list)
    ended: Span[Point] | None = None
    """What ended the search before a side was known."""
    together: bool = False
    """Neither the new commits nor the new wheels show the fault alone."""
    notes: list[str] = field(default_factory=list)


def changes(good: Versions, bad: Versions) -> tuple[PackageChange, ...]:
    names = sorted(name for name in {*good, *bad} if good.get(name) != bad.get(name))
    return tuple(PackageChange(name=name, good=good.get(name), bad=bad.get(name)) for name in names)


def nights_between(good: End, bad: End, bad_day: dt.date | None, days: Sequence[dt.date]) -> list[Wheels]:
    """Both ends, and the index's nights between them. A date stands for the last night up to it."""

    def listed(end: End) -> Wheels:
        if end.wheels.date is None or not days:
            return end.wheels
        return Wheels.of_day(max((day for day in days if day <= end.wheels.date), default=days[0]))

    first, last = listed(good), listed(bad)
    low, high = first.date or good.day, last.date or bad_day
    between = [Wheels.of_day(day, exact=True) for day in days if low and high and low < day < high]
    return [first, *between, last]


class Inquiry:
    """Crossing adds no run: one cross serves as an end of the search, and the other as a repeat."""

    def __init__(self, question: Question, lab: Lab) -> None:
        self._question, self._lab = question, lab
        self._findings = Findings(notes=list(question.notes))
        # Not the notebook's tries, so that a search that was resumed takes the same way.
        self._asked: dict[tuple[Point, int], Outcome] = {}
        self._allowed = 0

    def run(self) -> Findings:
        good, bad = self._question.good.point, self._question.bad.point
        try:
            self._findings.ended = check_bad_end(good, bad, self._judge) or self._follow(good, bad)
        except Stopped:
            self._findings.ended = Span("out_of_time", good, bad)
        return self._findings

    def _judge(self, point: Point, attempt: int = 0) -> Outcome:
        return self._asked.setdefault((point, attempt), self._lab.judge(point, attempt))

    def _again(self, point: Point) -> Outcome:
        return self._judge(point, sum(asked == point for asked, _ in self._asked))

    def _follow(self, good: Point, bad: Point) -> Span[Point] | None:
        """Adds the leads, and returns what kept it from finding one."""
        if good == bad:
            steady = all(self._again(bad) == "bad" for _ in range(2))
            return Span("inconclusive" if steady else "not_reproducible", good, bad, odd=bad)
        if good.commit == bad.commit:
            self._wheels(good, bad)
        elif good.wheels == bad.wheels:
            self._commits(good, bad)
        else:
            return self._cross(good, bad)
        return None

    def _cross(self, good: Point, bad: Point) -> Span[Point] | None:
        old_wheels, old_commit = bad.on(good.wheels), bad.at(good.commit)
        if self._judge(old_wheels) == "good":
            self._wheels(old_wheels, bad, old_commit=good.commit)
            return None
        if self._judge(old_wheels) == "bad":
            # Any commit that is good on tonight's wheels clears them, as the second cross would.
            span = self._halve_commits(old_commit, bad)
            if span.good != old_commit or not span.answered:
                self._blame_commit(span)
                return None
        if odd := next((point for point in (old_wheels, old_commit) if self._judge(point) == "flaky"), None):
            return Span("not_reproducible", good, bad, odd=odd)
        if self._judge(old_commit) == "good":
            self._blame_commit(self._halve_commits(old_commit, bad), passed=old_commit)
            return None
        if self._judge(old_commit) == "bad":
            self._wheels(good, old_commit)
        if self._judge(old_wheels) == "bad" and self._goes_on():
            self._commits(good, old_wheels)
        return None if self._findings.leads else Span("inconclusive", good, bad, odd=old_wheels)

    def _goes_on(self) -> bool:
        return all(lead.span.answered or lead.span.status == "inconclusive" for lead in self._findings.leads)

    def _repeat(self) -> int:
        fault, asked = self._lab.fault, self._question.request.repeat
        suspect = fault and came_and_went(fault, self._question.nights)
        return max(asked, _REPEATS_FOR_A_KNOWN_FLAKE) if suspect else asked

    def _confirm(self, span: Span[Point], count: int, again: Callable[[Point], Outcome]) -> Span[Point]:
        """Repeats each side, and goes on for as long as a search among `count` items is allowed to."""
        if not span.answered:
            return span
        self._allowed += allowance(count)
        tries = max(2 * self._repeat(), self._allowed - len(self._asked))
        return confirm(span, again, tries, last=[*self._asked.values()][-1])

    def _commits(self, good: Point, bad: Point) -> None:
        self._blame_commit(check_good_end(good, bad, self._judge) or self._halve_commits(good, bad))

    def _halve_commits(self, good: Point, bad: Point) -> Span[Point]:
        found = self._lab.bisect_commits(
            str(good.commit), str(bad.commit), lambda commit, attempt: self._judge(bad.at(commit), attempt)
        )
        skipped, odd = tuple(map(bad.at, found.skipped)), bad.at(found.odd) if found.odd else None
        return Span(found.status, bad.at(found.good), bad.at(found.bad), skipped, odd)

    def _blame_commit(self, span: Span[Point], passed: Point | None = None) -> None:
        """The green night has `passed` on that commit, which spares a repeat where the allowance is short."""
        question, repository = self._question, self._question.repository
        assert repository
        count = repository.count(str(question.good.commit), str(question.bad.commit)) + 1
        known = {passed} if len(self._asked) + 2 * self._repeat() > allowance(count) else set()

        def again(point: Point) -> Outcome:
            if point in known:
                known.clear()
                return "good"
            return self._again(point)

        span = self._confirm(span, count, again)
        self._findings.leads.append(Lead("commits", span, subject=repository.subject(str(span.bad.commit))))

    def _nights(self, good: Point, bad: Point) -> list[Point]:
        """From the good end to the bad one. Empty where the index has nothing to tell apart."""
        question, notes = self._question, self._findings.notes
        days = self._lab.nights(bad)
        bad_day = question.bad.day or night_of(self._lab.trials(bad)[0].packages)
        first, *between, _ = nights_between(question.good, question.bad, bad_day, days)
        if first.date and good.wheels.date and first.date > good.wheels.date:
            notes.append(f"The index has no night before {first.date}.")
        if first.date and bad_day and first.date >= max((d for d in days if d <= bad_day), default=bad_day):
            notes.append("The index has only one night between the two ends.")
            return []
        return [*map(bad.on, (first, *between)), bad]

    def _halve_nights(self, nights: Sequence[Point]) -> Span[Point]:
        # An index drops its oldest nights, so the good end may be gone while the next night is still there.
        ends = enumerate(nights[:-1][:_GOOD_ENDS_TRIED])
        start = next((index for index, night in ends if self._judge(night) != "skip"), 0)
        return check_good_end(nights[start], nights[-1], self._judge) or halve(nights[start:], self._judge)

    def _wheels(self, good: Point, bad: Point, old_commit: str | None = None) -> None:
        """With an `old_commit`, the wheels to blame are tried there too."""
        leads, nights = self._findings.leads, self._nights(good, bad)
        span = self._halve_nights(nights) if nights else Span("inconclusive", good, bad)
        if not span.answered:
            leads.append(Lead("wheels", span))
            return
        step = self._halve_packages(span)
        crossed = step.bad.at(old_commit)

        def again(point: Point) -> Outcome:
            is_due = old_commit and point == step.bad and (crossed, 0) not in self._asked
            return "bad" if is_due and self._judge(crossed) == "bad" else self._again(point)

        step = self._confirm(step, len(nights), again)
        at_old_commit = self._asked.get((crossed, 0)) if old_commit else None
        if at_old_commit == "flaky":
            step = replace(step, status="not_reproducible", odd=crossed)
        leads.append(self._blame_packages(span, step))
        # That a test is new is no fault of its commit's, when it passes on the old wheels.
        needs_new_commit = at_old_commit == "good" and self._lab.trials(crossed)[0].reason != ABSENT
        if needs_new_commit and leads[-1].span.answered:
            self._findings.together = True
            self._commits(crossed, step.bad)

    def _packages(self, *points: Point) -> list[Package]:
        return [package for point in points for package in self._lab.trials(point)[0].packages]

    def _nightlies(self, span: Span[Point]) -> set[str]:
        return {package.name for package in self._packages(span.good, span.bad) if package.kind == "nightly"}

    def _halve_packages(self, span: Span[Point]) -> Span[Point]:
        good, bad = versions_of(self._packages(span.good)), versions_of(self._packages(span.bad))
        nightlies = self._nightlies(span)

        def mixed(names: frozenset[str]) -> Point:
            held = {**bad, **good, **{name: bad[name] for name in names}}
            label = f"{span.good.wheels.label} and the newer {', '.join(sorted(names))}"
            return span.bad.on(Wheels(label, hold=tuple(sorted(held.items()))))

        # One that came or went follows the package that asks for it.
        movable = [change.name for change in changes(good, bad) if change.good and change.bad]
        movable.sort(key=nightlies.__contains__)
        try:
            steps = one_at_a_time(movable, lambda names: self._lab.fits(mixed(names)))
        except Stopped:
            return replace(span, status="out_of_time")
        # A release is seldom to blame, so the first run clears them all.
        releases = sum(not step & nightlies for step in steps)
        return halve([span.good, *map(mixed, steps), span.bad], self._judge, first=releases)

    def _blame_packages(self, span: Span[Point], step: Span[Point]) -> Lead:
        if not step.answered:
            return Lead("wheels", replace(span, status=step.status, odd=step.odd))
        blamed = changes(versions_of(self._packages(step.good)), versions_of(self._packages(step.bad)))
        if not blamed:
            self._findings.notes.append("The two sides have the same versions, so no package is to blame.")
            return Lead("wheels", replace(span, status="inconclusive"))
        return Lead("wheels", span, blamed, nightly=any(c.name in self._nightlies(step) for c in blamed))
