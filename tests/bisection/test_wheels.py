import json

from tests.bisection.rig import BROKEN, CHECK, OTHERWISE_BROKEN, SOUND, blamed, version
from tests.support.wheels import day


def test_the_night_is_found_among_the_days_that_the_index_has_from_one_cache(rig):
    rig.publish(dict.fromkeys([20, 17, 16, 13, 12], SOUND) | dict.fromkeys([9, 5, 2], BROKEN))
    outputs, summary = rig.folder / "outputs", rig.folder / "summary"
    answer = rig.bisect("--good", day(18), GITHUB_OUTPUT=outputs, GITHUB_STEP_SUMMARY=summary)

    assert blamed(answer) == [("lib", version(12), version(9))]
    assert answer.runs == rig.runs <= 3 + 4
    assert dict(line.split("=", 1) for line in outputs.read_text().splitlines()) == {
        "status": "found",
        "side": "wheels",
        "last-good": str(day(12)),
        "first-bad": str(day(9)),
        "packages": json.dumps([{"name": "lib", "good": version(12), "bad": version(9)}]),
    }
    assert answer.message in summary.read_text()
    # The one was installed once, and the other again for its repeat.
    assert rig.nightly.count(f"lib-{version(20)}-") == rig.nightly.count(f"lib-{version(9)}-") == 1
    assert not list((rig.folder / "cache" / "bisect").iterdir())


def test_nights_that_do_not_install_or_fail_in_another_way_make_a_range(rig):
    rig.publish({4: SOUND, 2: OTHERWISE_BROKEN, 1: BROKEN})
    rig.publish({3: SOUND}, requires=["nowhere"])
    answer = rig.bisect("--good", day(30), "--bad", day(1))
    assert (answer.status, answer.last_good, answer.first_bad) == ("range", str(day(4)), str(day(1)))
    assert answer.skipped == (str(day(3)), str(day(2)))
    assert f"no night before {day(4)}" in answer.message


def test_the_package_is_singled_out_with_the_one_that_it_pins(rig):
    rig.configure(nightly=["aside", "lib", "pinned", "zother"])
    for days_ago, source in {2: SOUND, 1: BROKEN}.items():
        rig.publish({days_ago: source}, requires=[f"pinned=={version(days_ago)}"])
        for name in ("aside", "pinned", "zother"):
            rig.publish({days_ago: ""}, name)
    answer = rig.bisect("--good", day(2), "--bad", day(1))
    assert blamed(answer) == [(name, version(2), version(1)) for name in ("lib", "pinned")]


def test_a_flake_is_not_reproducible(rig):
    rig.publish(dict.fromkeys([3, 2, 1], SOUND))
    rig.write({"check.py": CHECK.format("3 + len(open(os.environ['RUNS']).readlines()) % 2")})
    answer = rig.bisect("--good", day(3), "--bad", day(1))
    assert (answer.status, answer.first_bad, answer.packages) == ("not_reproducible", None, ())
    assert "1 of 2 runs" in answer.message


def test_uncommitted_files_are_tested_and_only_the_failing_test_runs_again(rig):
    rig.publish({2: SOUND, 1: BROKEN})
    rig.commit({"test_gone.py": "raise SystemExit"})
    (rig.root / "test_gone.py").unlink()
    rig.configure_pytest()
    tests = """
import os, lib, pytest
def test_other(): open(os.environ["RUNS"], "a").write("run\\n")
@pytest.mark.parametrize("name", ["a or b"])
def test_total(name): assert lib.total() == 3
"""
    rig.write({"test_sums.py": tests})
    before = rig.files()
    answer = rig.bisect("--good", day(2))
    assert (answer.status, answer.first_bad, rig.runs) == ("found", str(day(1)), 1)
    assert rig.files() == before
