"""Every rank runs this file."""

import numpy as np


def test_all_gather_keeps_the_order_of_the_ranks(comm, collective_world):
    mine = np.array([2 * collective_world.rank, 2 * collective_world.rank + 1])
    assert comm.all_gather(mine).tolist() == list(range(2 * collective_world.size))


def test_all_to_all_v_delivers_parts_of_unequal_length(comm, collective_world):
    rank, peers = collective_world.rank, range(collective_world.size)

    def part(sender, receiver):
        return [100 * sender + receiver] * (sender + 2 * receiver)

    outgoing, incoming = [part(rank, peer) for peer in peers], [part(peer, rank) for peer in peers]
    sent = np.array([value for values in outgoing for value in values], np.int64)
    received = comm.all_to_all_v(sent, list(map(len, outgoing)), list(map(len, incoming)))
    assert received.tolist() == [value for values in incoming for value in values]
