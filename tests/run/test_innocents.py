"""Healthy tests behave as under plain pytest, and a fault is not laid at another's door."""

from tests.run.matrix import machinery


def test_an_error_that_a_test_provoked_is_not_the_cause_of_its_later_failure(project):
    project.tests("""
        def refuse(rank): raise ValueError("on purpose")
        def provoke():
            process = multiprocessing.Process(target=refuse, args=(1,))
            process.start()
            process.join()
            return process
        def test_fails_later():
            provoke()
            assert 2 + 2 == 5
        def test_hangs_later():
            provoke()
            time.sleep(600)
        def test_checks_it(): assert provoke().exitcode == 0
        def test_hangs_on_it():
            provoke()
            multiprocessing.Queue().get()
    """)
    project.configure(**project.cap("test_hangs_*", 2))
    night = project.run()
    assert (night.blame("test_fails_later"), night.blame("test_hangs_later")) == (
        ("assertion", []),
        ("hang", []),
    )
    assert night.blame("test_checks_it") == night.blame("test_hangs_on_it") == ("exception", [1])


def test_the_probe_keeps_no_object_alive(project):
    project.tests("""
        import gc, weakref
        class Model:
            def work(self, rank): pass
        def test_freed():
            model = Model()
            alive = weakref.ref(model)
            process = multiprocessing.Process(target=model.work, args=(0,))
            process.start()
            process.join()
            del model, process
            gc.collect()
            assert alive() is None
    """)
    project.configure()
    assert project.run().class_ == "pass"


def test_expected_failures_and_sends_in_flight_do_not_spill_into_the_next_test(project):
    project.tests("""
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        @pytest.mark.xfail
        def test_expected():
            if world.rank == 0: world.bcast("stale")
            assert world.rank != 0
        def test_next(): assert world.bcast("fresh") == "fresh"
        def test_buffered():
            MPI.Attach_buffer(bytearray(20 << 20))
            if world.rank: time.sleep(0.3)
            for _ in range(1000):
                world.Recv(bytearray(4000), 0) if world.rank else world.Bsend(bytearray(4000), 1)
        def test_helper_alone():
            clean = {name: value for name, value in os.environ.items() if not name.startswith("PMI")}
            subprocess.run([sys.executable, "-c", "from mpi4py.MPI import COMM_WORLD"], env=clean, check=True)
    """)
    project.configure(launcher="mpirun")
    with machinery(project, "MPICH"):
        night = project.run()
    assert (night.class_, list(night.outcomes.values())) == (
        "pass",
        ["skipped", "passed", "passed", "passed"],
    )


def test_ids_that_change_with_each_start_do_not_restart_for_ever(project):
    project.tests("""
        @pytest.mark.parametrize("n", [os.getpid()])
        def test_dies(n): os.abort()
        def test_z(): pass
    """)
    project.configure()
    night = project.run()
    assert (night.causes, night.outcomes["test_z"]) == (["crash"], "passed")


def test_a_folder_whose_conftest_crashes_costs_that_folder(project):
    project.tests("os.abort()", "broken/conftest.py")
    project.tests("def test_lost(): pass", "broken/test_lost.py")
    project.tests("def test_a(): pass", "fine/test_fine.py")
    project.configure()
    assert project.run().outcomes == {"broken": "failed", "test_a": "passed"}


def test_a_file_name_that_is_no_text_is_reported(project):
    project.tests("def test_a(): assert False", "test_\udcff.py")
    project.configure("pytest -p no:cacheprovider")
    assert project.run().outcomes == {"test_a": "failed"}


def test_a_frozen_clock_does_not_make_the_symptom_the_cause(project):
    project.tests("""
        import glob
        def test_a():
            if os.environ["RANK"] == "1":
                raise ValueError("the cause")
            real = time.time  # Replaced wherever it was imported, as freezegun does.
            for module in list(sys.modules.values()):
                if vars(module).get("time") is real and module.__name__.startswith("collective_ci"):
                    module.time = lambda: 0.0
            while not any('"e":"fail"' in open(path).read() for path in glob.glob("*/s/journal/*1.jsonl")):
                time.sleep(0.01)
            assert False, "the symptom"
    """)
    project.configure(launcher="local")
    assert project.run().blame("test_a") == ("exception", [1])


def test_pytest_timeouts_thread_method_ends_a_hang_not_a_crash(project):
    project.tests("@pytest.mark.timeout(0.2, method='thread')\ndef test_a(): time.sleep(600)")
    project.configure("pytest -p pytest_timeout")
    assert project.run().causes == ["hang"]


def test_a_command_that_crashes_once_before_its_junit_file_is_flaky(project):
    project.write("passing", "<testsuite><testcase name='a'/></testsuite>")
    project.configure("mkdir once && kill -SEGV $$; cp passing out.xml", junit="out.xml", retries=1)
    assert sorted(project.run().outcomes.values()) == ["flaky", "passed"]


def test_a_script_may_go_on_after_pytest_main(project):
    project.tests("def test_a(): pass")
    project.write("driver.py", "import pytest, time\npytest.main([])\ntime.sleep(4)")
    project.configure("python driver.py", exit_timeout=2)
    assert project.run().class_ == "pass"
