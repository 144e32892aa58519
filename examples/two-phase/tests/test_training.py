import pytest
import torch
import torch.distributed as dist


class DistributedTest:
    is_dist_test = True
    world_size = 2

    def run_on_rank(self, method, rank, size, store):
        dist.init_process_group("gloo", init_method=store, rank=rank, world_size=size)
        getattr(self, method)()
        dist.destroy_process_group()


class TestDataParallel(DistributedTest):
    def test_gradients_are_averaged(self):
        gradient = torch.tensor([2.0 * dist.get_rank()])
        dist.all_reduce(gradient)
        assert gradient / dist.get_world_size() == dist.get_world_size() - 1

    @pytest.mark.sequential
    def test_weights_start_as_those_of_rank_zero(self):
        weights = torch.full((1_000_000,), float(dist.get_rank()))
        dist.broadcast(weights, src=0)
        assert not weights.any()

    @pytest.mark.world_size(1)
    def test_one_rank_needs_no_peer(self):
        """`multi-rank-only` leaves this one to the ordinary CI."""
        assert dist.get_world_size() == 1
