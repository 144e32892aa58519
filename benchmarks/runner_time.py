"""Wall time of the same PyTorch tests under plain pytest, xdist + pytest-timeout, and collective-ci.

`healthy` is 40 MultiProcessTestCase tests. `hangs` is 100, of which 3 get stuck at a 300 s limit. Its
baseline takes over ten minutes, so it runs only with `hangs-baseline`.
"""

import sys

from benchmarks.rig import RUN, XDIST, junit_outcomes, scratch_project, table, timed

SUITE = """
import os, signal
import torch
import torch.distributed as dist
from torch.testing._internal.common_distributed import MultiProcessTestCase

class Collectives(MultiProcessTestCase):
    world_size = 2

    def setUp(self):
        super().setUp()
        self._spawn_processes()

def make(number, fault):
    def test(self):
        if fault == "loses a rank" and self.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        store = dist.FileStore(self.file_name, self.world_size)
        dist.init_process_group("gloo", store=store, rank=self.rank, world_size=self.world_size)
        if fault == "deadlocks" and self.rank == 1:
            dist.barrier()
        values = torch.full((1024,), float(number))
        dist.all_reduce(values)
        self.assertEqual(values[0].item(), number * self.world_size)
        dist.barrier()

    test.__name__ = f"test_{number:03}"
    return test

for number in range(COUNT):
    setattr(Collectives, f"test_{number:03}", make(number, FAULTS.get(number)))
"""
WORK = {"healthy": (40, {}), "hangs": (100, {20: "deadlocks", 50: "loses a rank", 80: "deadlocks"})}
BASELINES = {"pytest": ["pytest", "-q"], "xdist + pytest-timeout": [*XDIST, "--timeout=300"]}
OURS = {"warm-ranks": {}, "warm-ranks, 2 workers": {"workers": 2}}


def measure(work, baselines, ours):
    count, faults = WORK[work]
    expected = {f"test_{n:03}": "failed" if n in faults else "passed" for n in range(count)}
    seconds = {}
    with scratch_project() as project:
        project.write("test_it.py", f"COUNT, FAULTS = {count}, {faults}{SUITE}")
        for name in baselines:
            seconds[name], _ = timed(project, [*BASELINES[name], "--junitxml=out.xml"])
            assert junit_outcomes(project.root / "out.xml") == expected, name
        best = min(seconds.values(), default=None)
        for name in ours:
            project.configure("pytest -q", warm_ranks=True, test_timeout=300, timeout="1h", **OURS[name])
            seconds[name], _ = timed(project, RUN)
            assert project.night().outcomes == expected, name
    return [[work, name, f"{s:.1f}", f"{best / s:.1f}x" if best else "-"] for name, s in seconds.items()]


if __name__ == "__main__":
    plans = {
        "healthy": ("healthy", BASELINES, OURS),
        "hangs": ("hangs", [], OURS),
        "hangs-baseline": ("hangs", ["xdist + pytest-timeout"], []),
    }
    rows = [row for name in sys.argv[1:] or ["healthy", "hangs"] for row in measure(*plans[name])]
    table(["work", "runner", "seconds", "against the faster baseline"], *rows)
