import itertools
import math
import random

import pytest

from collective_ci.bisection.inquiry import edges
from collective_ci.bisection.points import Point, Wheels
from collective_ci.bisection.search import Stopped, one_at_a_time, search


class Nights:
    """Remembers each try, as the notebook does."""

    def __init__(self, outcome, budget=math.inf):
        self.outcome, self.budget, self.tries = outcome, budget, {}

    def __call__(self, night, attempt):
        if (night, attempt) not in self.tries:
            if len(self.tries) >= self.budget:
                raise Stopped
            self.tries[night, attempt] = self.outcome(night)
        return self.tries[night, attempt]


def steady(first_bad, skipped=()):
    return lambda night: "skip" if night in skipped else "bad" if night >= first_bad else "good"


def with_skips(seed):
    chance = random.Random(seed)
    count = chance.randint(2, 60)
    skipped = {night for night in range(1, count - 1) if chance.random() < 0.4}
    return count, chance.randint(1, count - 1), skipped


def test_every_steady_fault_is_found_and_repeated_within_log2_nights_plus_four_runs():
    for count in [*range(2, 130), 365]:
        for first_bad in range(1, count):
            nights = Nights(steady(first_bad))
            span = search(range(count), nights)
            assert (span.status, span.good, span.bad) == ("found", first_bad - 1, first_bad)
            assert len(nights.tries) <= math.ceil(math.log2(count)) + 4
            assert {(0, 0), (count - 1, 0), (span.good, 1), (span.bad, 1)} <= nights.tries.keys()


def test_skipped_nights_give_the_narrowest_range_that_holds_the_fault():
    for count, first_bad, skipped in map(with_skips, range(500)):
        span = search(range(count), Nights(steady(first_bad, skipped)))
        judged = set(range(count)) - skipped
        assert span.good == max(night for night in judged if night < first_bad)
        assert span.bad == min(night for night in judged if night >= first_bad)
        assert span.skipped == tuple(range(span.good + 1, span.bad))
        assert span.status == ("range" if span.skipped else "found")


def test_a_search_that_is_stopped_after_every_run_ends_like_one_that_is_not():
    for count, first_bad, skipped in map(with_skips, range(100)):
        whole, pieces = Nights(steady(first_bad, skipped)), Nights(steady(first_bad, skipped), budget=0)
        while (span := search(range(count), pieces)).status == "out_of_time":
            assert span.good < first_bad <= span.bad
            pieces.budget += 1
        assert span == search(range(count), whole)
        assert pieces.tries == whole.tries


@pytest.mark.parametrize("pattern", [("bad", "good"), ("good", "bad")])
def test_a_test_that_fails_every_other_time_blames_no_night(pattern):
    for count in range(2, 130):
        turns = itertools.cycle(pattern)
        span = search(range(count), Nights(lambda _, turns=turns: next(turns)))
        assert span.status == "not_reproducible"


@pytest.mark.parametrize(("repeat", "most"), [(1, 1 / 16), (3, 1 / 256)])
@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_a_random_flake_is_seldom_blamed_on_a_night(rate, repeat, most):
    chance = random.Random(7)

    def toss(_):
        return "bad" if chance.random() < rate else "good"

    blames = sum(search(range(30), Nights(toss), repeat).status == "found" for _ in range(4000))
    assert blames / 4000 <= 1.25 * most


def test_one_stray_failure_before_the_real_fault_is_never_blamed():
    for stray, first_bad in itertools.combinations(range(1, 32), 2):
        nights = Nights(steady(first_bad))
        nights.tries[stray, 0] = "bad"
        span = search(range(32), nights)
        assert span.status == "not_reproducible" or span.bad == first_bad


@pytest.mark.parametrize(
    ("outcomes", "status", "odd"),
    [
        ("good good good", "not_reproducible", 2),
        ("good flaky bad", "not_reproducible", 1),
        ("bad bad bad", "inconclusive", 0),
        ("good good skip", "inconclusive", 2),
        ("skip skip bad", "inconclusive", 0),
        ("skip bad bad", "inconclusive", 1),
        ("skip good bad", "found", None),
    ],
)
def test_ends_that_are_not_what_they_should_be_blame_nothing(outcomes, status, odd):
    span = search(range(3), Nights(outcomes.split().__getitem__))
    assert (span.status, span.odd) == (status, odd)


def test_packages_move_one_at_a_time_and_those_that_pin_each_other_stay_for_the_last_step():
    def fits(moved):
        return ("a" in moved) == ("z" in moved) and ("b" not in moved or "c" in moved)

    assert one_at_a_time("abcz", fits) == [{"c"}, {"b", "c"}]
    assert one_at_a_time("ab", lambda _: True) == [{"a"}]
    assert one_at_a_time("a", lambda _: True) == []


@pytest.mark.parametrize(
    ("old_wheels", "old_commit", "sides"),
    [
        ("good", "bad", ["wheels"]),
        ("good", "skip", ["wheels"]),
        ("skip", "bad", ["wheels"]),
        ("bad", "good", ["commits"]),
        ("skip", "good", ["commits"]),
        ("bad", "skip", ["commits"]),
        ("good", "good", ["wheels", "commits"]),
        ("bad", "bad", ["wheels", "commits"]),
        ("skip", "skip", []),
    ],
)
def test_crossing_searches_only_from_good_to_bad_with_the_other_side_held(old_wheels, old_commit, sides):
    good, bad = Point("old", Wheels(lock="old")), Point("new", Wheels(lock="new"))
    seen = {good: "good", bad: "bad", bad.on(good.wheels): old_wheels, bad.at("old"): old_commit}
    pairs = edges(good, bad, old_wheels, old_commit)
    assert [side for side, _, _ in pairs] == sides
    for side, start, end in pairs:
        assert (seen[start], seen[end]) == ("good", "bad")
        assert start.commit == end.commit if side == "wheels" else start.wheels == end.wheels
