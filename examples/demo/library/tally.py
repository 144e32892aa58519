"""The demo's upstream library: sums that are shared out over MPI ranks."""


def share(values, rank, size):
    """The part of `values` that one rank works on."""
    bounds = [len(values) * part // size for part in range(size + 1)]
    return values[bounds[rank] : bounds[rank + 1]]


def total(comm, values):
    return comm.allreduce(sum(share(values, comm.rank, comm.size)))


def largest(comm, value):
    return max(comm.allgather(value))


def announce(comm, message):
    return comm.bcast(message if comm.rank == 0 else None)
