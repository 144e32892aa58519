"""Turn GoogleTest's progress lines, which survive a kill, into the events that pytest's plugin writes."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter, deque

from . import selection
from .journal import clip, emit

# One variable holds 128 KiB. What does not fit runs in the next launch.
_FILTER_LIMIT = 100_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_BANNER = re.compile(r"\[==========\] (?:Running (\d+) tests? from|\d+ tests? from .* ran\.)")
_RUN = re.compile(r"\[ RUN      \] (\S+)$")
_RESULT = re.compile(r"\[(       OK |  FAILED  |  SKIPPED )\] ([^\s,]+)")
_FAILURE = re.compile(r"^(.+?)(?::(\d+))?: (?:Failure|Skipped)$", re.MULTILINE)


class Progress:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._running = False
        self._outside = ""
        self._test: str | None = None
        self._lines: deque[str] = deque(maxlen=200)

    def read(self, data: bytes) -> None:
        if not self._running and b"[==========]" not in data:
            return
        if b"] " not in data:
            data = data[-20_000:]
        for line in _COLOUR.sub("", data.decode(errors="replace")).splitlines():
            if self._test:
                self._in_test(line)
            else:
                self._between_tests(line)

    def _between_tests(self, line: str) -> None:
        if banner := _BANNER.search(line):
            self._running = banner[1] is not None
            if self._running:
                emit("session", pid=self._pid, framework="googletest", count=int(banner[1]))
            else:
                emit("finish", pid=self._pid, status=0)
        elif self._running and (run := _RUN.search(line)):
            self._test = run[1]
            self._lines.clear()
            emit("start", pid=self._pid, test=self._test)
        elif self._running and line.endswith(": Failure"):
            # In SetUpTestSuite, TearDownTestSuite or an environment. The next line says what failed.
            self._outside = line
        elif self._outside:
            emit("outside", pid=self._pid, place=clip(self._outside, 500), message=clip(line, 500))
            self._outside = ""

    def _in_test(self, line: str) -> None:
        result = _RESULT.search(line)
        if not result or result[2] != self._test:
            self._lines.append(line[-2000:])
            if _BANNER.match(line) and "Running" in line:
                # The binary died in mid-test, and a script has started the next one.
                emit("exit", pid=self._pid, code=None)
                self._test = None
                self._between_tests(line)
            return
        self._test = None
        text = "\n".join([*self._lines, line[: result.start()]]).strip()
        place = _FAILURE.search(text)
        message = clip(text[place.end() :].strip() if place else text, 2000)
        if "FAILED" in result[1]:
            frames = [(place[1], int(place[2]), "")] if place and place[2] else []
            thrown = message.startswith(("C++ exception", "Unknown C++ exception"))
            emit("fail", pid=self._pid, assertion=not thrown, message=message, text=clip(text), frames=frames)
        skipped = "SKIPPED" in result[1]
        emit("end", pid=self._pid, **({"skip": message[:300] or "skipped"} if skipped else {}))


class Listing:
    """Reads the output of `--gtest_list_tests`."""

    def __init__(self) -> None:
        self._suite = ""
        self.tests: list[str] = []

    def read(self, data: bytes) -> None:
        for line in data.decode(errors="replace").splitlines():
            if suite := re.fullmatch(r"([\w/]+\.)(?:  # .*)?", line):
                self._suite = suite[1]
            elif self._suite and (test := re.fullmatch(r"  ([\w/]+)(?:  # .*)?", line)):
                self.tests.append(self._suite + test[1])


def _patterns(tests: list[str], known: list[str]) -> list[str]:
    """Whole suites as one pattern each. A filter of the user's own makes that unsafe."""
    wanted, present = (Counter(test.partition(".")[0] for test in group) for group in (tests, known))
    names = ((test, test.partition(".")[0]) for test in tests)
    return list(dict.fromkeys(f"{s}.*" if wanted[s] == present[s] else test for test, s in names))


def choose_filter(listed: list[str] | None, filtered: bool) -> str | None:
    """The GTEST_FILTER for this launch: the tests that are left, or, without a list, not those that ran."""
    own = os.environ.get("GTEST_FILTER")
    if listed is None:
        done = [test for tests in selection.request()["done"].values() for test in tests]
        positive, _, negative = (own or "*").partition("-")
        excluded = ":".join(filter(None, [negative, *done]))
        return f"{positive or '*'}-{excluded}" if done and len(excluded) < _FILTER_LIMIT else own
    chosen = selection.choose(dict.fromkeys(listed, ()), session="googletest")
    emit("listed", tests=chosen.tests, total=chosen.total, key=chosen.key)
    patterns = _patterns(chosen.tests, [] if filtered or own else listed)
    lengths = itertools.accumulate(len(pattern) + 1 for pattern in patterns)
    return ":".join(pattern for pattern, length in zip(patterns, lengths) if length < _FILTER_LIMIT) or "-*"
