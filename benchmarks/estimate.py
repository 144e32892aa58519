"""How near the preflight's estimate comes to collectives of sizes that it was not fitted on.

Each night is a real `collective-ci run`: the preflight fits, and the suite's one phase is this file, which
times other sizes with code of its own.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from operator import truediv
from pathlib import Path

COLLECTIVES = ("all_reduce", "all_gather", "all_to_all")
SIZES = (4_000, 100_000, 1_000_000, 6_000_000, 48_000_000)
LAUNCHERS = {"mpi4py": "mpirun", "torch": "local"}
CALLS = 21
TARGET = 2


def mpi_calls():
    import numpy as np
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def calls(size):
        part = np.ones(size // 4 // world.size, np.float32)
        source, target = np.tile(part, world.size), np.tile(part, world.size)
        return {
            "all_reduce": lambda: world.Allreduce(source, target),
            "all_gather": lambda: world.Allgather(part, target),
            "all_to_all": lambda: world.Alltoall(source, target),
        }

    return calls


def torch_calls():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    ranks = dist.get_world_size()

    def calls(size):
        part = torch.zeros(size // 4 // ranks)
        source, target, parts = part.repeat(ranks), part.repeat(ranks), [part.clone() for _ in range(ranks)]
        return {
            "all_reduce": lambda: dist.all_reduce(target),
            "all_gather": lambda: dist.all_gather(parts, part),
            "all_to_all": lambda: dist.all_to_all_single(target, source),
        }

    return calls


def median_seconds(call):
    times = []
    for _ in range(CALLS + 2):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[2:])


def one_rank(framework):
    calls = mpi_calls() if framework == "mpi4py" else torch_calls()
    rows = [(name, size, median_seconds(call)) for size in SIZES for name, call in calls(size).items()]
    if os.environ["RANK"] == "0":
        Path("measured.json").write_text(json.dumps(rows))
    if framework == "torch":
        sys.modules["torch.distributed"].destroy_process_group()


def one_night(framework, ranks):
    """By collective and size, the estimate and the measured time."""
    from collective_ci.model.verdict import Verdict

    suite = {
        "launcher": LAUNCHERS[framework],
        "ranks": ranks,
        "preflight": {"framework": framework, "platform": "cpu" if framework == "torch" else None},
        "phases": [{"run": shlex.join([sys.executable, __file__, "--rank-of", framework])}],
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "collective-ci.yml").write_text(json.dumps({"suites": {"s": suite}}))
        command = [sys.executable, "-m", "collective_ci", "run"]
        done = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True)
        if done.returncode:
            sys.exit((done.stdout + done.stderr).decode())
        verdict = Verdict.read(folder / "collective-ci-results" / "s" / "verdict.json")
        measured = json.loads((folder / "measured.json").read_text())
    fits = {fit.collective: fit for fit in verdict.fits}
    return {(name, size): (fits[name].seconds(size, ranks), seconds) for name, size, seconds in measured}


def closeness(pairs):
    errors = [max(one / other, other / one) for one, other in pairs]
    within = sum(error <= TARGET for error in errors)
    median = statistics.median(errors)
    return f"{within} of {len(errors)} within {TARGET}x, median {median:.2f}x, worst {max(errors):.1f}x"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nights", type=int, default=3)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rank-of", choices=LAUNCHERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank_of:
        one_rank(arguments.rank_of)
        return
    print(f"estimate / measured, median of {arguments.nights} nights on {arguments.ranks} ranks")
    print(f"{'bytes':20}{''.join(f'{size:>12,}' for size in SIZES)}")
    for framework in LAUNCHERS:
        nights = [one_night(framework, arguments.ranks) for _ in range(arguments.nights)]
        for name in COLLECTIVES:
            medians = (statistics.median(truediv(*night[name, size]) for night in nights) for size in SIZES)
            print(f"{framework:8}{name:12}{''.join(f'{ratio:12.2f}' for ratio in medians)}")
        print(f"  the estimate: {closeness(pair for night in nights for pair in night.values())}")
        if repeats := [(one[key][1], other[key][1]) for one, other in pairwise(nights) for key in one]:
            print(f"  the noise (a time against the night before's): {closeness(repeats)}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
