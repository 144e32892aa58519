"""Which of the collected tests this launch runs."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from . import balance
from .context import here, read_json, read_text, write_bytes


class Choice(NamedTuple):
    key: str
    """Names this session among those of one command, the same after a restart."""
    tests: list[str]
    total: int
    """Over all shards."""
    left_out: list[str]
    """Those that may be a test that ended an earlier launch, under a new id."""
    place: int
    split: bool
    """Other workers or shards have the rest."""


@functools.lru_cache(maxsize=1)
def request() -> dict[str, Any]:
    return dict(read_json(here.path("selection.json")))


def at(place: int, what: str) -> list[str]:
    """What the supervisor says of the session in that place of the command alone."""
    return list(request()[what].get(str(place), ()))


def matches(expression: list[Any], test: str, marks: Collection[str]) -> bool:
    operator, *operands = expression
    if operator == "term":
        word, pattern = operands
        return word in marks or re.search(pattern, test) is not None
    results = (matches(operand, test, marks) for operand in operands)
    return not any(results) if operator == "not" else all(results) if operator == "and" else any(results)


def _turn(name: str, session: str) -> int:
    """How many other sessions of this launch have asked for that name before."""
    for ordinal in itertools.count():
        claim = here.path(f"sessions/{here.stream}.{name}.{ordinal}")
        draft = f"{claim}.{os.getpid()}~"
        write_bytes(draft, session.encode(), os.O_TRUNC)
        try:
            os.link(draft, claim)
        except FileExistsError:
            if read_text(claim) != session:
                continue
        except OSError:
            os.replace(draft, claim)  # A file system without hard links.
        break
    return ordinal


def place_of(session: str) -> int:
    return _turn("place", session)


def _session_key(tests: Collection[str], session: str) -> str:
    """A command may run the same tests twice, under other settings. Each run has its own results."""
    digest = hashlib.sha256("\n".join(sorted(tests)).encode(errors="replace")).hexdigest()[:16]
    return f"{digest}.{_turn(digest, session)}"


def choose(marks_by_test: Mapping[str, Collection[str]], session: str, place: int) -> Choice:
    asked = request()
    tests = list(marks_by_test)
    key = _session_key(tests, session)
    if asked["expression"]:
        tests = [test for test in tests if matches(asked["expression"], test, marks_by_test[test])]
    total, split = len(tests), bool(asked["parts"])
    for index, count in asked["parts"]:
        mine = balance.split(tests, asked["durations"], count)[index]
        tests = [test for test in tests if test in mine]
    if asked["only"] is not None:
        only = set(asked["only"])
        tests = [test for test in tests if test in only]
    if key in asked["done"]:
        done = set(asked["done"][key])
        return Choice(key, [test for test in tests if test not in done], total, [], place, split)
    # A session whose ids are new at each start, as with a random parameter, must not meet its fault again.
    fatal = set(at(place, "fatal"))
    renamed = {test.partition("[")[0] for test in fatal - marks_by_test.keys() if "[" in test}
    tests = [test for test in tests if test not in fatal]
    left_out = {test for test in tests if test.partition("[")[0] in renamed}
    return Choice(
        key, [test for test in tests if test not in left_out], total, sorted(left_out), place, split
    )
