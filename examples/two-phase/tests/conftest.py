"""A small harness like DeepSpeed's: each method of a marked class runs on `world_size` ranks."""

import multiprocessing
import os
import tempfile

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not getattr(pyfuncitem.cls, "is_dist_test", False):
        return None
    mark = pyfuncitem.get_closest_marker("world_size")
    size = mark.args[0] if mark else pyfuncitem.cls.world_size
    if size > int(os.environ.get("LOCAL_SIZE", 1)):
        pytest.skip(f"not enough GPUs are available: {size} required")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch.distributed"])
    with tempfile.TemporaryDirectory() as folder, context.Pool(size) as pool:
        ranks = [(pyfuncitem.originalname, rank, size, f"file://{folder}/store") for rank in range(size)]
        pool.starmap(pyfuncitem.cls().run_on_rank, ranks, chunksize=1)
    return True
