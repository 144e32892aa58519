"""What the proof costs on top of plain uv: seconds, and bytes fetched.

With no arguments the nightly is a generated wheel. Give the path of a real one to use that, without its
dependencies' weight: each of them is served as a tiny wheel.
"""

import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from tests.support.index import Index
from tests.support.wheels import build_wheel, day, read_wheel, stamp

RUNS = 5
INDEXES = {
    "hashes, metadata files": {"metadata": True},
    "no hashes, ranges": {"hashes": False},
    "no hashes, no ranges": {"hashes": False, "ranges": False},
}


def generated(name, version, megabytes, requires=()):
    """Shaped like a real wheel: many small modules and one large library."""
    chance = random.Random(name)
    files = {f"{name}/m{n}.py": chance.randbytes(1000).hex() for n in range(20 * megabytes)}
    return build_wheel(name, version, files | {f"{name}/lib.so": chance.randbytes(megabytes << 20)}, requires)


def wheels():
    if len(sys.argv) < 2:
        releases = [generated(f"dep{n}", "1.0", 1) for n in range(15)]
        return generated("lib", f"1.0.dev{stamp()}", 100, [wheel.name for wheel in releases]), releases
    nightly = read_wheel(sys.argv[1])
    needs = map(Requirement, re.findall(r"(?m)^Requires-Dist: (.*)", nightly.metadata.decode()))
    return nightly, [build_wheel(name, "999") for name in {need.name for need in needs}]


def plain(folder, name, nightly, releases):
    uv = [find_uv_bin(), "--no-config", f"--cache-dir={folder}/cache"]
    indexes = [f"--index={nightly.url}", f"--default-index={releases.url}"]
    return [
        [*uv, "venv", f"--python={sys.executable}", "venv"],
        [*uv, "pip", "install", "--python=venv", *indexes, name],
    ]


def proved(folder, name, nightly, releases):
    indexes = [f"--index={nightly.url}", f"--default-index={releases.url}"]
    command = [sys.executable, "-m", "collective_ci", "install"]
    return [[*command, f"--python={sys.executable}", "--venv=venv", *indexes, f"--packages={name}"]]


def measure(way, name, *indexes):
    """Seconds and bytes, with an empty cache and then with a full one. Each makes a new environment."""
    results = []
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"COLLECTIVE_CI_CACHE": f"{folder}/cache", "PYTHONDONTWRITEBYTECODE": ""}
        for state in ("cold", "warm"):
            (work := Path(folder, state)).mkdir()
            before, start = sum(index.bytes_sent for index in indexes), time.perf_counter()
            for command in way(folder, name, *indexes):
                subprocess.run(command, cwd=work, env=environment, capture_output=True, check=True)
            results.append((time.perf_counter() - start, sum(index.bytes_sent for index in indexes) - before))
    return results


def main():
    wheel, others = wheels()
    print(f"{wheel.filename} ({len(wheel.data) / 1e6:.0f} MB) and its dependencies, median of {RUNS}")
    print(f"{'index':24}{'cache':6}{'uv s':>7}{'ours s':>8}{'extra':>7}{'uv bytes':>14}{'our bytes':>14}")
    for label, offers in INDEXES.items():
        with Index(**offers) as nightly, Index(json_pages=True, metadata=True) as releases:
            nightly.add(wheel, uploaded=day())
            for other in others:
                releases.add(other)
            runs = [[measure(w, wheel.name, nightly, releases) for w in (plain, proved)] for _ in range(RUNS)]
        for state, cache in enumerate(("cold", "warm")):
            (uv_time, uv_bytes), (time_, bytes_) = (
                [statistics.median(run[way][state][column] for run in runs) for column in (0, 1)]
                for way in (0, 1)
            )
            times = f"{uv_time:7.2f}{time_:8.2f}{time_ - uv_time:+7.2f}"
            print(f"{label:24}{cache:6}{times}{uv_bytes:14,}{bytes_:14,}")
    print(f"Targets: at most 1 s extra, and no more bytes. Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
