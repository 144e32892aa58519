"""The preflight on real ranks: the fit, and the one finding of a broken world."""

import os
import socket
import sys

import psutil
import pytest

from tests.preflight.rig import faulty_mpi, on_start, refusal, run

HUNG_TEST = """\
import time
import torch
import torch.distributed as dist

def test_hangs():
    dist.init_process_group("gloo")
    if dist.get_rank() == 1:
        time.sleep(600)
    dist.all_reduce(torch.ones(1 << 20))
"""


def test_a_hung_collective_is_told_what_it_should_have_taken(tmp_path):
    (tmp_path / "test_hung.py").write_text(HUNG_TEST)
    phase = {"run": "pytest test_hung.py", "launcher": "local", "collective-timeout": 5}
    verdict = run(tmp_path, phases=[phase])
    (finding,) = verdict["findings"]
    fit = next(fit for fit in verdict["fits"] if fit["collective"] == "all_reduce")
    milliseconds = 1000 * (fit["latency"] + 4 * 2**20 / fit["bandwidth"])
    assert f"all_reduce #1 should take about {milliseconds:.3g} ms" in finding["advice"]
    for name in ("summary.md", "report.html"):
        report = (tmp_path / "collective-ci-results" / "s" / name).read_text()
        assert "should take about" in report
        assert "all_to_all" in report


def test_a_suite_that_starts_its_own_ranks_is_timed_on_as_many(tmp_path):
    verdict = run(tmp_path, {"framework": "mpi4py", "libraries": {"libmpi": sys.prefix}}, ranks=3)
    assert verdict["class"] == "pass"
    assert [(fit["collective"], fit["ranks"]) for fit in verdict["fits"]] == [
        ("all_reduce", 3),
        ("all_gather", 3),
        ("all_to_all", 3),
    ]


def test_mpi_in_singleton_mode_is_a_small_world(tmp_path):
    finding = refusal(tmp_path, {"framework": "mpi4py"}, cause="world_size", launcher="local")
    assert "has size 1, and `ranks` is 2" in finding["message"]


def test_a_launcher_that_starts_too_few_ranks_is_a_small_world(tmp_path):
    (tmp_path / "mpirun").write_text(f'#!/bin/sh\nshift 2\nexec "{sys.prefix}/bin/mpiexec" -n 2 "$@"\n')
    (tmp_path / "mpirun").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{sys.prefix}/bin:{os.defpath}"}
    finding = refusal(tmp_path, cause="world_size", launcher="mpirun", ranks=3, env=env)
    assert "has size 2, and `ranks` is 3" in finding["message"]


def test_a_missing_launcher_is_named(tmp_path):
    finding = refusal(tmp_path, cause="launcher", launcher="torchrun", env={"PATH": os.defpath})
    assert "torchrun is not on PATH" in finding["message"]


def test_a_refusing_launcher_is_quoted(tmp_path):
    finding = refusal(tmp_path, cause="launcher", launcher="mpirun", **{"launcher-args": "--no-such-flag"})
    assert "no-such-flag" in finding["message"]


def test_a_rank_that_dies_is_named(tmp_path):
    env = faulty_mpi(tmp_path, before="rank == 1 and os.kill(os.getpid(), signal.SIGKILL)")
    finding = refusal(tmp_path, launcher="mpirun", env=env)
    assert finding["culprit_ranks"] == [1]
    assert f"rank 1 on {socket.gethostname()}" in finding["message"]
    assert "SIGKILL while in all_gather" in finding["message"]


def test_a_wrong_result_does_not_accuse_the_rank_that_noticed_it(tmp_path):
    env = faulty_mpi(tmp_path, before="source[-1] += rank")
    finding = refusal(tmp_path, launcher="mpirun", env=env)
    assert "all_gather of 1,024 bytes gave a wrong result" in finding["message"]
    assert finding["culprit_ranks"] == []


def test_a_hang_ends_at_the_limit_and_leaves_no_process(tmp_path):
    stall = f"open('{tmp_path}/pid', 'w').write(str(os.getpid())); time.sleep(600)"
    env = faulty_mpi(tmp_path, start=f"if rank == 1: {stall}")
    finding = refusal(tmp_path, {"timeout": 8}, launcher="mpirun", env=env)
    assert "did not finish in 8 s" in finding["message"]
    # On a busy machine rank 0 may not have waited long enough to prove anything.
    assert finding["culprit_ranks"] in ([1], [])
    assert (finding["ranks"][-1]["ranks"], finding["ranks"][-1]["doing"]) == ([1], "starting Python")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("code", ["os._exit(0)", "raise OSError(os.environ['API_TOKEN'])"])
def test_a_broken_import_is_no_pass_and_leaks_no_secret(tmp_path, code):
    env = on_start(tmp_path, "") | {"API_TOKEN": "hunter2-hunter2"}
    (tmp_path / "hooks" / "torch.py").write_text(f"import os\n{code}")
    finding = refusal(tmp_path, launcher="local", env=env)
    assert "while importing torch" in finding["message"]
    assert finding["culprit_ranks"] == []
    files = [path for path in (tmp_path / "collective-ci-results").rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in path.read_bytes()]
