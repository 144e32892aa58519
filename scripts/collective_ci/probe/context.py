"""Which launch this process belongs to, as its environment and the launch's folder tell."""

from __future__ import annotations

import json
import os
import time
from functools import lru_cache
from typing import Any

LAUNCH_VARIABLE = "COLLECTIVE_CI_LAUNCH"
STREAM_VARIABLE = "COLLECTIVE_CI_STREAM"
#: The pid of the pytest process whose test started this one.
OWNER_VARIABLE = "COLLECTIVE_CI_OWNER"
MAIN_STREAM = "main"

# Bound now, since tests mock these.
_open, _read, _write, _close, _replace, _getpid = os.open, os.read, os.write, os.close, os.replace, os.getpid
_encode, _decode = json.JSONEncoder(separators=(",", ":"), default=str).encode, json.JSONDecoder().decode
_clock = time.clock_gettime
_BOOT = time.time() - _clock(time.CLOCK_MONOTONIC)


def now() -> float:
    """The time of day, by the one clock that freezegun and its kind leave running."""
    return _BOOT + _clock(time.CLOCK_MONOTONIC)


class Context:
    """Read once, since tests clear the environment."""

    def __init__(self) -> None:
        self.folder = os.environ.get(LAUNCH_VARIABLE, "")
        self.stream = os.environ.get(STREAM_VARIABLE, MAIN_STREAM)
        self.owner = int(os.environ.get(OWNER_VARIABLE, "0"))
        self.rank = self.launcher_rank

    @property
    def launcher_rank(self) -> int | None:
        return None if self.stream == MAIN_STREAM else int(self.stream.rpartition("-")[2])

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}"

    def process_file(self, kind: str, pid: int) -> str:
        return self.path(f"{kind}/{self.stream}.{pid}")


here = Context()


def to_json(value: object) -> str:
    return _encode(value)


def read_text(path: str) -> str:
    """Empty for a file that is not there."""
    try:
        descriptor = _open(path, os.O_RDONLY)
    except OSError:
        return ""
    try:
        return b"".join(iter(lambda: _read(descriptor, 1 << 20), b"")).decode(errors="replace")
    except OSError:
        return ""
    finally:
        _close(descriptor)


def read_json(path: str) -> Any:
    text = read_text(path)
    return _decode(text) if text else None


def write_bytes(path: str, data: bytes, mode: int = os.O_APPEND) -> None:
    """Opened anew each time: tests close descriptors, and network file systems publish on close."""
    descriptor = _open(path, os.O_WRONLY | os.O_CREAT | mode, 0o644)
    try:
        while data:
            data = data[_write(descriptor, data) :]
    finally:
        _close(descriptor)


def write_json(path: str, value: object) -> None:
    draft = f"{path}.{_getpid()}~"
    write_bytes(draft, _encode(value).encode(), os.O_TRUNC)
    _replace(draft, path)


@lru_cache(maxsize=1)
def spec() -> dict[str, Any]:
    """What the supervisor asked of this launch."""
    return dict(read_json(here.path("launch.json")) or {})
