import tally
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def test_every_rank_hears_the_announcement():
    assert tally.announce(WORLD, f"from rank {WORLD.rank}") == "from rank 0"


def test_total_counts_every_value_once():
    assert tally.total(WORLD, list(range(100))) == 4950


def test_largest_comes_from_the_last_rank():
    assert tally.largest(WORLD, WORLD.rank) == WORLD.size - 1
