"""What the benchmarks of `run` share."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.run.project import Project
from tests.support.command import COMMAND, clean_environment

XDIST = ["pytest", "-q", "-p", "xdist.plugin", "-p", "pytest_timeout", "-n", "2"]
RUN = [*COMMAND, "run"]


@contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.env["GLOO_SOCKET_IFNAME"] = "lo"
        try:
            yield project
        finally:
            project.clean_up()


def timed(project, command):
    """Wall seconds, and the exit code. Output goes to a file, since orphans would hold a pipe open."""
    with (project.root / "output").open("w") as output:
        began = time.perf_counter()
        done = subprocess.run(
            [*project.wrapper, *command],
            cwd=project.root,
            env=clean_environment(**project.env),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return time.perf_counter() - began, done.returncode


def junit_outcomes(path):
    from collective_ci.diagnose.junit import read_junit

    return {case.id.rpartition(".")[2]: case.outcome for case in read_junit(path)} if path.exists() else {}


def table(*rows):
    header, *body = [[str(cell) for cell in row] for row in rows]
    for row in (header, ["---"] * len(header), *body):
        print(f"| {' | '.join(row)} |")
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
