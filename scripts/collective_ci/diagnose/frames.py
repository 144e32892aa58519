"""Stack frames: read them from text, and find the one that is the user's."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_PYTHON = re.compile(r'File "(.+)", line (\d+),? in (.+)')
# faulthandler writes ASCII only.
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_NATIVE = re.compile(r"^#\d+\s+(?:0x\w+ in )?(.+?) \(.*?(?: at (\S+):(\d+))?$", re.MULTILINE)
_LIBRARY = re.compile(
    r"/(?:site|dist)-packages/|/lib(?:64)?/python\d|/collective_ci_probe/|/bin/pytest$|^<|^\.\./sysdeps/|^\./"
)
_RUNNER = re.compile(r'File ".*/(?:_pytest|pluggy|xdist|execnet|collective_ci_probe)/|/bin/pytest"')
_MOST_FRAMES = 25


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def of(rows: Sequence[Sequence[object]]) -> tuple[Frame, ...]:
    return tuple(Frame(str(file), int(str(line or 0)), str(function)) for file, line, function in rows)


def parse(stack: str, *, crashed: bool = False) -> tuple[Frame, ...]:
    """The main thread's frames, innermost first. faulthandler prints that thread last."""
    threads = [block for block in stack.split("\n\n") if _PYTHON.search(block)]
    if not threads:
        return of([(file, line, function) for function, file, line in _NATIVE.findall(stack)])
    current = [block for block in threads if crashed and "Current thread" in block]
    thread = _ESCAPE.sub(lambda code: chr(int(code[0][2:], 16)), (current or threads)[-1])
    return of(_PYTHON.findall(thread.encode(errors="replace").decode()))


def without_runner(stack: str) -> str:
    """pytest's and the probe's own frames tell nothing about a test."""
    return "\n".join(line for line in stack.splitlines() if not _RUNNER.search(line)).strip()


def render(frames: Sequence[Frame]) -> str:
    lines = (f'File "{frame.file}", line {frame.line} in {frame.function}' for frame in frames)
    return "\n".join(without_runner("\n".join(lines)).splitlines()[:_MOST_FRAMES])


def users(frames: Sequence[Frame]) -> Frame | None:
    """The innermost frame that is not in Python or an installed package."""
    return next((frame for frame in frames if frame.file and not _LIBRARY.search(frame.file)), None)


def place(frames: Sequence[Frame]) -> str:
    frame = users(frames) or next(iter(frames), None)
    return f"{os.path.basename(frame.file)}:{frame.line}" if frame and frame.file else ""


def called(frames: Sequence[Frame]) -> str:
    """What the user's code called, such as `queue.get`. Nothing where it is innermost itself."""
    own = users(frames)
    inner = frames[: frames.index(own)] if own else frames[:1]
    if not inner:
        return ""
    module = os.path.splitext(os.path.basename(inner[-1].file))[0]
    return f"{module}.{inner[-1].function}" if inner[-1].file.endswith(".py") else inner[-1].function


def relative(file: str, root: str) -> str:
    path = os.path.normpath(file)
    return os.path.relpath(path, root) if root and path.startswith(f"{root}/") else path
