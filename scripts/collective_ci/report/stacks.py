"""A Python stack, narrow enough for ranks to stand side by side."""

import re
from typing import NamedTuple

_FRAME = re.compile(r'\s*File "(.{1,1000})", line (\d{1,9}),? in (.{1,200})')
_LIBRARY = re.compile(r"/(?:site|dist)-packages/|/lib(?:64)?/python[\d.]+t?/|/collective_ci_probe/|^<")


class Frame(NamedTuple):
    function: str
    """The whole line, for one that is not a Python frame."""
    place: str = ""
    path: str = ""
    own: bool = False
    """In the code under test, and not in a library."""


def _frame(line: str) -> Frame:
    if not (match := _FRAME.fullmatch(line)):
        return Frame(line)
    path, number, function = match.groups()
    return Frame(function, f"{path.rpartition('/')[2]}:{number}", path, own=not _LIBRARY.search(path))


def frames(stack: str) -> list[Frame]:
    return [_frame(line) for line in stack.splitlines() if line.strip()]
