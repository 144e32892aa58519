"""Every rank runs this file, and takes one device."""

import os

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding, PartitionSpec

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


@pytest.fixture(scope="module")
def numbers():
    """An array with one element on each rank: that rank's number."""
    jax.distributed.initialize(
        num_processes=SIZE,
        process_id=RANK,
        local_device_ids=[int(os.environ["LOCAL_RANK"])],
        coordinator_bind_address=os.environ["JAX_COORDINATOR_ADDRESS"],
    )
    sharding = NamedSharding(jax.sharding.Mesh(jax.devices(), "ranks"), PartitionSpec("ranks"))
    yield jax.make_array_from_process_local_data(sharding, np.array([RANK]))
    jax.distributed.shutdown()


def test_a_sum_reaches_over_all_ranks(numbers):
    assert int(numbers.sum()) == sum(range(SIZE))


def test_replicating_gathers_in_the_order_of_the_ranks(numbers):
    everywhere = NamedSharding(numbers.sharding.mesh, PartitionSpec())
    assert jax.jit(lambda array: array, out_shardings=everywhere)(numbers).tolist() == list(range(SIZE))
