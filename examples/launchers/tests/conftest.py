"""The same two collectives over either bootstrap. `collective_world` comes from collective-ci."""

import numpy as np
import pytest


class OverMPI:
    def __init__(self):
        from mpi4py import MPI

        self.world = MPI.COMM_WORLD

    def all_gather(self, mine):
        everyones = np.empty(self.world.size * len(mine), mine.dtype)
        self.world.Allgather(mine, everyones)
        return everyones

    def all_to_all_v(self, sent, sent_counts, received_counts):
        received = np.empty(sum(received_counts), sent.dtype)
        self.world.Alltoallv([sent, sent_counts], [received, received_counts])
        return received

    def close(self):
        self.world.Barrier()


class OverTcpStore:
    def __init__(self):
        import torch.distributed

        self.torch, self.dist = torch, torch.distributed
        self.dist.init_process_group("gloo")

    def all_gather(self, mine):
        parts = [np.empty_like(mine) for _ in range(self.dist.get_world_size())]
        self.dist.all_gather([self.torch.from_numpy(part) for part in parts], self.torch.from_numpy(mine))
        return np.concatenate(parts)

    def all_to_all_v(self, sent, sent_counts, received_counts):
        received = np.empty(sum(received_counts), sent.dtype)
        tensors = self.torch.from_numpy(received), self.torch.from_numpy(sent)
        self.dist.all_to_all_single(*tensors, received_counts, sent_counts)
        return received

    def close(self):
        self.dist.barrier()
        self.dist.destroy_process_group()


@pytest.fixture(scope="session")
def comm(collective_world):
    communicator = OverMPI() if collective_world.bootstrap == "mpi" else OverTcpStore()
    yield communicator
    communicator.close()
