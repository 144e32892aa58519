"""What the three reports cost, imports included, in a fresh process that already holds the verdict."""

import importlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from collective_ci.model.history import SuiteHistory
from tests.report.samples import ASSERTION, HANG, many_tests, record, verdict

RUNS = 5
CASES = [(100, 0), (10_000, 0), (10_000, 14), (100_000, 0), (100_000, 14)]


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(count, folder):
    night = verdict(HANG, ASSERTION, tests=many_tests(count))
    before, start = peak_megabytes(), time.perf_counter()
    files = importlib.import_module("collective_ci.report.files")
    files.write_reports(night, folder / "out", SuiteHistory(folder, night.suite))
    print(time.perf_counter() - start, peak_megabytes() - before)


def main():
    print(f"Best of {RUNS}, load {os.getloadavg()[0]:.1f}\n")
    print("| tests | nights of history | seconds | added to peak memory | report.html |")
    print("|--:|--:|--:|--:|--:|")
    for count, nights in CASES:
        with tempfile.TemporaryDirectory() as folder:
            past = verdict(tests=many_tests(count))
            for days_ago in range(1, nights + 1):
                record(Path(folder), past, days_ago, green=days_ago == 1)
            command = [sys.executable, "-m", "benchmarks.reports", str(count), folder]
            runs = [tuple(map(float, subprocess.check_output(command).split())) for _ in range(RUNS)]
            seconds, memory = min(runs)
            size = Path(folder, "out", "report.html").stat().st_size / 1e6
            print(f"| {count:,} | {nights} | {seconds:.2f} | {memory:.0f} MB | {size:.2f} MB |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(int(sys.argv[1]), Path(sys.argv[2]))
    else:
        main()
