"""A test that ends in mid-build of a torch extension costs no later test."""

import importlib.util
import shutil
from pathlib import Path

import pytest

BUILDS = """
    from torch.utils.file_baton import FileBaton

    def build(then=lambda: None):
        baton = FileBaton("lock")
        assert baton.try_acquire()
        then()
        baton.release()

    def in_a_rank(then):
        rank = multiprocessing.get_context("fork").Process(target=lambda rank: build(then), args=(0,))
        rank.start()
        rank.join()
        assert rank.exitcode == 0
"""


@pytest.fixture
def builder(project):
    """torch's own lock, without the import of all else."""
    torch = Path(importlib.util.find_spec("torch").origin).parent
    project.write("torch/__init__.py", "")
    shutil.copy(torch / "utils/file_baton.py", project.write("torch/utils/__init__.py", "").parent)
    return project


@pytest.mark.parametrize("flags", ["", "-p xdist.plugin -n 1"], ids=["plain", "xdist"])
def test_the_lock_of_a_builder_that_was_ended_or_died_is_released(builder, flags):
    builder.tests(f"""{BUILDS}
    def test_slow(): in_a_rank(lambda: time.sleep(600))
    def test_after_the_limit(): build()
    def test_dies(): build(os.abort)
    def test_after_the_death(): build()
    """)
    builder.configure(f"python -m pytest {flags}", **builder.cap("test_slow", 2))
    night = builder.run()
    assert {finding["test"] for finding in night.findings} == {
        "test_it.py::test_slow",
        "test_it.py::test_dies",
    }
    assert night.verdict["counts"]["passed"] == 2
    assert [warning for warning in night.verdict["warnings"] if "lock was removed" in warning]


def test_a_lock_stays_while_its_builder_lives_and_once_another_has_taken_it(builder):
    builder.tests(f"""{BUILDS}
    def another_process_ends():
        rank = multiprocessing.get_context("fork").Process(target=lambda rank: time.sleep(0.3), args=(1,))
        rank.start()
        rank.join()
        time.sleep(0.3)
        assert os.path.exists("lock")

    def is_replaced():
        open("theirs", "w").close()
        os.replace("theirs", "lock")
        os.abort()

    def test_lives(): build(another_process_ends)
    def test_replaced(): build(is_replaced)
    """)
    builder.configure("python -m pytest")
    night = builder.run()
    assert night.outcomes == {"test_lives": "passed", "test_replaced": "failed"}
    assert ((builder.root / "lock").exists(), night.verdict["warnings"]) == (True, [])
