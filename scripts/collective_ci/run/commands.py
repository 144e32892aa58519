"""A phase's shell command: how it is started, and what its text tells about it."""

import os
import re
import shlex
import shutil
from pathlib import Path

_OPERATORS = re.compile(r"[;&|\n<>`]|\$\(")
_ASSIGNMENT = re.compile(r"\w+=")
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[\s\S]"""
_CANNOT_FAIL_A_TEST = ("cd", "export", "source", ".", "set", "unset", "ulimit", "mkdir", "rm")
_LAUNCHERS = ("mpirun", "mpiexec", "srun", "torchrun", "prterun", "orterun")
_LARGEST_BINARY = 4 << 30


def shell(command: str) -> list[str]:
    """A pipe fails with any of its parts, and a script of several lines stops at the first that fails."""
    return ["bash", "-o", "pipefail", "-ec" if "\n" in command.strip() else "-c", command]


def words(command: str) -> list[str]:
    try:
        return shlex.split(without_comment(command).replace("\\\n", ""))
    except ValueError:
        return command.split()


def without_comment(command: str) -> str:
    return re.sub(rf"({_QUOTED})|(?<!\S)#.*", lambda found: found[1] or "", command).strip()


def _lone_program(command: str) -> list[str]:
    """The program and its arguments, if the command is nothing else."""
    if _OPERATORS.search(re.sub(r"'[^']*'|\"[^\"$`]*\"|\\\n", "", without_comment(command))):
        return []
    parts = words(command)
    while parts and _ASSIGNMENT.match(parts[0]):
        parts.pop(0)
    return parts


def is_only_pytest(command: str) -> bool:
    program, *arguments = _lone_program(command) or [""]
    name = os.path.basename(program)
    return name in ("pytest", "py.test") or (name.startswith("python") and arguments[:2] == ["-m", "pytest"])


def is_other_runner(command: str) -> bool:
    """What their tests print is no result, even if it looks like GoogleTest's."""
    program, *arguments = _lone_program(command) or [""]
    return os.path.basename(program) == "ctest" or arguments[:2] == ["-m", "unittest"]


def may_stop_short(command: str) -> bool:
    """Whether a test runner's failure may keep a later part of the command from running."""
    bare = re.sub(_QUOTED, lambda found: " " if found[0] == "\\\n" else "_", without_comment(command))
    steps = [
        step
        for step in re.split(r"&&|\n", bare)
        if step.split() and step.split()[0] not in _CANNOT_FAIL_A_TEST
    ]
    return len(steps) > 1 and not is_other_runner(steps[-1])


def starts_ranks(command: str) -> bool:
    return any(os.path.basename(word).partition(".")[0] in _LAUNCHERS for word in words(command))


def _native(word: str, cwd: Path, path: str | None) -> Path | None:
    found = shutil.which(str(cwd / word) if "/" in word else word, path=path) if word else None
    if found is None or os.path.basename(found).startswith("python") or not os.access(found, os.R_OK):
        return None
    with open(found, "rb") as file:
        return Path(found) if file.read(4) == b"\x7fELF" else None


def lone_binary(command: str, cwd: Path, path: str | None) -> Path | None:
    """The executable, if the command is a lone call of a native one."""
    program, *_ = _lone_program(command) or [""]
    return _native(program, cwd, path)


def binaries(command: str, cwd: Path, path: str | None) -> list[Path]:
    """The native executables that the command names."""
    return [binary for word in words(command) if (binary := _native(word, cwd, path))]


def binary_holds(binary: Path, *texts: bytes) -> bool:
    import mmap

    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(text, 0, _LARGEST_BINARY) >= 0 for text in texts)
