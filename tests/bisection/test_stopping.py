import signal
import subprocess

import psutil
import pytest
import yaml

from tests.bisection.rig import BROKEN, SOUND
from tests.support.command import COMMAND, clean_environment
from tests.support.wheels import day

# Tells its process id through the pipe, if there is one, and then never ends.
STALL = """
import os, time
if os.path.exists(os.environ["PIPE"]):
    with open(os.environ["PIPE"], "w") as pipe:
        pipe.write(str(os.getpid()))
    time.sleep(600)
"""
ENDS = ["--good", str(day(3)), "--bad", str(day(1))]


def stop_when_stalled(rig, number):
    rig.env["PIPE"] = pipe = rig.folder / "pipe"
    subprocess.run(["mkfifo", pipe], check=True)
    command = [*COMMAND, "bisect", "sums", *ENDS]
    with subprocess.Popen(command, cwd=rig.root, env=clean_environment(**rig.env)) as process:
        stalled = psutil.Process(int(pipe.read_text()))
        started = psutil.Process(process.pid).children(recursive=True)
        assert stalled in started
        process.send_signal(number)
    pipe.unlink()
    assert process.returncode == 130
    assert [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert not list((rig.folder / "cache" / "bisect").iterdir())


def test_a_signal_in_a_run_leaves_no_process_and_the_search_goes_on_from_there(rig):
    rig.publish({3: SOUND, 2: STALL + BROKEN, 1: BROKEN})
    stop_when_stalled(rig, signal.SIGTERM)
    stopped = rig.answer
    assert (stopped.status, stopped.runs) == ("out_of_time", 2)
    assert (stopped.last_good, stopped.first_bad) == (str(day(3)), str(day(1)))

    answer = rig.bisect(*ENDS)
    assert (answer.status, answer.first_bad) == ("found", str(day(2)))
    assert answer.runs == rig.runs == 6


def test_a_signal_in_an_install_leaves_no_process_and_judges_nothing(rig):
    rig.publish({3: SOUND, 1: STALL})
    config = yaml.safe_load((rig.root / "collective-ci.yml").read_text())
    config["install"]["imports"] = ["lib"]
    rig.write({"collective-ci.yml": yaml.safe_dump(config)})
    stop_when_stalled(rig, signal.SIGINT)
    assert (rig.answer.runs, rig.answer.first_bad) == (0, None)
    assert "cancelled" in rig.answer.message


def test_the_budget_ends_a_try_that_would_outlast_it(rig):
    rig.publish({3: SOUND, 1: "import time; time.sleep(600)"})
    answer = rig.bisect(*ENDS, "--timeout", "1s", code=124)
    assert (answer.status, answer.runs) == ("out_of_time", 0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "There is no --history"),
        (["--history", "nowhere"], "no green night"),
        (["--good", "2026-02-30"], "there is no day"),
        (["--good", "yesterday"], "neither a date"),
        (["--good", day(1), "--bad", day(2)], "is not before"),
        (["--good", "HEAD"], "the same commit"),
        (["--good", "HEAD", "--bad", "HEAD~"], "later than the bad one"),
        (["--good", "HEAD~", "--results", "nowhere"], "has no verdict"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused_before_anything_is_written(rig, arguments, said):
    rig.commit()
    rig.commit()
    finished = rig.command("bisect", "sums", *arguments)
    assert (finished.returncode, said in finished.stderr) == (2, True), finished.stderr
    assert not rig.out.exists()
