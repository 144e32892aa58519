"""Which side broke, and then where on that side."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from collective_ci.bisection.fault import came_and_went
from collective_ci.bisection.lab import Lab
from collective_ci.bisection.points import Point, Versions, Wheels, night_of, versions_of
from collective_ci.bisection.question import End, Question
from collective_ci.bisection.search import (
    Judge,
    Outcome,
    Span,
    Stopped,
    check_bad_end,
    checked_search,
    halve,
    one_at_a_time,
    search,
)
from collective_ci.model.bisection import PackageChange

Side = Literal["wheels", "commits"]
_REPEATS_FOR_A_KNOWN_FLAKE = 5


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


def edges(
    good: Point, bad: Point, old_wheels: Outcome, old_commit: Outcome
) -> list[tuple[Side, Point, Point]]:
    """Which pairs to search between, given the bad end with the old wheels, and with the old commit."""
    with_old_wheels, at_old_commit = bad.on(good.wheels), bad.at(good.commit)
    from_good: list[tuple[Outcome, tuple[Side, Point, Point]]] = [
        (old_commit, ("wheels", good, at_old_commit)),
        (old_wheels, ("commits", good, with_old_wheels)),
    ]
    to_bad: list[tuple[Outcome, tuple[Side, Point, Point]]] = [
        (old_wheels, ("wheels", with_old_wheels, bad)),
        (old_commit, ("commits", at_old_commit, bad)),
    ]
    # Those that lead to the bad end need no run of the good one.
    return [edge for outcome, edge in to_bad if outcome == "good"] or [
        edge for outcome, edge in from_good if outcome == "bad"
    ]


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
    def __init__(self, question: Question, lab: Lab) -> None:
        self._question, self._lab = question, lab
        self._findings = Findings(notes=list(question.notes))

    def run(self) -> Findings:
        good, bad = self._question.good.point, self._question.bad.point
        try:
            self._findings.ended = self._follow(good, bad)
        except Stopped:
            self._findings.ended = Span("out_of_time", good, bad)
        return self._findings

    def _follow(self, good: Point, bad: Point) -> Span[Point] | None:
        judge = self._lab.judge
        if problem := check_bad_end(good, bad, judge):
            return problem
        if good == bad:
            steady = all(judge(bad, attempt) == "bad" for attempt in (1, 2))
            return Span("inconclusive" if steady else "not_reproducible", good, bad, odd=bad)
        crossed = good.commit != bad.commit and good.wheels != bad.wheels
        pairs: list[tuple[Side, Point, Point]]
        if crossed:
            outcomes = {point: judge(point, 0) for point in (bad.on(good.wheels), bad.at(good.commit))}
            if odd := next((point for point, outcome in outcomes.items() if outcome == "flaky"), None):
                return Span("not_reproducible", good, bad, odd=odd)
            self._findings.together = set(outcomes.values()) == {"good"}
            pairs = edges(good, bad, *outcomes.values())
            if not pairs:
                return Span("inconclusive", good, bad, odd=bad.on(good.wheels))
        else:
            pairs = [("wheels" if good.commit == bad.commit else "commits", good, bad)]
        for side, start, end in pairs:
            lead = (self._wheels if side == "wheels" else self._commits)(start, end, int(crossed))
            self._findings.leads.append(lead)
            if lead.span.status in ("not_reproducible", "out_of_time"):
                break
        return None

    def _repeat(self) -> int:
        fault, asked = self._lab.fault, self._question.request.repeat
        suspect = fault and came_and_went(fault, self._question.nights)
        return max(asked, _REPEATS_FOR_A_KNOWN_FLAKE) if suspect else asked

    def _commits(self, good: Point, bad: Point, spent: int) -> Lead:
        repository, first, last = self._question.repository, str(good.commit), str(bad.commit)
        assert repository

        def narrow(_: str, judge: Judge[str]) -> Span[str]:
            return self._lab.bisect_commits(first, last, judge)

        def judge(commit: str, attempt: int) -> Outcome:
            return self._lab.judge(bad.at(commit), attempt)

        count = repository.count(first, last) + 1
        found = checked_search([first, last], count, narrow, judge, self._repeat(), spent)
        skipped, odd = tuple(map(bad.at, found.skipped)), bad.at(found.odd) if found.odd else None
        span = Span(found.status, bad.at(found.good), bad.at(found.bad), skipped, odd)
        return Lead("commits", span, subject=repository.subject(found.bad))

    def _wheels(self, good: Point, bad: Point, spent: int) -> Lead:
        question = self._question
        days = self._lab.nights(bad)
        bad_day = question.bad.day or night_of(self._lab.trials(bad)[0].packages)
        first, *between, _ = nights_between(question.good, question.bad, bad_day, days)
        if first.date and good.wheels.date and first.date > good.wheels.date:
            self._findings.notes.append(f"The index has no night before {first.date}.")
        if first.date and bad_day and first.date >= max((d for d in days if d <= bad_day), default=bad_day):
            self._findings.notes.append("The index has only one night between the two ends.")
            return Lead("wheels", Span("inconclusive", good, bad))
        span = search([*map(bad.on, (first, *between)), bad], self._lab.judge, self._repeat(), spent)
        if span.status not in ("found", "range"):
            return Lead("wheels", span)
        try:
            return self._packages(span)
        except Stopped:
            return Lead("wheels", replace(span, status="out_of_time"))

    def _versions(self, point: Point) -> Versions:
        return versions_of(self._lab.trials(point)[0].packages)

    def _packages(self, span: Span[Point]) -> Lead:
        good, bad = self._versions(span.good), self._versions(span.bad)

        def mixed(names: frozenset[str]) -> Point:
            held = {**bad, **good, **{name: bad[name] for name in names}}
            label = f"{span.good.wheels.label} and the newer {', '.join(sorted(names))}"
            return span.bad.on(Wheels(label, hold=tuple(sorted(held.items()))))

        # One that came or went follows the package that asks for it.
        movable = [change.name for change in changes(good, bad) if change.good and change.bad]
        steps = one_at_a_time(movable, lambda names: self._lab.fits(mixed(names)))
        step = halve([span.good, *map(mixed, steps), span.bad], self._lab.judge)
        if step.status in ("out_of_time", "not_reproducible"):
            return Lead("wheels", replace(span, status=step.status, odd=step.odd))
        blamed = changes(self._versions(step.good), self._versions(step.bad))
        packages = (*self._lab.trials(step.good)[0].packages, *self._lab.trials(step.bad)[0].packages)
        nightlies = {package.name for package in packages if package.kind == "nightly"}
        if not blamed:
            self._findings.notes.append("The two sides have the same versions, so no package is to blame.")
            return Lead("wheels", replace(span, status="inconclusive"))
        return Lead("wheels", span, blamed, nightly=any(change.name in nightlies for change in blamed))
