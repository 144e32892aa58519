"""One fault a test, always on rank 1, with a healthy test before each and after the last.

STYLE says who starts the ranks: `fork` or `spawn` (each test), or `gloo` or `mpi` (a launcher).
FAULTS names the faults to run.
"""

import ctypes
import os
import signal
import time

import pytest

STYLE = os.environ["STYLE"]
SIZE = int(os.environ.get("LOCAL_SIZE", "2"))

if STYLE == "mpi":
    from mpi4py import MPI

    def join():
        return MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size

    def add(value):
        return MPI.COMM_WORLD.allreduce(value)

    def barrier():
        MPI.COMM_WORLD.Barrier()

else:
    import torch
    import torch.distributed as dist

    def join(**rendezvous):
        if not dist.is_initialized():
            dist.init_process_group("gloo", **rendezvous)
        return dist.get_rank(), dist.get_world_size()

    def add(value):
        tensor = torch.tensor([value])
        dist.all_reduce(tensor)
        return tensor.item()

    def barrier():
        dist.barrier()


def never_arrives():
    time.sleep(3600)


def mismatch():
    barrier()


def assertion():
    assert sum([1, 1]) == 3, "rank 1 has the wrong sum"


def segfault():
    ctypes.string_at(0)


def sigkill():
    os.kill(os.getpid(), signal.SIGKILL)


def escapes():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if os.fork() == 0:
        os.setsid()
        if os.fork():
            os._exit(0)
    time.sleep(3600)


def holds_the_gil():
    while True:
        ctypes.PyDLL(None).sleep(3600)


def on_rank(rank, size, fault):
    assert add(1) == size
    if rank == 1 and fault:
        globals()[fault]()
    assert add(2) == 2 * size


def in_own_process(rank, store, fault):
    join(init_method=f"file://{store}", rank=rank, world_size=SIZE)
    on_rank(rank, SIZE, fault)
    barrier()
    dist.destroy_process_group()


def cases():
    for number, fault in enumerate(os.environ["FAULTS"].split()):
        yield pytest.param(None, id=f"healthy{number}")
        yield pytest.param(fault, id=fault)
    yield pytest.param(None, id="last")


@pytest.mark.parametrize("fault", list(cases()))
def test_sum(fault, tmp_path):
    if STYLE in ("fork", "spawn"):
        arguments = (tmp_path / "store", fault)
        torch.multiprocessing.start_processes(in_own_process, arguments, SIZE, start_method=STYLE)
    else:
        on_rank(*join(), fault)
