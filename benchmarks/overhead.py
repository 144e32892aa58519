"""What watching costs: many trivial tests, a healthy collective loop, and how even the shards are."""

import random
import statistics
import sys

from benchmarks.rig import RUN, scratch_project, table, timed
from collective_ci.probe import balance

ROUNDS = 5
MEASURED = """
import atexit, resource, sys
from collective_ci.cli.main import main
atexit.register(lambda: open("peak", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)))
sys.exit(main(["run"]))
"""
LOOP = """
import time, torch, torch.distributed as dist

def loop(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    values = torch.zeros(1024)
    dist.barrier()
    began = time.perf_counter()
    for _ in range(2_000):
        dist.all_reduce(values)
    if rank == 0:
        open("seconds", "w").write(str(time.perf_counter() - began))
    dist.destroy_process_group()

def test_loop(tmp_path):
    torch.multiprocessing.start_processes(loop, (tmp_path / "store",), 2, start_method="fork")
"""


def trivial(count, rounds, *, baseline):
    with scratch_project() as project:
        for file in range(count // 100):
            project.write(f"test_{file}.py", "".join(f"def test_{n}(): pass\n" for n in range(100)))
        project.configure("pytest -q", timeout="1h")
        timed(project, ["pytest", "-q", "--collect-only"])  # Compiles the files.
        plain, ours = [], []
        for _ in range(rounds):
            plain += [timed(project, ["pytest", "-q"])[0]] if baseline else []
            ours.append(timed(project, [sys.executable, "-c", MEASURED])[0])
        assert project.night().verdict["counts"]["passed"] == count
        return min(plain, default=None), min(ours), int((project.root / "peak").read_text()) // 1024


def many_tests():
    plain, ours, peak = trivial(10_000, ROUNDS, baseline=True)
    yield (
        "10,000 trivial tests",
        f"{ours:.2f} s against {plain:.2f} s: {ours / plain:.2f}x; {peak} MB",
        "1.15x; 150 MB",
    )
    _, large, peak = trivial(100_000, 1, baseline=False)
    yield "100,000 trivial tests", f"{large:.1f} s: {large / ours:.1f}x that; {peak} MB", "11x"


def collective_loop():
    with scratch_project() as project:
        project.write("test_it.py", LOOP)
        project.configure("pytest -q")
        seconds = {"plain": [], "ours": []}
        for _ in range(2 * ROUNDS):
            for name, command in {"plain": ["pytest", "-q"], "ours": RUN}.items():
                assert timed(project, command)[1] == 0
                seconds[name].append(float((project.root / "seconds").read_text()))
    plain, ours = map(statistics.median, seconds.values())
    spread = statistics.stdev(seconds["plain"]) / plain
    yield (
        "2,000 all-reduces",
        f"{ours:.2f} s against {plain:.2f} s: {ours / plain:.3f}x (runs vary {spread:.0%})",
        "1.02x",
    )


def shards():
    ratios = []
    for seed in range(200):
        generator = random.Random(seed)
        durations = {str(n): generator.lognormvariate(0, 1.5) for n in range(generator.randrange(40, 2000))}
        longest = max(sum(map(durations.get, part)) for part in balance.split(list(durations), durations, 8))
        ratios.append(longest / max(sum(durations.values()) / 8, *durations.values()))
    yield "8 shards, the worst of 200 skewed suites", f"{max(ratios) - 1:.1%} over the lower bound", "5%"


if __name__ == "__main__":
    parts = {"tests": many_tests, "loop": collective_loop, "shards": shards}
    table(["work", "measured", "target"], *(row for name in sys.argv[1:] or parts for row in parts[name]()))
