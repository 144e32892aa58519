"""Tell from a thread's frames whether it waits for other ranks, and in which call."""

from __future__ import annotations

import itertools
import linecache
import re
import sys
from types import FrameType
from typing import Any

_C10D = "torch/distributed/distributed_c10d.py"
_RENDEZVOUS = ("init_process_group", "new_group")
_POINT_TO_POINT = ("send", "recv", "isend", "irecv", "monitored_barrier", "batch_isend_irecv")
_MPI_COLLECTIVES = (
    "barrier|bcast|allreduce|reduce_scatter(?:_block)?|reduce|allgatherv?|gatherv?|scatterv?"
    "|alltoall[vw]?|scan|exscan|split|dup"
)
_MPI_CALL = rf"(?i)([\w.]+)\.(?:({_MPI_COLLECTIVES})|s?send|recv|sendrecv|m?probe|wait(?:all|any)?)"

Wait = dict[str, Any]


def outwards(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def describe(frames: list[FrameType]) -> list[tuple[str, int, str]]:
    return [(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name) for frame in frames[:60]]


def _call_in_progress(frame: FrameType) -> str:
    """The source of the call that the frame is in, or nothing where that is not certain."""
    code = frame.f_code
    if hasattr(code, "co_positions"):
        first, last, start, end = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        if first and last and start is not None:
            lines = [linecache.getline(code.co_filename, n).encode() for n in range(first, last + 1)]
            lines[-1] = lines[-1][:end]
            return b"".join(lines)[start:].decode(errors="replace")
    line = linecache.getline(code.co_filename, frame.f_lineno).partition("#")[0].strip()
    return re.sub(r"^(?:[\w, ]+=|return|assert)\s*", "", line) if line.count("(") == 1 else ""


def _callee(source: str) -> str:
    """What the outermost call calls: in `comm.allgather(x)[0]()` that is not `allgather`."""
    import ast

    try:
        node = ast.parse(f"({source})", mode="eval").body
    except SyntaxError:
        return ""
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _look_up(frame: FrameType, dotted: str) -> object:
    """The object behind a dotted name, without running any of the test's code."""
    import inspect

    first, *rest = dotted.split(".")
    value = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in rest:
        value = inspect.getattr_static(value, name, None)
    return value


def _mpi_wait(frame: FrameType) -> Wait | None:
    mpi = sys.modules.get("mpi4py.MPI")
    call = re.fullmatch(_MPI_CALL, _callee(_call_in_progress(frame))) if mpi else None
    if not mpi or not call:
        return None
    world = call[1].endswith("COMM_WORLD")
    target = None if world else _look_up(frame, call[1])
    if not world and not isinstance(target, (mpi.Comm, mpi.Request)) and target is not mpi.Request:
        return None
    op = call[0][len(call[1]) + 1 :]
    if not call[2]:
        return {"kind": "peer", "op": op}
    return {"kind": "mpi", "op": op, "world": world or bool(target == vars(mpi)["COMM_WORLD"])}


def mpi_wait_at(file: str, line: int) -> Wait | None:
    """From a line of source alone. mpi4py holds the GIL in a communicator's first `allreduce` or `reduce`."""
    source = linecache.getline(file, line).partition("#")[0]
    calls = [
        call
        for call in re.finditer(rf"{_MPI_CALL}\(", source)
        if call[2] in ("allreduce", "reduce", "scan", "exscan")
    ]
    return {"kind": "mpi", "op": calls[0][2], "world": calls[0][1].endswith("COMM_WORLD")} if calls else None


def _seconds(timeout: Any) -> float | None:
    seconds = timeout.total_seconds() if hasattr(timeout, "total_seconds") else timeout
    return seconds if isinstance(seconds, (int, float)) and seconds > 0 else None


def _torch_wait(frames: list[FrameType]) -> Wait | None:
    inside = [frame for frame in frames if frame.f_code.co_filename.endswith(_C10D)]
    top = frames[0].f_code
    if inside:
        entry = inside[-1]
        op, variables = entry.f_code.co_name, entry.f_locals
        limit = _seconds(variables.get("timeout")) or _seconds(
            getattr(variables.get("opts"), "timeout", None)
        )
        kind = "rendezvous" if op in _RENDEZVOUS else "peer" if op in _POINT_TO_POINT else "collective"
        # Pickling an object for a collective runs the test's own code, which is not waiting.
        blocked = "torch/distributed/" in top.co_filename
        peer = variables.get({"send": "dst", "recv": "src"}.get(op, ""))
        named = {"peer": peer} if type(peer) is int else {}
        return {"kind": kind, "op": op, "limit": limit, **named} if blocked else None
    if "torch.distributed" in sys.modules and _call_in_progress(frames[0]).endswith(".wait()"):
        return {"kind": "collective", "op": "wait", "unsure": True}
    if top.co_name in ("_engine_run_backward", "synchronize") and "/torch/" in top.co_filename:
        return {"kind": "collective", "op": top.co_name, "unsure": True}
    return None


def _library_wait(frames: list[FrameType]) -> Wait | None:
    calls = [("/".join(f.f_code.co_filename.split("/")[-2:]), f.f_code.co_name) for f in frames]
    if calls[0][0].endswith(("threading.py", "synchronize.py", "connection.py")):
        if ("multiprocessing/pool.py", "wait") in calls[:4]:
            waiting = frames[calls.index(("multiprocessing/pool.py", "wait"))]
            if type(getattr(waiting.f_locals["self"], "_pool", None)).__name__ == "ThreadPool":
                return None
            return {"kind": "pool", "op": "Pool.get", "limit": _seconds(waiting.f_locals.get("timeout"))}
        if any(name == "next_task" and file.endswith("children.py") for file, name in calls[:6]):
            return {"kind": "idle", "op": "idle"}
    across_hosts = [name for file, name in calls if file == "experimental/multihost_utils.py"]
    return {"kind": "jax", "op": across_hosts[-1]} if across_hosts else None


def classify(frames: list[FrameType]) -> Wait | None:
    return _torch_wait(frames) or _mpi_wait(frames[0]) or _library_wait(frames)
