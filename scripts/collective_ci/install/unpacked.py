"""The unpacked wheels that earlier installs left: a cache of uv's that is checked before uv may use it.

A linked file is one file in two places, so whatever writes to an environment writes here too. Therefore
the files of a wheel are linked into one environment at a time, and the wheel is unpacked anew if any changed.
"""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from collective_ci.install.builds import Build
from collective_ci.install.store import KEPT_SECONDS


@dataclass(frozen=True)
class Survey:
    stamp: str
    """Changes with any file's place, size, mode or time of writing."""
    touched: int
    """Changes also when a writer puts the time back, but so it does when a link is made or removed."""
    in_use: bool


def _files(trees: Iterable[Path]) -> Iterator[tuple[str, os.stat_result]]:
    folders = list(map(str, trees))
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=False)


def _survey(trees: Iterable[Path]) -> Survey:
    files = list(_files(trees))
    lines = sorted(f"{path} {s.st_ino} {s.st_size} {s.st_mode} {s.st_mtime_ns}" for path, s in files)
    return Survey(
        hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest(),
        sum(status.st_ctime_ns for _, status in files),
        any(status.st_nlink > 1 for _, status in files),
    )


class Unpacked:
    """Holds one wheel of each package. A receipt says which, and what its files were like."""

    def __init__(self, root: Path, digest: Callable[[Build], str]) -> None:
        self._folder = root.absolute() / "unpacked-1"
        self._receipts = self._folder / "receipts"
        self._digest = digest
        self.uv_cache = self._folder / "uv"

    @contextlib.contextmanager
    def reserved(self, environment: Path) -> Iterator[bool]:
        """False while another install has the cache, or if no link from it reaches the environment."""
        with contextlib.ExitStack() as stack:
            try:
                self._folder.mkdir(mode=0o700, exist_ok=True)
                self._receipts.mkdir(exist_ok=True)
                lock = stack.enter_context((self._folder / "lock").open("w"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                with tempfile.TemporaryDirectory(dir=environment) as trial:
                    os.link(lock.name, f"{trial}/link")
                usable = True
            except OSError:
                usable = False
            yield usable

    def _trees(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for info in self.uv_cache.glob("archive-*/*/*.dist-info"):
            found.setdefault(canonicalize_name(info.stem.rpartition("-")[0]), []).append(info.parent)
        return found

    def survey(self, names: Collection[str]) -> dict[str, Survey]:
        return {name: _survey(trees) for name, trees in self._trees().items() if name in names}

    def _receipt(self, name: str) -> list[str]:
        try:
            return (self._receipts / name).read_text(encoding="utf-8", errors="replace").split("\n")
        except OSError:
            return []

    def has(self, build: Build) -> bool:
        """The file name comes first, since learning a hash can take a download."""
        receipt = self._receipt(build.name)
        return receipt[:1] == [build.file.filename] and receipt[1:2] == [self._digest(build)]

    def intact(self, names: Collection[str]) -> dict[str, Survey]:
        return {name: s for name, s in self.survey(names).items() if self._receipt(name)[2:] == [s.stamp]}

    def note(self, builds: Sequence[Build]) -> None:
        surveys = self.survey({build.name for build in builds})
        for build in builds:
            if survey := surveys.get(build.name):
                lines = build.file.filename, self._digest(build), survey.stamp
                (self._receipts / build.name).write_text("\n".join(lines), encoding="utf-8")

    def renew(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(OSError):
                os.utime(self._receipts / name)

    def unwanted(self) -> set[str]:
        """What has not been used of late, or has no receipt."""

        def recent(name: str) -> bool:
            with contextlib.suppress(OSError):
                return time.time() - (self._receipts / name).stat().st_mtime <= KEPT_SECONDS
            return False

        return {name for name in self._trees() if not recent(name)}

    @contextlib.contextmanager
    def dropping(self, names: Collection[str], clean: Callable[[list[str]], bool]) -> Iterator[None]:
        """`clean` has uv forget packages, and says whether it did. Their files are deleted on the side."""
        trash = self._folder / "trash"
        trash.mkdir(exist_ok=True)

        def discard(folder: Path) -> None:
            folder.rename(Path(tempfile.mkdtemp(dir=trash), "old"))

        for name in names:
            (self._receipts / name).unlink(missing_ok=True)
        left_by_a_kill = self.uv_cache.glob(".tmp*")
        for folder in {
            *left_by_a_kill,
            *(t for n, trees in self._trees().items() if n in names for t in trees),
        }:
            discard(folder)
        if names and self.uv_cache.exists() and not clean(sorted(names)):
            discard(self.uv_cache)
        deleter = threading.Thread(target=shutil.rmtree, args=(trash, True), daemon=True)
        deleter.start()
        try:
            yield
        finally:
            deleter.join()

    @contextlib.contextmanager
    def guarded(self, names: Collection[str]) -> Iterator[None]:
        """Gives up each wheel that anything touches meanwhile, whatever it does to the times of the files."""
        before = self.survey(names)
        try:
            yield
        finally:
            after = self.survey(names)
            for name in before:
                if after.get(name) != before[name]:
                    (self._receipts / name).unlink(missing_ok=True)
