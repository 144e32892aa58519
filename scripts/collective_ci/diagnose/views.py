"""What each rank of a test was doing at one moment, from its state, its flight record and its stack."""

import math
import re
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from collective_ci.diagnose import frames as stack_frames
from collective_ci.diagnose.frames import Frame
from collective_ci.diagnose.stream import Attempt, Process
from collective_ci.model.journal import Event

FINISHED = "finished the test"

_SAME_SIZE_ON_ALL_RANKS = ("all_reduce", "broadcast", "reduce")
_FATAL_SIGNALS = {
    "Segmentation fault": signal.SIGSEGV,
    "Aborted": signal.SIGABRT,
    "Illegal instruction": signal.SIGILL,
    "Bus error": signal.SIGBUS,
    "Floating": signal.SIGFPE,
}


@dataclass(frozen=True)
class Collective:
    group: str
    members: tuple[int, ...]
    seq: int
    op: str
    inputs: tuple[tuple[str, tuple[int, ...]], ...]
    timeout: float

    @property
    def signature(self) -> object:
        """Equal on all ranks where the collective can complete."""
        sizes = [(dtype, math.prod(shape)) for dtype, shape in self.inputs]
        return (self.op, *sizes) if self.op in _SAME_SIZE_ON_ALL_RANKS else (self.op,)

    @property
    def name(self) -> str:
        return f"{self.op} #{self.seq}" + ("" if self.group == "0" else f" of group {self.group[:12]}")

    @property
    def bytes(self) -> int:
        bits = (re.search(r"\d+", dtype) for dtype, _ in self.inputs)
        widths = (int(found[0]) // 8 if found else 1 for found in bits)
        return sum(width * math.prod(shape) for width, (_, shape) in zip(widths, self.inputs, strict=True))

    def __str__(self) -> str:
        tensors = (f"{dtype}[{', '.join(map(str, shape))}]" for dtype, shape in self.inputs[:1])
        return ", ".join([self.name, *tensors])


@dataclass(frozen=True)
class View:
    rank: int
    gone: str | None = None
    """How it left the test, such as `died of SIGSEGV`."""
    frames: tuple[Frame, ...] = ()
    wait: Mapping[str, Any] = field(default_factory=dict)
    groups: Mapping[str, Any] = field(default_factory=dict)
    timed_out: bool = False
    source: str = ""
    held: float = 0
    threads: int = 0
    world: int | None = None

    @property
    def known(self) -> bool:
        return bool(self.gone or self.frames)

    @property
    def kind(self) -> str | None:
        """What it waits in. `.wait()` and `backward` count only with a collective under way."""
        return None if self.wait.get("unsure") and not self.collective else self.wait.get("kind")

    @property
    def collective(self) -> Collective | None:
        """The one that it waits for."""
        if self.gone or not (self.timed_out or self.wait.get("kind") == "collective"):
            return None
        entered = [(group["at"], name, group) for name, group in self.groups.items() if "seq" in group]
        pending = [entry for entry in entered if entry[2]["pending"]]
        if not pending and not (self.timed_out and entered):
            return None
        _, name, group = min(pending) if pending else max(entered)
        inputs = tuple((dtype, tuple(shape)) for dtype, shape in group["inputs"])
        return Collective(name, tuple(group["members"]), group["seq"], group["op"], inputs, group["timeout"])

    def has_entered(self, collective: Collective) -> bool | None:
        group = self.groups.get(collective.group)
        return None if group is None else bool(group["last"] >= collective.seq)


def exit_code(process: Process) -> int | None:
    """Negative for a signal, also where only the dying words tell."""
    words = process.fatal_stack.partition("\n")[0]
    spoken = next((-number for text, number in _FATAL_SIGNALS.items() if text in words), None)
    return spoken or process.code


def describe_end(code: int | None) -> str:
    if code is None:
        return "died"
    if code >= 0:
        return f"exited with code {code}"
    names = {int(number): number.name for number in signal.Signals}
    return f"died of {names.get(-code, f'signal {-code}')}"


def _wait_in(frames: Sequence[Frame]) -> dict[str, Any]:
    """What a bare stack shows, for a rank whose own thread could not say."""
    inside = [frame.function for frame in frames if frame.file.endswith("distributed/distributed_c10d.py")]
    if inside:
        kinds = {
            "init_process_group": "rendezvous",
            "new_group": "rendezvous",
            "send": "peer",
            "recv": "peer",
        }
        return {"kind": kinds.get(inside[-1], "collective"), "op": inside[-1]}
    calls = [found[1] for frame in frames if (found := re.fullmatch(r"P?MPI_(\w+)", frame.function))]
    if not calls:
        return {}
    between_two = re.search(r"(?i)send|recv|wait|probe", calls[-1])
    return {"kind": "peer" if between_two else "mpi", "op": f"MPI_{calls[-1]}"}


def from_state(rank: int, state: Event | None, stack: str = "") -> View:
    seen = stack_frames.parse(stack)
    stated = stack_frames.of(state["frames"]) if state else ()
    # A rank that holds the GIL cannot bring its state up to date.
    if not state or (seen and seen[:1] != stated[:1]):
        return View(rank, frames=seen, wait=_wait_in(seen))
    return View(
        rank,
        frames=stated,
        wait=state["wait"] or {},
        groups=state.get("groups") or {},
        source=state["source"],
        held=state["held"],
        threads=state["threads"],
    )


def from_timeout(rank: int, error: Event) -> View:
    frames = stack_frames.of(error["frames"])
    wait = _wait_in(frames) or {"kind": "collective", "op": "wait"}
    return View(
        rank,
        frames=frames,
        wait=wait,
        groups=error.get("groups") or {},
        timed_out=wait["kind"] == "collective",
    )


def rank_process(attempt: Attempt) -> Process:
    """Under a launcher, the process that is the rank."""
    session = attempt.session
    if session.framework == "pytest":
        return session.process
    own = [p for p in session.stream.whole.processes.values() if not p.child]
    candidates = [p for p in own if p.rank is not None] or [
        p for p in [session.stream.shell.process, *own] if p.stack
    ]
    return candidates[-1] if candidates else session.process


def ranks_of(attempts: Sequence[Attempt]) -> dict[int, tuple[Attempt, Process]]:
    """The latest process of each rank: a test may start several worlds in turn."""
    found: dict[int, tuple[Attempt, Process]] = {}
    for attempt in attempts:
        if (rank := attempt.session.stream.rank) is not None:
            found[rank] = (attempt, rank_process(attempt))
            continue
        for process in sorted(attempt.processes.values(), key=lambda p: (p.ended is None, p.born)):
            if process.rank is not None:
                found[process.rank] = (attempt, process)
    return found


def _gone(attempt: Attempt, process: Process, newest: float) -> str | None:
    launched = attempt.session.stream.rank is not None
    if launched and attempt.end and not attempt.failures and not attempt.end.get("code"):
        return FINISHED
    if (process.error and not process.error["handled"]) or (launched and attempt.failures):
        return "failed"
    # One that ended before a living rank was born belongs to an earlier world.
    grace = 0 if process.code == 0 else 1
    if process.ended is not None and not process.killed and process.ended + grace > newest:
        return describe_end(exit_code(process))
    return None


def views_of(attempts: Sequence[Attempt], states: Mapping[str, Event]) -> list[View]:
    ranks = ranks_of(attempts)
    newest = max((process.born for _, process in ranks.values() if process.ended is None), default=0.0)
    views = []
    for rank, (attempt, process) in sorted(ranks.items()):
        gone = _gone(attempt, process, newest)
        if process.ended is not None and not process.killed and not gone:
            continue
        state = states.get(f"{attempt.session.stream.name}.{process.pid}") or process.state
        view = from_state(rank, state, process.stack)
        if process.stack_wait and not view.wait:
            view = replace(view, wait=process.stack_wait)
        if view.wait.get("kind") == "idle":
            gone = gone or FINISHED
        views.append(replace(view, gone=gone, world=process.world))
    return views
