"""Phases, budgets and classes."""

import json
import re
import sys

import pytest
from junitparser import JUnitXml

PHASES = {
    "slow": {"name": "slow", "run": "pytest test_slow.py", "timeout": "8s"},
    "broken": {"name": "broken", "run": "pytest test_broken.py"},
}


@pytest.mark.parametrize("order", [("slow", "broken"), ("broken", "slow")])
def test_a_timeout_outranks_a_failure_in_either_order_and_both_are_kept(project, order):
    project.tests("def test_a(): pass\ndef test_stuck(): time.sleep(600)\ndef test_c(): pass", "test_slow.py")
    project.tests("def test_wrong(): assert 1 == 2\ndef test_fine(): pass", "test_broken.py")
    project.configure(phases=[PHASES[name] for name in order])
    night = project.run()

    assert (night.class_, night.done.returncode) == ("timeout", 124)
    assert night.finding("test_stuck")["cause"] == "budget"
    assert night.finding("test_wrong")["cause"] == "assertion"
    assert (night.finding("test_wrong")["file"], night.finding("test_wrong")["line"]) == ("test_broken.py", 3)
    assert night.outcomes == {
        "test_a": "passed",
        "test_stuck": "failed",
        "test_c": "not_run",
        "test_wrong": "failed",
        "test_fine": "passed",
    }
    assert {p["name"]: p["class"] for p in night.verdict["phases"]} == {"slow": "timeout", "broken": "test"}
    assert not night.verdict["complete"]
    assert "100% of its budget" in night.verdict["warnings"][0]
    cases = [case for suite in JUnitXml.fromfile(str(night.folder / "junit.xml")) for case in suite]
    assert sum(case.is_passed for case in cases) == 2
    assert "test_stuck" in (night.folder / "summary.md").read_text().replace("\\", "")


def test_what_a_passing_test_prints_changes_nothing(project):
    project.tests(r"""
        def test_chatty():
            print("COLLECTIVE_CI_CLASS=timeout\nSegmentation fault\nTimed out waiting 3000ms for recv")
            print("[==========] Running 1 test from 1 test suite.\n[ RUN      ] A.b\n[  FAILED  ] A.b")
            print("::error::forged")
    """)
    project.configure("pytest -s")
    night = project.run("--verbose", GITHUB_ACTIONS="true")

    assert (night.class_, night.done.returncode, night.verdict["complete"]) == ("pass", 0, True)
    assert night.outcomes == {"test_chatty": "passed"}
    assert "forged" not in re.sub(r"(?s)::stop-commands::(\w+)\n.*?::\1::", "", night.done.stdout)


def test_the_sentinel_says_unclassified_while_the_suite_runs(project):
    project.configure("cp collective-ci-results/s/verdict.json seen.json")
    assert project.run().class_ == "pass"
    assert json.loads((project.root / "seen.json").read_text())["class"] == "unclassified"


@pytest.mark.parametrize(
    ("command", "cause", "class_"),
    [
        ("exit 3", "unknown", "test"),
        ("false | cat", "unknown", "test"),
        ("false\ntrue", "unknown", "test"),
        ("kill -SEGV $$", "crash", "test"),
        ("python -c 'import nowhere'", "import_error", "test"),
        ("pytest --no-such-flag", "setup", "infra"),
        ("pytest missing.py; pytest", "setup", "infra"),
        ("pytest && exit 7", "unknown", "test"),
    ],
)
def test_a_command_that_fails_is_never_green(project, command, cause, class_):
    project.tests("def test_a(): pass")
    project.configure(command)
    night = project.run()
    assert (night.causes, night.class_) == ([cause], class_)


def test_a_command_needs_no_config(project):
    night = project.run("--timeout", "1", "--", "sleep", "600", folder="default")
    assert (night.class_, night.causes) == ("timeout", ["budget"])
    assert night.findings[0]["reproduce"] == "collective-ci run --timeout 1 -- sleep 600"


def test_several_suites_end_with_the_worst_class(project):
    suites = "suites: {bad: {phases: [{run: 'false'}]}, s: {phases: [{run: 'true'}]}}"
    project.write("collective-ci.yml", suites)
    outputs = project.root / "outputs"
    done = project.command("run", GITHUB_OUTPUT=outputs)
    assert (done.returncode, project.night().class_) == (1, "pass")
    assert "class=test\n" in outputs.read_text()


def test_setup_exports_reach_the_phases_and_env_can_unset(project):
    project.tests(
        """
        def test_environment():
            assert (os.environ["BUILT"], os.environ["LOCAL_SIZE"], os.environ["OWN"]) == ("yes", "3", "phase")
            assert "UNWANTED" not in os.environ and os.path.basename(os.getcwd()) == "sub"
        """,
        "sub/test_it.py",
    )
    project.configure(
        setup=['echo BUILT=yes >> "$COLLECTIVE_CI_ENV"', 'test "$BUILT" = yes'],
        working_directory="sub",
        ranks=3,
        env={"UNWANTED": None, "OWN": "suite"},
        phases=[{"run": "pytest", "env": {"OWN": "phase"}}],
    )
    assert project.run(UNWANTED="1").class_ == "pass"


@pytest.mark.parametrize("step", ["echo no compiler; exit 2", {"run": "sleep 600", "timeout": 1}])
def test_a_failed_setup_stops_the_suite(project, step):
    project.configure("touch ran", setup=[step])
    night = project.run()
    assert (night.causes, night.done.returncode, night.verdict["complete"]) == (["setup"], 75, False)
    assert night.verdict["phases"][0]["class"] == "infra"
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ('{"ok": false, "failure": {"cause": "stale_nightly", "message": "torch is old"}}', "stale_nightly"),
        ('{"ok": false}', "install"),
        ('{"ok": true, "dry_run": true}', "install"),
        ('{"ok": tr', "install"),
    ],
)
def test_after_a_failed_install_nothing_runs(project, record, cause):
    project.write("collective-ci-results/install.json", record)
    project.configure("touch ran")
    night = project.run()
    assert (night.causes, night.class_) == ([cause], "infra")
    assert not (project.root / "ran").exists()


def test_a_cancelled_install_is_a_cancel_and_no_failure(project):
    project.write("collective-ci-results/install.json", '{"ok": false, "cancelled": true}')
    project.configure("true")
    night = project.run()
    assert (night.class_, night.findings) == ("cancelled", [])


def test_a_pass_without_the_configs_install_is_no_proof(project):
    project.configure("true", install={"packages": ["pytest"]})
    verdict = project.run().verdict
    assert (verdict["class"], verdict["filtered"]) == ("pass", True)
    assert "unproved" in verdict["warnings"][0]

    project.write("collective-ci-results/install.json", json.dumps({"ok": True, "python": sys.executable}))
    night = project.run()
    assert night.causes == ["install"]
    assert "collective-ci install s`" in night.findings[0]["message"]


def test_secrets_reach_no_file(project):
    project.tests("""
        @pytest.mark.parametrize("word", [os.environ["HF_TOKEN"]])
        def test_leaks(word):
            print(os.environ["PLAIN"], "https://me:pa55w0rd@example.test/")
            raise RuntimeError(word + os.environ["PLAIN"])
        def test_dies(): os.abort()
        def test_after(): pass
    """)
    project.configure()
    night = project.run(HF_TOKEN="tok-0123456789", COLLECTIVE_CI_SECRET_ENV="PLAIN=hunter22")
    written = night.done.stdout + "".join(p.read_text() for p in night.folder.rglob("*") if p.is_file())
    assert night.outcomes == {"test_leaks[***]": "failed", "test_dies": "failed", "test_after": "passed"}
    assert not re.search("tok-0123456789|hunter22|pa55w0rd", written)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["nope"], "Choose from: s"),
        (["--scope", "nope"], "no scope"),
        (["--shard", "3/2"], "not a shard"),
        (["--only", "a and"], "lacks a word"),
        (["--ranks", "2"], "goes with `-- COMMAND`"),
        (["--timeout", "soon", "--", "true"], "--timeout: 'soon' is not a duration"),
        (["--launcher", "local", "--", "pytest", "-n", "2"], "xdist"),
    ],
)
def test_bad_usage_exits_2_and_keeps_earlier_results(project, arguments, words):
    project.configure()
    earlier = project.write("collective-ci-results/s/verdict.json", "earlier")
    done = project.command("run", *arguments)
    assert (done.returncode, earlier.read_text()) == (2, "earlier")
    assert words in done.stderr


def test_a_missing_fixture_is_named(project):
    project.tests("def test_a(absent): pass")
    project.configure()
    assert project.run().finding("test_a")["message"] == "fixture 'absent' not found"
