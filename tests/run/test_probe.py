"""The probe finds the suite's pytest, and only that."""

import venv

import pytest

from tests.run.project import wait_for


@pytest.mark.parametrize(
    "command",
    ["PYTHONPATH=. pytest", "make test", "python -I -m pytest", "pytest || true", "python in_script.py"],
)
def test_the_probe_follows_pytest(project, command):
    project.tests("def test_a(): pass\ndef test_b(): assert False")
    project.write("Makefile", "test:\n\tpytest\n")
    project.write("in_script.py", "import pytest\npytest.main([])")
    project.configure(command)
    assert project.run().outcomes == {"test_a": "passed", "test_b": "failed"}


def test_the_pth_file_goes_with_its_run_or_after_a_kill_with_the_next(project):
    venv.create(project.root / "env")

    def files():
        return set(project.root.glob("env/lib/*/site-packages/*"))

    project.configure("env/bin/python -c pass && touch up && sleep 600")
    killed = project.start("--out", "killed")
    wait_for((project.root / "up").exists)
    (held,) = files()
    project.configure("env/bin/python -c pass")
    assert project.command("run").returncode == 0
    assert files() == {held}
    killed.kill()
    killed.communicate()
    assert project.command("run").returncode == 0
    assert files() == set()


def test_a_users_sitecustomize_still_runs(project):
    project.write("site/sitecustomize.py", "MINE = True")
    project.tests("def test_a(): assert sys.modules['sitecustomize'].MINE")
    project.configure(env={"PYTHONPATH": "site"})
    assert project.run().outcomes == {"test_a": "passed"}


def test_a_pytest_that_a_test_starts_is_not_the_suite(project):
    project.tests("def test_inner(): assert False", "inner.py")
    project.tests("""
        def test_in_a_child(): assert subprocess.run(["pytest", "inner.py"]).returncode == 1
        def test_in_this_process(): assert pytest.main(["inner.py"]) == 1
    """)
    project.configure()
    assert project.run().outcomes == {"test_in_a_child": "passed", "test_in_this_process": "passed"}


def test_a_suite_that_escaped_the_probe_is_said_so(project):
    project.tests("def test_a(): pytest.skip()")
    project.configure('env -i PATH="$PATH" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q')
    night = project.run()
    assert night.class_ == "infra"
    assert "without collective-ci's probe" in night.findings[0]["message"]


def test_the_same_tests_run_twice_count_once_and_the_worst_counts(project):
    project.tests("""
        def test_a():
            open("calls", "a").write(os.environ["MODE"])
            assert os.environ["MODE"] == "1"
        def test_b():
            if os.environ["MODE"] == "1": time.sleep(600)
    """)
    project.configure("MODE=1 pytest; MODE=2 pytest", **project.cap("test_b", 2))
    night = project.run()
    assert night.outcomes == {"test_a": "failed", "test_b": "failed"}
    assert (project.root / "calls").read_text() == "12"


def test_tests_that_clear_the_environment_or_mock_the_clock_are_still_journalled(project):
    project.tests("""
        def test_a(monkeypatch):
            os.environ.clear()
            os.environ["PYTEST_CURRENT_TEST"] = ""
            os.chdir("/")
            monkeypatch.setattr(os, "write", None)
            monkeypatch.setattr(time, "time", lambda: 0)
            assert False
        def test_b(): pass
    """)
    project.configure()
    assert project.run().outcomes == {"test_a": "failed", "test_b": "passed"}


def test_subtests_teardown_errors_and_expected_failures_give_one_result_each(project):
    project.tests("""
        @pytest.fixture
        def breaks():
            yield
            raise OSError("teardown")
        def test_teardown(breaks): pass
        def test_subtests(subtests):
            for n in range(3):
                with subtests.test(n=n): assert n != 1
        def test_subtest_skips(subtests):
            with subtests.test(): pytest.skip()
        @pytest.mark.xfail
        def test_expected(): assert False
    """)
    project.configure()
    assert project.run().outcomes == {
        "test_teardown": "failed",
        "test_subtests": "failed",
        "test_subtest_skips": "passed",
        "test_expected": "skipped",
    }


@pytest.mark.parametrize("command", ["pytest && {}", "{} && pytest"])
def test_a_further_pytest_that_escaped_is_warned_of(project, command):
    project.tests("def test_a(): pass")
    project.configure(command.format('env -i PATH="$PATH" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest'))
    assert "further pytest" in project.run().verdict["warnings"][0]
