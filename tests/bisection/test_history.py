from tests.bisection.rig import BROKEN, CHECK, SOUND, blamed, version
from tests.support.wheels import day


def green_night(rig):
    rig.publish({4: SOUND})
    sha = rig.commit()
    assert rig.night() == 0
    return sha


def bisect_a_red_night(rig):
    assert rig.night() == 1
    rig.counter.unlink()
    return rig.bisect("--history", rig.history)


def test_their_wheel_is_told_from_our_commit_and_the_answer_reaches_the_issue(rig):
    green_night(rig)
    rig.commit()
    rig.publish({3: SOUND, 2: BROKEN, 1: BROKEN})
    assert rig.night() == 1
    before = rig.files()
    answer = rig.bisect("--history", rig.history, "--results", rig.out)

    assert (answer.side, answer.last_good, answer.first_bad) == ("wheels", str(day(3)), str(day(2)))
    assert rig.files() == before
    assert list(rig.out.rglob("verdict.json")) == [rig.out / "sums" / "verdict.json"]
    assert rig.triage().returncode == 0
    (issue,) = (rig.folder / "issues").rglob("*.md")
    assert f"**First bad:** `{day(2)}`" in issue.read_text()


def test_our_commit_is_told_from_their_wheel(rig):
    green_night(rig)
    good, bad = rig.commit(), rig.commit({"check.py": CHECK.format(5)})
    rig.commit()
    rig.publish({1: SOUND})
    answer = bisect_a_red_night(rig)
    assert (answer.status, answer.side, answer.last_good, answer.first_bad) == ("found", "commits", good, bad)
    assert answer.packages == ()


def test_a_fault_that_needs_both_names_both(rig):
    good = green_night(rig)
    bad = rig.commit({"check.py": CHECK.format("getattr(lib, 'NEW', 3)")})
    rig.publish({1: f"{SOUND}\nNEW = 4"})
    answer = bisect_a_red_night(rig)
    assert (answer.side, blamed(answer)) == ("both", [("lib", version(4), version(1))])
    assert (answer.commits.last_good, answer.commits.first_bad) == (good, bad)


def test_a_release_is_blamed_and_not_the_nightly_that_came_with_it(rig):
    rig.configure(packages=["helper"])
    rig.write({"check.py": CHECK.format("__import__('helper').TOTAL")})
    rig.releases.publish("helper", "1", {"helper.py": "TOTAL = 3"})
    green_night(rig)
    rig.releases.publish("helper", "2", {"helper.py": "TOTAL = 4"})
    rig.publish({2: SOUND, 1: SOUND})
    answer = bisect_a_red_night(rig)
    assert blamed(answer) == [("helper", "1", "2")]
    assert answer.message.startswith("No nightly broke it")
