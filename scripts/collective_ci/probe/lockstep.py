"""Keep a launcher's ranks on the same test, through files, so that no collective meets another test's."""

from __future__ import annotations

import os
import sys
from time import sleep
from typing import Any

from .context import here, read_json, spec, write_json

_step = 0


def exchange(value: Any) -> list[Any]:
    """Every rank's value, once all have given theirs."""
    global _step
    _step += 1
    # Several sessions may follow each other in one launch; they go on from the last one's step.
    while os.path.exists(_file(here.launcher_rank, _step)):
        _step += 1
    write_json(_file(here.launcher_rank, _step), [value])
    values = []
    for rank in range(spec()["ranks"]):
        pause = 0.0002
        while (found := read_json(_file(rank, _step))) is None:
            sleep(min(pause, 0.002) if _let_mpi_progress() else pause)
            pause = min(pause * 1.5, 0.05)
            if pause == 0.05:
                os.listdir(here.path("steps"))  # Makes NFS forget that the file was missing.
        values.append(found[0])
    return values


def _let_mpi_progress() -> bool:
    """A peer may still need what this rank has sent, and MPI moves data only inside its calls."""
    mpi = sys.modules.get("mpi4py.MPI")
    if not mpi or not mpi.Is_initialized() or mpi.Is_finalized():
        return False
    for _ in range(20):
        vars(mpi)["COMM_WORLD"].Iprobe()
    return True


def _file(rank: int | None, step: int) -> str:
    return here.path(f"steps/{rank}.{step}")


def after_test(outcome: str) -> None:
    """After a failure the ranks may be out of step in ways that cannot be seen. They wait to be restarted."""
    outcomes = set(exchange(outcome))
    while outcomes not in ({"passed"}, {"skipped"}):
        sleep(1)
