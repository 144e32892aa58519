from tests.bisection.rig import BROKEN, SOUND, blamed, version
from tests.support.wheels import day


def publish(rig, days_ago, source):
    rig.publish({days_ago: source}, requires=[f"pinned=={version(days_ago)}"])
    for name in ("pinned", "unrelated"):
        rig.publish({days_ago: ""}, name)


def test_their_wheel_is_told_from_our_commit_and_from_other_wheels_and_the_issue_says_so(rig):
    rig.configure(nightly=["lib", "pinned", "unrelated"])
    publish(rig, 2, SOUND)
    rig.commit()
    assert rig.night() == 0
    publish(rig, 1, BROKEN)
    rig.commit()
    assert rig.night() == 1
    before = rig.files()
    answer = rig.bisect("--history", rig.history, "--results", rig.out)

    assert (answer.side, answer.last_good, answer.first_bad) == ("wheels", str(day(2)), str(day(1)))
    assert blamed(answer) == [(name, version(2), version(1)) for name in ("lib", "pinned")]
    assert rig.files() == before
    assert list(rig.out.rglob("verdict.json")) == [rig.out / "sums" / "verdict.json"]
    assert rig.triage().returncode == 0
    (issue,) = (rig.folder / "issues").rglob("*.md")
    assert f"**First bad:** `{day(1)}`" in issue.read_text()
