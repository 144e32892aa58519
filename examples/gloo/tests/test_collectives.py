"""Tests that start their own ranks, as most torch.distributed suites do."""

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

RANKS = 2


def on_ranks(check, folder):
    mp.spawn(_join_and_check, args=(check, (folder / "store").as_uri()), nprocs=RANKS)


def _join_and_check(rank, check, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=RANKS)
    check(rank)
    dist.destroy_process_group()


def check_all_reduce(rank):
    values = torch.full((1024,), rank + 1.0)
    dist.all_reduce(values)
    assert values.eq(RANKS * (RANKS + 1) / 2).all()


def check_all_gather(rank):
    parts = [torch.empty(1) for _ in range(RANKS)]
    dist.all_gather(parts, torch.tensor([float(rank)]))
    assert torch.cat(parts).tolist() == list(range(RANKS))


def test_all_reduce_sums_over_the_ranks(tmp_path):
    on_ranks(check_all_reduce, tmp_path)


def test_all_gather_keeps_the_order_of_the_ranks(tmp_path):
    on_ranks(check_all_gather, tmp_path)
