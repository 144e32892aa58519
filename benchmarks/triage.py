"""What one triage costs, in requests and seconds, against the GitHub fake on loopback."""

import datetime as dt
import os
import tempfile
import time
from pathlib import Path

from tests.support.command import collective_ci
from tests.support.github import FakeGitHub
from tests.triage.rig import FIRST_NIGHT, finding, verdict, write

SAME_COMMIT = "green, no new commit"
#: Name, suites, tests a suite, new faults, closed issues.
CASES = [
    ("green", 1, 300, 0, 0),
    ("green", 1, 300, 0, 1100),
    ("green", 6, 300, 0, 1100),
    ("green", 20, 300, 0, 0),
    (SAME_COMMIT, 20, 300, 0, 0),
    ("one new fault", 1, 300, 1, 0),
    ("one new fault", 1, 300, 1, 1100),
    ("200 new faults", 1, 300, 200, 0),
    ("one new fault", 1, 10_000, 1, 0),
    ("one new fault", 1, 100_000, 1, 0),
]
GREEN_NIGHTS_BEFORE = 3


def measure(github, folder, suites, count, faults, *, new_commits):
    tests = [f"tests/test_{n // 100}.py::test_{n}" for n in range(count)]
    sha = None
    for day in range(GREEN_NIGHTS_BEFORE + 1):
        sha = github.repository.commit(sha) if new_commits or not sha else sha
        findings = [finding(test) for test in tests[: faults if day == GREEN_NIGHTS_BEFORE else 0]]
        night = verdict(*findings, tests=tests, started=FIRST_NIGHT + dt.timedelta(days=day))
        write(folder / "results", *(night.model_copy(update={"suite": f"suite-{n}"}) for n in range(suites)))
        github.requests.clear()
        start = time.perf_counter()
        arguments = ["results", "--sha", sha, "--repo", github.name, "--history", "history"]
        collective_ci("triage", *arguments, cwd=folder, env=github.environment).check_returncode()
        seconds = time.perf_counter() - start
    return len(github.requests), seconds, max(folder.glob("history/*/nights/*")).stat().st_size


def main():
    print(f"One run each, after {GREEN_NIGHTS_BEFORE} green nights, load {os.getloadavg()[0]:.1f}\n")
    print("| night | suites | tests | closed issues | requests | seconds | history a night |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, suites, count, faults, closed in CASES:
        with tempfile.TemporaryDirectory() as folder, FakeGitHub() as github:
            for number in range(closed):
                github.repository.add_issue(f"Old {number}", labels=["nightly-triage"]).close()
            requests, seconds, size = measure(
                github, Path(folder), suites, count, faults, new_commits=name != SAME_COMMIT
            )
        row = [
            name,
            suites,
            f"{count:,}",
            f"{closed:,}",
            requests,
            f"{seconds:.1f}",
            f"{size / 1000:,.0f} kB",
        ]
        print("|", " | ".join(map(str, row)), "|")


if __name__ == "__main__":
    main()
