import re

import pytest

from collective_ci.model.verdict import RankGroup, Shard
from tests.triage.rig import A, B, C, finding, installed, verdict

MODULE = "tests/test_pg.py"


def test_a_fault_opens_one_issue_stays_quiet_and_closes_itself(rig):
    first, second = rig.play(verdict(finding())), rig.play(verdict(finding()))
    assert (first.class_, first.opened, first.issues) == ("test", [1], [1])
    assert (second.opened, second.issues) == ([], [1])
    (issue,) = rig.issues
    assert (issue.title, issue.labels, issue.comments) == (f"[c10d] Assertion in {A}", ["nightly-triage"], [])
    assert re.search(r"First seen \[2025-01-02\].*Last seen \[2025-01-03\].*Seen on 2 nights", issue.body)

    assert rig.play(verdict()).closed == [1]
    assert (issue.state, issue.state_reason, len(issue.comments)) == ("closed", "completed", 1)


def test_the_body_says_what_broke_where_and_since_when(rig):
    upstream = "https://github.test/pytorch/pytorch"
    green = rig.play(verdict(install=installed("1.0", commit="a" * 40, repository=upstream))).night.sha
    hang = finding(
        cause="hang",
        culprit_ranks=(2,),
        ranks=[RankGroup(ranks=(0, 1, 3), doing="all_reduce #14", place="test_pg.py:88")],
        evidence="queue.get()",
        reproduce="collective-ci run c10d --only test_a",
    )
    red = rig.play(verdict(hang, install=installed("2.0", commit="b" * 40, repository=upstream))).night.sha
    rig.play(verdict(hang, install=installed("3.0")))
    for expected in (
        "**Cause:** hang",
        "**Culprit:** rank 2",
        "| 0-1, 3 | `all_reduce #14` | `test_pg.py:88` |",
        "queue.get()",
        "collective-ci run c10d --only test_a",
        f"https://github.test/acme/widgets/compare/{green}...{red}",
        f"| torch | `1.0` | `2.0` | [compare]({upstream}/compare/{'a' * 40}...{'b' * 40}) |",
    ):
        assert expected in rig.issues[0].body


def test_without_history_the_tag_gives_the_commits_and_the_body_says_what_is_missing(rig):
    rig.history = None
    green = rig.play(verdict(install=installed())).night.sha
    rig.play(verdict(finding(), install=installed("2.0")))
    assert f"/compare/{green}..." in rig.issues[0].body
    assert "**Packages:** not compared" in rig.issues[0].body


def test_the_config_names_the_label_more_labels_and_assignees(rig):
    rig.configure("triage: {label: nightly red, labels: [ci, bug], assignees: '@ada'}")
    rig.play(verdict(finding()))
    rig.play(verdict(finding()))
    assert [(i.labels, i.assignees) for i in rig.issues] == [(["nightly red", "ci", "bug"], ["ada"])]


def test_a_comment_comes_only_with_news(rig):
    def night(*tests, rank):
        rig.play(verdict(*(finding(t, fingerprint="1:x", culprit_ranks=rank) for t in tests)))
        return len(rig.issues[0].comments)

    assert [night(A, rank=[0]), night(A, rank=[0]), night(A, rank=[])] == [0, 0, 0]
    assert [night(A, rank=[1]), night(A, rank=[0]), night(A, rank=[1])] == [1, 1, 1]
    assert [night(A, B, rank=[1]), night(A, rank=[1]), night(A, B, rank=[1])] == [2, 2, 2]
    assert [night(A, rank=[rank]) for rank in range(2, 8)] == [3, 4, 4, 4, 4, 4]


def test_what_people_wrote_stays(rig):
    rig.play(verdict(finding(message="Monday's words.")))
    issue = rig.issues[0]
    issue.title, issue.labels = "Ours", [*issue.labels, "p0"]
    inside = issue.body.replace("- **Cause:**", "Probably the new allocator.\n- **Cause:**")
    issue.body = f"Above.\n\n{inside}\n\nBelow.".replace("\n", "\r\n")
    for tonight in (verdict(finding()), verdict(finding()), verdict()):
        rig.play(tonight)
    assert (len(rig.issues), issue.title, issue.labels) == (1, "Ours", ["nightly-triage", "p0"])
    assert issue.body.startswith("Above.")
    assert issue.body.endswith("Below.")
    assert issue.body.count("Probably the new allocator.") == 1
    assert "Monday" not in issue.body


def test_what_a_person_does_while_triage_runs_stays(rig):
    rig.play(verdict(finding(A), finding(B)))

    def meanwhile(request):
        if request.path == "/issues/1" and request.method == "GET":
            rig.issues[0].body += "\nJust typed."
            rig.issues[1].close("not_planned")

    rig.github.intercept = meanwhile
    assert rig.play(verdict()).closed == [1]
    assert "Just typed." in rig.issues[0].body
    assert (rig.issues[1].state_reason, rig.issues[1].comments) == ("not_planned", [])


def test_no_other_suite_scope_or_narrowed_run_touches_an_issue(rig):
    rig.play(verdict(finding()))
    before = rig.issues[0].body
    rig.play(verdict(suite="jax"), verdict(scope="smoke"), verdict(filtered=True))
    assert (rig.states, rig.issues[0].body) == (["open"], before)


def test_an_issue_closes_on_a_night_that_is_red_for_another_reason(rig):
    rig.play(verdict(finding(A)))
    result = rig.play(verdict(finding(B)))
    assert (result.closed, result.opened, result.tags) == ([1], [2], [])


def test_every_test_of_a_fault_must_pass_also_one_that_was_skipped_in_between(rig):
    a, b = (finding(test, fingerprint="1:x") for test in (A, B))
    rig.play(verdict(a, b))
    rig.play(verdict(a, outcomes={B: "skipped"}))
    rig.play(verdict(outcomes={B: "skipped"}))
    assert rig.states == ["open"]
    assert rig.play(verdict()).closed == [1]


def test_thousands_of_tests_with_one_cause_are_one_issue_that_needs_them_all(rig):
    tests = [f"{MODULE}::test_{n}" for n in range(2000)]
    rig.play(verdict(*(finding(test, "device_fault", fingerprint="1:x") for test in tests), tests=()))
    assert "and 1999 more" in rig.issues[0].title
    for skipped in tests[:4]:
        rig.play(verdict(tests=tests, outcomes={skipped: "skipped"}))
    assert rig.states == ["open"]
    assert rig.play(verdict(tests=tests)).closed == [1]


@pytest.mark.parametrize("broken", [MODULE, "tests", "tests/conftest.py"])
def test_a_collection_error_is_gone_once_the_tests_below_it_ran(rig, broken):
    elsewhere = ["tests_more/test_pg.py::test_z"]
    rig.play(verdict(finding(broken, "import_error"), tests=elsewhere))
    assert rig.play(verdict(tests=elsewhere, outcomes={A: "skipped"})).closed == []
    assert rig.play(verdict(finding(A))).closed == [1]


def test_a_command_that_failed_before_it_reported_tests_is_mended_once_it_reports_them(rig):
    rig.play(
        verdict(
            finding("make test", "unknown", whole_command=True), tests=(), outcomes={"make test": "failed"}
        )
    )
    assert rig.play(verdict(outcomes={A: "skipped"}, tests=(), min_tests=0)).closed == []
    assert rig.play(verdict()).closed == [1]


def test_a_googletest_that_is_filtered_out_does_not_count_as_mended(rig):
    rig.play(verdict(finding("Ring.Sum"), tests=["Ring.Max"], outcomes={"Ring.Sum": "failed"}))
    assert rig.play(verdict(tests=["Ring.Max"])).closed == []


def test_a_test_that_comes_and_goes_keeps_one_open_issue(rig):
    rig.configure("triage: {intermittent-passes: 3}")
    states = []
    for mark in "F.F..F.F...":
        rig.play(verdict(finding()) if mark == "F" else verdict())
        states += rig.states
    assert states == ["open", "closed", *["open"] * 8, "closed"]
    assert len(rig.issues[0].comments) == 3


def test_a_fault_that_returns_months_later_reopens_its_issue_as_a_new_regression(rig):
    rig.configure("bisect: {auto: true}")
    rig.play(verdict(finding()))
    green = rig.play(verdict()).night.sha
    rig.days += 90
    result = rig.play(verdict(finding()))
    assert (result.opened, len(result.bisect)) == ([1], 1)
    assert f"/compare/{green}..." in rig.issues[0].body
    assert rig.play(verdict()).closed == [1]


@pytest.mark.parametrize("reason", ["not_planned", "duplicate"])
def test_an_issue_that_a_person_dismissed_stays_closed(rig, reason):
    rig.play(verdict(finding()))
    rig.issues[0].close(reason)
    result = rig.play(verdict(finding()))
    assert "Issue 1 stays closed, since a person dismissed it" in result.log
    assert (result.issues, rig.github.writes) == ([], [])


def test_an_issue_closed_as_fixed_reopens_on_the_next_failure_but_not_on_the_same_one(rig):
    night = rig.play(verdict(finding())).night
    rig.issues[0].close()
    assert rig.triage(night).opened == []
    assert rig.play(verdict(finding())).opened == [1]


def test_a_fix_that_is_merged_while_the_tests_run_is_not_blamed_for_that_night(rig):
    rig.play(verdict(finding()))
    night = rig.prepare(verdict(finding()))
    rig.issues[0].close(at="2025-01-03T03:00:00Z")
    assert "began before it was closed" in rig.triage(night).log
    assert rig.github.writes == []
    assert rig.play(verdict(finding())).opened == [1]


def test_a_fault_that_a_person_fixed_and_that_returns_is_not_blamed_on_the_old_commits(rig):
    rig.configure("bisect: {auto: true}")
    first_green = rig.play(verdict()).night.sha
    rig.play(verdict(finding()))
    rig.issues[0].close()
    green = rig.play(verdict()).night.sha
    assert (rig.states, rig.issues[0].comments) == (["closed"], [])
    rig.days += 90
    assert len(rig.play(verdict(finding())).bisect) == 1
    assert (f"/compare/{green}" in rig.issues[0].body, first_green in rig.issues[0].body) == (True, False)


def test_the_issue_of_a_deleted_test_stays_open_and_says_so_once(rig):
    rig.play(verdict(finding()))
    for _ in range(2):
        rig.play(verdict(tests=[B]))
    (issue,) = rig.issues
    assert [request.path for request in rig.github.writes if "issues" in request.path] == []
    assert (issue.state, len(issue.comments)) == ("open", 1)
    assert "Deleted, renamed or moved: close this issue by hand." in issue.comments[0]
    assert "was not in the suite" in issue.body
    rig.play(verdict(finding()))
    assert "was not in the suite" not in issue.body


def test_a_title_says_which_error_it_is(rig):
    rig.play(verdict(finding(MODULE, "import_error", message="No module named 'ring'\nMore.")))
    assert rig.issues[0].title == f"[c10d] Import error in {MODULE}: No module named 'ring'"


def test_an_issue_that_a_person_reopened_is_not_closed_again(rig):
    rig.play(verdict(finding()))
    rig.play(verdict())
    rig.issues[0].state = "open"
    assert rig.play(verdict()).closed == []


def test_flaky_and_excused_findings_file_nothing(rig):
    assert rig.play(verdict(finding(A, flaky=True), finding(B, excused=True))).class_ == "pass"
    assert rig.issues == []


def test_faults_past_the_cap_share_an_issue_until_each_has_its_own_or_is_gone(rig):
    rig.configure("triage: {max-new-issues: 2}")
    tests = [f"{MODULE}::test_{n}" for n in range(5)]
    faults = [finding(test) for test in tests]
    assert rig.play(verdict(*faults)).opened == [1, 2, 3]
    overflow = rig.issues[2]
    assert [test in overflow.body for test in tests] == [False, False, True, True, True]

    assert rig.play(verdict(*faults)).opened == [4, 5]
    assert [test in overflow.body for test in tests] == [False, False, False, False, True]
    assert rig.play(verdict(*faults[:4], outcomes={tests[4]: "skipped"})).closed == []
    assert rig.play(verdict(*faults[:4], outcomes={tests[4]: "passed"})).closed == [3]


def test_budget_death_and_infra_have_their_own_issues_beside_the_tests_whatever_the_cap(rig):
    rig.configure("triage: {max-new-issues: 1}")
    shards = [Shard(index=index, count=3) for index in (1, 2, 3)]
    rig.play(
        verdict(finding(A), finding(B, "budget"), shard=shards[0]),
        verdict(finding(None, "disk_full", message="The disk is full."), shard=shards[1]),
        verdict(class_="unclassified", tests=(), shard=shards[2]),
    )
    assert [issue.title.removeprefix("[c10d] ") for issue in rig.issues] == [
        "The night could not be classified",
        "Budget spent in phase tests",
        "Disk full: The disk is full.",
        f"Assertion in {A}",
    ]
    assert "Shard 3/3 died" in rig.issues[0].body
    assert rig.play(verdict()).closed == [1, 2, 3, 4]


def test_a_spent_budget_blames_no_test_and_closes_when_its_phase_finishes(rig):
    for in_flight in (A, B):
        rig.play(verdict(finding(in_flight, "budget", fingerprint="1:budget"), outcomes={C: "not_run"}))
    assert (rig.states, rig.issues[0].comments) == (["open"], [])
    assert rig.play(verdict(tests=(), outcomes={("other", A): "passed"})).closed == []
    assert rig.play(verdict(finding(MODULE, "import_error"), tests=[C])).closed == []
    assert 1 in rig.play(verdict(finding(B))).closed


def test_an_install_issue_closes_once_tests_run_again(rig):
    for cause in ("stale_nightly", "setup"):
        assert rig.play(verdict(finding(None, cause, phase=None), tests=())).closed == []
    assert rig.play(verdict(finding(A, "budget"), outcomes={B: "not_run"})).closed == [1, 2]


def test_too_few_tests_stays_open_while_another_fault_hides_the_shortfall(rig):
    rig.play(verdict(finding(None, "too_few_tests", phase=None), tests=[A], min_tests=3))
    assert rig.play(verdict(finding(MODULE, "import_error"), tests=[C], min_tests=3)).closed == []
    assert rig.play(verdict(min_tests=3)).closed == [1, 2]


def test_a_dry_run_prints_the_plan_and_changes_nothing(rig):
    rig.play(verdict(finding(A)))
    before = sorted(rig.history.rglob("*"))
    result = rig.triage(rig.prepare(verdict(finding(B)), verdict(suite="jax")), "--dry-run")
    assert f"A new issue would be opened: [c10d] Assertion in {B}" in result.log
    assert "Issue 1 would be closed" in result.log
    assert "Tag nightly-jax-last-green would move" in result.log
    assert (result.code, rig.github.writes, sorted(rig.history.rglob("*"))) == (0, [], before)
