"""How long the command and the actions' bootstrap take before they do any work."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WHEELHOUSE = ROOT / ".tools" / "wheelhouse"
BOOTSTRAP = ["bash", ROOT / "scripts" / "bootstrap.sh", "--help"]


def seconds(command, **variables):
    start = time.perf_counter()
    subprocess.run(command, env=os.environ | variables, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def one_job():
    with tempfile.TemporaryDirectory() as job:
        variables = {"RUNNER_TEMP": job, "COLLECTIVE_CI_WHEELHOUSE": str(WHEELHOUSE)}
        return seconds(BOOTSTRAP, **variables), seconds(BOOTSTRAP, **variables)


def main():
    if not WHEELHOUSE.is_dir():
        sys.exit("There is no wheelhouse. Run `make setup`.")
    command = Path(sys.executable).with_name("collective-ci")
    first, later = zip(*(one_job() for _ in range(5)), strict=True)
    rows = [
        ("python -c pass", [seconds([sys.executable, "-c", "pass"]) for _ in range(15)], None),
        ("collective-ci --help", [seconds([command, "--help"]) for _ in range(15)], 0.15),
        ("bootstrap, first in a job", first, 5),
        ("bootstrap, after that", later, 0.2),
    ]
    print(f"{'':28}{'runs':>5}{'median':>10}{'slowest':>10}{'target':>9}")
    for name, times, target in rows:
        median = statistics.median(times)
        goal = f"{target:7g} s  {'met' if median <= target else 'MISSED'}" if target else ""
        print(f"{name:28}{len(times):5}{median:8.3f} s{max(times):8.3f} s{goal}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
