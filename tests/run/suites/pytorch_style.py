"""Tests on PyTorch's own harness."""

import os
import signal
import sys

import torch
import torch.distributed as dist
from torch.testing._internal.common_distributed import MultiProcessTestCase


class Ranks(MultiProcessTestCase):
    world_size = 2

    def setUp(self):
        super().setUp()
        self._spawn_processes()

    def join(self):
        store = dist.FileStore(self.file_name, self.world_size)
        dist.init_process_group("gloo", store=store, rank=self.rank, world_size=self.world_size)

    def test_1_healthy(self):
        self.join()
        total = torch.ones(1)
        dist.all_reduce(total)
        assert total.item() == 2

    def test_2_killed(self):
        if self.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    def test_3_wrong(self):
        self.join()
        print("said by a rank", file=sys.stderr)
        assert self.rank == 0
        dist.barrier()

    def test_4_deadlocks(self):
        self.join()
        dist.barrier() if self.rank else dist.all_reduce(torch.ones(1))

    def test_5_healthy(self):
        self.join()
        dist.barrier()
