"""Tests that start their own ranks in the ways of PyTorch and DeepSpeed."""

import datetime
import multiprocessing
import os
import signal
import time

import pytest
import torch
import torch.distributed as dist


def join(rank, store, size, **options):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=size, **options)


def leave():
    dist.barrier()
    dist.destroy_process_group()


def in_pool(task, store, size=2):
    with multiprocessing.get_context("fork").Pool(size) as pool:
        pool.starmap_async(task, [(rank, store, size) for rank in range(size)], chunksize=1).get(600)


def forked(task, store, size=2):
    torch.multiprocessing.start_processes(task, (store, size), size, start_method="fork")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


def illegal_instruction(rank, store, size):
    join(rank, store, size)
    # Through files: a rank that is still in a collective when its peer dies fails instead of crashing.
    store.with_name(f"joined{rank}").touch()
    while len(list(store.parent.glob("joined*"))) < size:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGILL)


def test_all_crash_in_a_pool(store):
    in_pool(illegal_instruction, store)


def dies_early(rank, store, size):
    if rank == 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    join(rank, store, size)


def test_one_crashes_before_the_rendezvous(store):
    in_pool(dies_early, store)


def asserts(rank, store, size):
    join(rank, store, size)
    assert rank != 1, "wrong gradient"
    leave()


def test_one_asserts_in_a_pool(store):
    in_pool(asserts, store)


def breaks_the_chain(rank, store, size):
    join(rank, store, size)
    assert rank != 0, "no input"
    dist.recv(torch.ones(1), src=rank - 1)


def test_the_first_of_a_pipeline_asserts(store):
    in_pool(breaks_the_chain, store, 3)


def asserts_and_cleans_up(rank, store, size):
    join(rank, store, size)
    try:
        dist.barrier()
        assert rank != 1, "wrong gradient"
        dist.all_reduce(torch.ones(1))
    finally:
        dist.destroy_process_group()
        if rank == 1:
            time.sleep(600)  # So that the victim is heard first.


def test_the_victim_fails_first(store):
    forked(asserts_and_cleans_up, store)


def odd_one_out(rank, store, size):
    join(rank, store, size)
    if rank == 2:
        dist.barrier()
    dist.all_reduce(torch.ones(1024))


def test_one_of_three_enters_another_collective(store):
    forked(odd_one_out, store, 3)


def absent_from_a_subgroup(rank, store, size):
    join(rank, store, size)
    pair = dist.new_group([1, 2])
    if rank == 2:
        multiprocessing.Queue().get()
    if rank == 1:
        dist.all_reduce(torch.ones(8), group=pair)
    dist.barrier()


def test_stuck_behind_a_subgroup(store):
    forked(absent_from_a_subgroup, store, 3)


def all_asleep(rank, store, size):
    join(rank, store, size)
    time.sleep(600)


def test_stuck_everywhere(store):
    forked(all_asleep, store)


def late(rank, store, size):
    join(rank, store, size, timeout=datetime.timedelta(seconds=float(os.environ.get("OWN_TIMEOUT", 1800))))
    dist.barrier()
    deadline = time.monotonic() + float(os.environ["LATE"])
    while rank == 1 and time.monotonic() < deadline:
        time.sleep(0.01) if os.environ.get("HOW") == "sleep" else sum(range(100_000))
    dist.all_reduce(torch.ones(4))
    leave()


def test_late(store):
    forked(late, store)


def provokes(rank, store, size):
    join(rank, store, size)
    hasty = dist.new_group(timeout=datetime.timedelta(seconds=9))
    with pytest.raises(RuntimeError):
        dist.barrier(hasty) if rank else dist.all_reduce(torch.ones(4), group=hasty)
    leave()


def test_provokes_a_timeout_and_recovers(store):
    forked(provokes, store)


def reads_timeouts(rank, store, size):
    join(rank, store, size, timeout=datetime.timedelta(seconds=60))
    groups = (dist.group.WORLD, dist.new_group())
    seconds = {group._get_backend(torch.device("cpu")).options._timeout.total_seconds() for group in groups}
    with open("timeouts", "a") as file:
        print(*sorted(seconds), os.environ["DS_UNITTEST_TIMEOUT"], file=file)
    leave()


@pytest.mark.parametrize("name", ["usual", "large", "own"])
def test_timeouts(store, name):
    forked(reads_timeouts, store, 1)
