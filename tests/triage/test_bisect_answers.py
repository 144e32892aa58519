from collective_ci.model.bisection import Bisection, PackageChange
from tests.triage.rig import A, B, finding, verdict

ANSWER = Bisection(
    suite="c10d",
    fingerprint=finding(B).fingerprint,
    status="found",
    side="wheels",
    last_good="2025-01-01",
    first_bad="2025-01-02",
    packages=[PackageChange(name="torch", good="1.0", bad="2.0")],
    message="The torch of 2025-01-02 broke it.",
)


def deliver(rig, *answers):
    night = rig.prepare()
    for number, answer in enumerate(answers):
        answer.write(night.folder / f"artifact-{number}" / "deep" / "bisect.json")
    return rig.triage(night)


def test_an_answer_alone_is_added_to_its_issue_once_and_stays_until_the_fault_returns(rig):
    rig.configure("triage: {silent-nights: 1}\nsuites: {c10d: {phases: [{run: pytest}]}}")
    rig.play(verdict(finding(A), finding(B)), verdict(finding(B), suite="jax"))
    results = [deliver(rig, ANSWER), deliver(rig, ANSWER)]
    assert [(result.code, result.class_) for result in results] == [(0, "")] * 2
    assert rig.github.writes == []
    assert [len(issue.comments) for issue in rig.issues] == [0, 1, 0]
    for tonight in (verdict(finding(B)), verdict()):
        rig.play(tonight)
        assert "| torch | `1.0` | `2.0` |" in rig.issues[1].body
    rig.play(verdict(finding(B)))
    assert "torch" not in rig.issues[1].body
    assert ANSWER.message in rig.issues[1].comments[0]


def test_a_search_that_gave_up_is_noted_quietly_and_replaces_no_answer(rig):
    rig.play(verdict(finding(B)))
    gave_up = ANSWER.model_copy(update={"status": "out_of_time", "message": "Time ran out."})
    deliver(rig, gave_up)
    assert "Time ran out." in rig.issues[0].body
    assert rig.issues[0].comments == []
    deliver(rig, gave_up, ANSWER)
    deliver(rig, gave_up)
    assert "Time ran out." not in rig.issues[0].body


def test_an_answer_goes_to_its_own_scope(rig):
    rig.play(verdict(finding(B)), verdict(finding(B), scope="smoke"))
    deliver(rig, ANSWER.model_copy(update={"scope": "smoke"}))
    assert [issue.title[:13] for issue in rig.issues if "broke it" in issue.body] == ["[c10d, smoke]"]


def test_an_answer_without_an_issue_and_an_unreadable_one_are_reported(rig):
    night = rig.prepare()
    ANSWER.write(night.folder / "one" / "bisect.json")
    (night.folder / "bisect.json").write_text("[")
    result = rig.triage(night)
    assert "No issue of c10d fits" in result.log
    assert "bisect.json cannot be used" in result.log
    assert rig.github.writes == []


def test_only_new_regressions_of_tests_are_offered_for_bisection(rig):
    rig.play(verdict())
    assert rig.play(verdict(finding(A))).bisect == []
    rig.configure("bisect: {auto: true}")
    never_green = verdict(finding(B), suite="jax")
    tonight = verdict(finding(A), finding(B), finding(None, "disk_full"))
    wanted = {"suite": "c10d", "scope": None, "fingerprint": finding(B).fingerprint}
    first = rig.play(tonight, never_green)
    assert first.bisect == rig.triage(first.night).bisect == [wanted]
    assert rig.play(tonight, never_green).bisect == []
