"""What an environment holds, and whether the verified wheels are still as they were installed."""

import contextlib
import csv
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from collective_ci.install.failure import InstallError
from collective_ci.install.metadata import parse_metadata, requirements_of
from collective_ci.install.requirements import applies, name_of
from collective_ci.install.shell import Shell

_SEARCH_PATH = "import json, sys; print(); print(json.dumps([p for p in sys.path if p]))"
_COMMIT_NAMES = "git_version|git_revision|_git_hash|__git_version__|__commit__"
_VERSION_FILE = re.compile(r"\w+/(version|_version|_version_meson)\.py")


@dataclass(frozen=True)
class Distribution:
    name: str
    version: str
    info: Path
    metadata: Message

    def record(self) -> str:
        with contextlib.suppress(OSError):
            return (self.info / "RECORD").read_text(encoding="utf-8", errors="replace")
        return ""

    def files(self) -> list[str]:
        return [row[0] for row in csv.reader(self.record().splitlines()) if row]

    def constant(self, module_file: str, names: str) -> str | None:
        """A commit that a module assigns to a name, found without the cost of importing its package."""
        with contextlib.suppress(OSError):
            text = (self.info.parent / module_file).read_text(encoding="utf-8", errors="replace")
            if match := re.search(
                rf"(?m)^(?:{names})\s*(?::[^=\n]+)?=\s*['\"]([0-9a-f]{{7,64}})['\"]\s*$", text
            ):
                return match[1]
        return None

    def commit(self) -> str | None:
        files = (file for file in self.files() if _VERSION_FILE.fullmatch(file))
        return next(filter(None, (self.constant(file, _COMMIT_NAMES) for file in files)), None)


def distributions(folders: Iterable[Path]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for folder in folders:
        for file in (*sorted(folder.glob("*.dist-info/METADATA")), *folder.glob("*.egg-info/PKG-INFO")):
            metadata = parse_metadata(file.read_bytes())
            name = canonicalize_name(metadata.get("Name", ""))
            found.setdefault(name, Distribution(name, metadata.get("Version", ""), file.parent, metadata))
    return found


def in_folder(venv: Path) -> dict[str, Distribution]:
    return distributions(sorted(venv.glob("lib*/*/*-packages")))


def search_path(shell: Shell, python: Path, variables: Mapping[str, str]) -> list[Path]:
    """Where the interpreter looks, with PYTHONPATH and .pth files as they now are."""
    finished = shell.run([python, "-c", _SEARCH_PATH], variables)
    if finished.status:
        message = f"{python} no longer starts:\n{finished.log}\nCheck what the hooks change and export."
        raise InstallError("broken Python", message)
    return [Path(folder) for folder in json.loads(finished.answer.splitlines()[-1])]


@dataclass(frozen=True)
class Snapshot:
    distribution: Distribution
    record: str
    stamps: dict[str, tuple[int, int, int] | None]

    @classmethod
    def of(cls, distribution: Distribution) -> "Snapshot":
        folder = str(distribution.info.parent)
        stamps = {
            file: _stamp(f"{folder}/{file}") for file in distribution.files() if not file.endswith(".pyc")
        }
        return cls(distribution, distribution.record(), stamps)

    def replacement(self, now: Distribution | None, folders: Iterable[Path]) -> str | None:
        """What took the wheel's place, if anything did."""
        before = self.distribution
        if now is None:
            return "removed"
        if now.version != before.version:
            return f"replaced by {now.version}"
        if now.info.resolve() != before.info.resolve():
            return f"hidden by the copy in {now.info.parent}"
        copies = list(before.info.parent.glob(f"{before.info.name.partition('-')[0]}-*.dist-info"))
        if len(copies) > 1 or now.record() != self.record:
            return "replaced by another build"
        module = before.name.replace("-", "_")
        for folder in folders:
            if folder.resolve() == before.info.parent.resolve():
                break
            if (folder / module / "__init__.py").is_file() or (folder / f"{module}.py").is_file():
                return f"hidden by the copy in {folder}"
        return None

    def changed_files(self) -> list[str]:
        folder = str(self.distribution.info.parent)
        return [file for file, stamp in self.stamps.items() if _stamp(f"{folder}/{file}") != stamp]


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def all_met(
    requirements: Iterable[Requirement], installed: Mapping[str, Distribution], markers: Mapping[str, str]
) -> bool:
    """Whether the requirements are installed, with what their extras add."""
    pending = [requirement for requirement in requirements if applies(requirement, markers)]
    seen = set(pending)
    while pending:
        requirement = pending.pop()
        distribution = installed.get(name_of(requirement))
        if not distribution or not requirement.specifier.contains(distribution.version, prereleases=True):
            return False
        if extras := tuple(requirement.extras):
            added = {r for r in requirements_of(distribution.metadata) if applies(r, markers, extras)} - seen
            seen |= added
            pending += added
    return True
