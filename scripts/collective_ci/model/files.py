"""Read files as people save them, and write files that are never seen half done."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from collective_ci.errors import UsageError

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def sniff_encoding(head: bytes) -> str:
    """The encoding that a file's first bytes show, else UTF-8."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:16:2], head[1:16:2]
    if even and odd:
        if all(even) and not any(odd):
            return "utf-16-le"
        if all(odd) and not any(even):
            return "utf-16-be"
    return "utf-8"


def read_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes, with plain newlines."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if os.fstat(file.fileno()).st_size <= limit else None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if data is None or len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit:,} bytes. Check that it is the right file.")
    encoding = sniff_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not {encoding} text. Save it as UTF-8.") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_atomically(path: Path, text: str | Iterable[str]) -> None:
    """A large file can be given in pieces."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines([text] if isinstance(text, str) else text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def bundled(folder: str) -> Path:
    """`templates` or `workflows`: inside the package in a wheel, at the top of a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / folder if (package / folder).is_dir() else package.parents[1] / folder
