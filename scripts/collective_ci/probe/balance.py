"""Split tests into parts of equal length. Every shard computes the same split from the same history."""

from __future__ import annotations

import bisect
import heapq

_ROUNDS = 200
# Even a test that takes no time costs something, and such tests must not all land in one part.
_LEAST_SECONDS = 0.001

Part = list[tuple[float, str]]


def _load(part: Part) -> float:
    return sum(seconds for seconds, _ in part)


def _even_out(longest: Part, other: Part, gap: float) -> bool:
    """Move or swap one test so that both parts end up shorter than the longest was."""
    offers = [(0.0, ""), *other]
    best = None
    for given in longest:
        near = bisect.bisect_left(offers, (given[0] - gap / 2, ""))
        for taken in offers[max(near - 1, 0) : near + 1]:
            miss = abs(given[0] - taken[0] - gap / 2)
            if miss < gap / 2 - 1e-9 and (best is None or miss < best[0]):
                best = (miss, given, taken)
    if best is None:
        return False
    _, given, taken = best
    longest.remove(given)
    bisect.insort(other, given)
    if taken[1]:
        other.remove(taken)
        bisect.insort(longest, taken)
    return True


def split(tests: list[str], durations: dict[str, float], count: int) -> list[set[str]]:
    """Longest first into the shortest part, then swaps. A new test counts as the median."""
    known = sorted(durations[test] for test in tests if test in durations)
    usual = known[len(known) // 2] if known else 1.0
    timed = sorted(((max(durations.get(test, usual), _LEAST_SECONDS), test) for test in tests), reverse=True)
    parts: list[Part] = [[] for _ in range(count)]
    heap = [(0.0, index) for index in range(count)]
    for entry in timed:
        load, index = heap[0]
        parts[index].append(entry)
        heapq.heapreplace(heap, (load + entry[0], index))
    for part in parts:
        part.reverse()
    for _ in range(_ROUNDS):
        *others, longest = sorted(parts, key=_load)
        top = _load(longest)
        gaps = ((other, top - _load(other)) for other in others)
        if not any(gap > top / 1000 and _even_out(longest, other, gap) for other, gap in gaps):
            break
    return [{test for _, test in part} for part in parts]
