"""Hide secrets before they reach a journal or a log, both of which are uploaded."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from .context import spec, to_json

_USER_INFO = rb"(?<=://)[^/\s'\"\\]{1,2000}(?=@)"


@lru_cache(maxsize=1)
def secrets() -> list[bytes]:
    """The launch names the variables; their values are never written down."""
    values = (os.environ.get(name, "") for name in spec().get("secrets", ()))
    lines = {line.strip() for value in values for line in value.splitlines()}
    spellings = {form for line in lines if len(line) >= 4 for form in (line, to_json(line)[1:-1])}
    return sorted(map(os.fsencode, spellings), key=len, reverse=True)


def public_id(test: str) -> str:
    """A test's id for the outside: with no secret, and no byte that is not text."""
    for secret in secrets():
        test = test.replace(os.fsdecode(secret), "***")
    return test if test.isascii() else test.encode(errors="backslashreplace").decode()


def mask(data: bytes) -> bytes:
    for secret in secrets():
        data = data.replace(secret, b"***")
    return re.sub(_USER_INFO, b"***", data) if b"://" in data else data
