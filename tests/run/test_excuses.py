"""An excused failure hides nothing else, whatever else went wrong in the same test or launch."""

import pytest

KNOWN = "def test_known(): assert False, 'old bug'\n"
CASE = "<testsuite><testcase name='{}'><failure message='{}'/></testcase></testsuite>"
PLUGIN = "def pytest_sessionfinish(session): session.exitstatus = 3"
VETO = """
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(session):
        yield
        session.testsfailed += 1
"""
SECOND_FAULTS = {
    "a subtest": """
        def test_known(subtests):
            with subtests.test(): assert False, "old bug"
            with subtests.test(): raise RuntimeError("new")
    """,
    "the teardown": """
        @pytest.fixture
        def breaks():
            yield
            raise RuntimeError("new")
        def test_known(breaks): assert False, "old bug"
    """,
    "another rank": """
        def work(rank):
            assert rank, "old bug"
            os.abort()
        def test_known():
            for rank in range(2):
                process = multiprocessing.Process(target=work, args=(rank,))
                process.start()
                process.join()
            assert process.exitcode == 0
    """,
    "a sanitizer at exit": f"import atexit\natexit.register(os._exit, 23)\n{KNOWN}",
    "the exit code": KNOWN,
    "a plugin's veto": KNOWN,
}


@pytest.fixture
def excused(project):
    project.write("known.yml", "[{test: '*known*', message: old bug}]")

    def run(command="pytest", **keys):
        project.configure(command, known_failures="known.yml", **keys)
        return project.run()

    return run


def test_the_known_failure_alone_is_a_pass(project, excused):
    project.tests(KNOWN)
    night = excused("pytest --junitxml=out.xml", junit="out.xml")
    assert (night.class_, night.outcomes) == ("pass", {"test_known": "known"})


@pytest.mark.parametrize("second", SECOND_FAULTS)
def test_a_second_fault_is_red(project, excused, second):
    project.tests(SECOND_FAULTS[second])
    project.tests({"the exit code": PLUGIN, "a plugin's veto": VETO}.get(second, ""), "conftest.py")
    assert excused().class_ == "test"


def test_a_junit_failure_beside_pytests_counts(project, excused):
    project.tests(KNOWN)
    project.write("native", CASE.format("native", "new"))
    night = excused("pytest; cp native out.xml", junit="out.xml")
    assert night.outcomes == {"test_known": "known", "native": "failed"}


def test_a_command_that_crashes_after_an_excused_case_is_red(project, excused):
    project.write("cases", CASE.format("known", "old bug"))
    assert excused("cp cases out.xml; kill -SEGV $$", junit="out.xml").causes == ["unknown", "crash"]


@pytest.mark.parametrize(
    ("command", "class_"), [("cd . && sh runner", "pass"), ("sh runner && ./check", "infra")]
)
def test_an_excused_case_does_not_cover_what_it_kept_from_running(project, excused, command, class_):
    project.write("runner", f'echo "{CASE.format("known", "old bug")}" > out.xml; exit 1')
    assert excused(command, junit="out.xml").class_ == class_


def test_an_expected_failure_on_one_rank_does_not_cover_a_later_one_on_another(project, excused):
    project.tests("""
        RANK = int(os.environ["RANK"])
        @pytest.mark.xfail(RANK == 0, reason="expected")
        def test_a():
            time.sleep(3 * RANK)
            assert False
    """)
    assert excused(launcher="local").blame("test_a") == ("assertion", [1])


def test_an_excused_import_error_does_not_stop_the_script(project, excused):
    project.tests("raise ImportError('old bug')", "first/test_known.py")
    project.tests("def test_new(): assert False", "second/test_new.py")
    assert excused("pytest first && pytest second").outcomes["test_new"] == "failed"


def test_an_exit_is_seen_even_if_the_last_test_is_excused(project, excused):
    project.tests(f"import atexit\natexit.register(os.abort)\n{KNOWN}")
    assert excused(launcher="local").causes == ["assertion", "crash"]


def test_maxfail_in_a_second_session_is_not_covered_by_the_first(project, excused):
    project.tests("def test_known(): assert os.environ['MODE'] == 'a', 'old bug'\ndef test_b(): pass")
    assert excused("MODE=a pytest; MODE=b pytest -x").class_ == "infra"
