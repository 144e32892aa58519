"""The lines of a log, without the colour and the prefixes that runners and launchers add."""

import re
from typing import NamedTuple

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_PREFIX = re.compile(
    "|".join(
        (
            # A downloaded Actions log, and `gh run view --log`.
            rf"\ufeff?(?:[^\t]*\t[^\t]*\t\ufeff?)?\[?\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[-+][\d:]+)?\]?:? ?",
            r"##\[error\]",
            # Jenkins, CircleCI, and the kernel.
            rf"(?:[A-Z][a-z]{{2}} [ \d]\d )?{_TIME} |\[(?:[A-Z][a-z]{{2}} ){{2}}[ \d]\d {_TIME} \d{{4}}\] ",
            # PyTorch, then Open MPI's --tag-output.
            r"\[rank(?P<torch>\d{1,7})\]: ?",
            r"\[(?:[\w@.-]+,)?\d*,?(?<=[,\[])(?P<mpi>\d{1,7})\] ?<std(?:out|err)>: ?",
            # torchrun's --tee counts within one node, so it names no rank.
            r"\[[A-Za-z][\w.:-]*\d\]:",
            # `srun --label`, MPICH's -prepend-rank, or the number of a test under `ctest -V`.
            r" {0,3}(?P<label>\d{1,5}): ",
            r"\[\d{1,5}\] ?(?!:)",
            # NCCL's host, process, thread, device and place.
            r"[\w.-]+:\d+:\d+ \[\d+\] (?:\S+:\d+ )?",
            # pdsh, Ray and vLLM, glog, Open MPI's host and pid, act.
            r"(?:\d{1,3}(?:\.\d{1,3}){3}|(?!\S*\.so\b)[a-z][a-z.-]*\d[a-z\d.-]*|localhost): ",
            r"\([\w.<> -]+ pid=\d+[^)]*\) ",
            rf"\[?E\d{{3,4}} {_TIME}(?: +\d+)? \S+:\d+\] ?",
            rf"ERROR \d\d-\d\d {_TIME} \[?\S+:\d+\] ",
            r"\[[\w.-]+: ?\d+(?: ?:\d+: ?\d+)?\] ",
            r"\[[^\]]+/[^\]]+\] +\| ",
            # A member of an exception group, and pytest's summary.
            r" *\| ",
            r"(?:FAILED|ERROR) (?:\[[\d.]+s\] )?\S+\.py(?:::[^\s\[]+(?:\[.*?\])?)? - (?P<summary>)",
            r"E(?P<raised>)(?:   |$)",
        )
    )
)


class Line(NamedTuple):
    text: str
    """With its indentation."""
    rank: int | None = None
    """The rank that printed it."""
    label: int | None = None
    """A number that is a rank only if srun wrote it."""
    raised: bool = False
    """pytest marked it with `E`."""
    summary: bool = False
    """From pytest's closing summary, which repeats a failure and cuts it short."""

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())


def strip_colour(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


def strip_prefixes(text: str) -> Line:
    start = 0
    found: dict[str, str] = {}
    while (prefix := _PREFIX.match(text, start)) and prefix.end() > start:
        start = prefix.end()
        if prefix.lastgroup:
            found[prefix.lastgroup] = prefix[prefix.lastgroup]
    rank, label = found.get("torch") or found.get("mpi"), found.get("label")
    return Line(
        text[start:].rstrip(),
        int(rank) if rank else None,
        int(label) if label else None,
        "raised" in found,
        "summary" in found,
    )
