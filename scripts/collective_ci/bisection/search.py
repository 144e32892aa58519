"""The search itself. It knows only outcomes, so asking again with the same outcomes takes the same way."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, pairwise
from typing import Generic, Literal, TypeVar

#: `flaky`: the fault showed, and went away on a retry.
Outcome = Literal["good", "bad", "skip", "flaky"]
Status = Literal["found", "range", "not_reproducible", "out_of_time", "inconclusive"]

_Item = TypeVar("_Item")
#: The outcome of an item's first try (0), its second (1), and so on. May raise `Stopped`.
Judge = Callable[[_Item, int], Outcome]

#: Beyond halving: both ends, and both sides of the answer once more.
_CHECKS = 4


class Stopped(BaseException):
    """The budget is spent, or a signal came. No handler of errors may swallow it."""


@dataclass(frozen=True)
class Span(Generic[_Item]):
    """What is known: the fault is absent at `good`, present at `bad`, and not to be judged at `skipped`."""

    status: Status
    good: _Item
    bad: _Item
    skipped: tuple[_Item, ...] = ()
    odd: _Item | None = None
    """The item that ended a search without an answer."""

    @property
    def answered(self) -> bool:
        return self.status in ("found", "range")


def allowance(count: int) -> int:
    """The runs that a steady fault may cost among this many nights or commits."""
    return (count - 1).bit_length() + _CHECKS


def next_index(good: int, bad: int, skipped: Collection[int]) -> int | None:
    """The middle of the longest untried stretch: nights that cannot be judged tend to be neighbours."""
    fences = sorted({good, bad, *(index for index in skipped if good < index < bad)})
    low, high = max(pairwise(fences), key=lambda pair: pair[1] - pair[0])
    return (low + high) // 2 if high - low > 1 else None


def halve(items: Sequence[_Item], judge: Judge[_Item], first: int = 0) -> Span[_Item]:
    """The first item is known to be good, and the last to be bad. `first` is where to cut first."""
    good, bad = 0, len(items) - 1
    skipped: list[int] = []

    def span(status: Status, odd: _Item | None = None) -> Span[_Item]:
        between = tuple(items[index] for index in sorted(skipped) if good < index < bad)
        return Span(status, items[good], items[bad], between, odd)

    try:
        index = first if good < first < bad else next_index(good, bad, skipped)
        while index is not None:
            outcome = judge(items[index], 0)
            if outcome == "flaky":
                return span("not_reproducible", items[index])
            if outcome == "skip":
                skipped.append(index)
            good, bad = index if outcome == "good" else good, index if outcome == "bad" else bad
            index = next_index(good, bad, skipped)
    except Stopped:
        return span("out_of_time")
    return span("found" if bad - good == 1 else "range")


def check_bad_end(good: _Item, bad: _Item, judge: Judge[_Item]) -> Span[_Item] | None:
    """What ends the search, if anything does."""
    outcome = judge(bad, 0)
    status: Status = "inconclusive" if outcome == "skip" else "not_reproducible"
    return None if outcome == "bad" else Span(status, good, bad, odd=bad)


def check_good_end(good: _Item, bad: _Item, judge: Judge[_Item]) -> Span[_Item] | None:
    outcome = judge(good, 0)
    if outcome == "good":
        return None
    # A fault at the good end is either older than was thought, or a flake.
    flake = outcome == "flaky" or (outcome == "bad" and judge(good, 1) in ("good", "flaky"))
    return Span("not_reproducible" if flake else "inconclusive", good, bad, odd=good)


def confirm(span: Span[_Item], again: Callable[[_Item], Outcome], tries: int, last: Outcome) -> Span[_Item]:
    """Try the sides in turn. The `last` outcome is due first, which exposes a fault of every other run."""
    sides = [(span.good, "good"), (span.bad, "bad")][:: -1 if last == "bad" else 1]
    try:
        for item, expected in islice(cycle(sides), tries):
            if again(item) != expected:
                return replace(span, status="not_reproducible", odd=item)
    except Stopped:
        return replace(span, status="out_of_time")
    return span


def one_at_a_time(names: Iterable[str], fits: Callable[[frozenset[str]], bool]) -> list[frozenset[str]]:
    """The steps between changing none of the packages and all. Those that cannot move apart go last."""
    waiting = list(names)
    steps: list[frozenset[str]] = [frozenset()]
    moved = True
    while moved:
        moved = False
        for name in list(waiting):
            if len(waiting) > 1 and fits(steps[-1] | {name}):
                steps.append(steps[-1] | {name})
                waiting.remove(name)
                moved = True
    return steps[1:]
