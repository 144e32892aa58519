import datetime as dt
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collective_ci.diagnose.known_failures import (
    KnownFailure,
    apply_excuses,
    read_known_failures,
    review_entries,
)
from collective_ci.errors import UsageError
from collective_ci.model.patterns import glob_regex, matcher
from collective_ci.model.verdict import Finding, TestResult
from tests.diagnose.seeded import seeded

TODAY = dt.date(2027, 1, 31)
TEST = "tests/test_pg.py::TestPg::test_trace[a-1]"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "known").write_bytes(text.encode(encoding))
        return read_known_failures(tmp_path / "known")

    return read


def excused(entry, **finding):
    fields = {"test": TEST, "cause": "assertion", "message": "assert 1 == 2", "fingerprint": "1:0"} | finding
    return apply_excuses([Finding(**fields)], [KnownFailure(**{"test": "*"} | entry)], TODAY)[0].excused


@pytest.mark.parametrize(
    ("pattern", "test", "matches"),
    [
        (TEST, TEST, True),
        ("*::test_tra?e*", TEST, True),
        ("tests/test_pg.py::TestPg::test_trace", TEST, True),
        ("tests/test_pg.py::*", TEST, True),
        ("test_trace", TEST, True),
        ("TestPg.test_trace", TEST, True),
        ("TestPg::test_trace", TEST, False),
        ("test_trace[a-1]", TEST, True),
        ("test_trace[a-2]", TEST, False),
        ("trace", TEST, False),
        ("test_tra", TEST, False),
        ("TestOther.test_trace", TEST, False),
        ("test_pg.py::TestPg::test_trace", "other/my_test_pg.py::TestPg::test_trace", False),
        ("test_trace", "t.py::test_other[x::test_trace]", False),
        ("test_pg", "tests/test_pg/test_a.py::test_b", False),
        ("tests", "tests/test_a", False),
        ("Ring.sum", "Small/Ring.sum/3", True),
        ("Ring.sum/2", "Small/Ring.sum/3", False),
        ("sum", "Ring.sum", True),
        ("*a" * 30 + "*b", "a" * 200, False),
    ],
)
def test_a_pattern_matches_whole_parts_of_an_id(pattern, test, matches):
    assert matcher([pattern])(test) is matches
    assert bool(re.fullmatch(glob_regex([pattern, "other*name*"]), test)) is matches


@seeded(200)
@given(
    *[
        st.lists(st.sampled_from(parts), max_size=6).map("".join)
        for parts in ([*"ab.*?/[]", "::"], [*"ab./[]", "::"])
    ]
)
def test_the_index_and_the_probes_regex_agree(pattern, test):
    assert matcher([pattern])(test) == bool(re.fullmatch(glob_regex([pattern]), test))


def test_no_patterns_match_nothing():
    assert not matcher([])("")
    assert not re.fullmatch(glob_regex([]), "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_yaml_form_is_read_and_survives_the_journal(read, encoding):
    lines = [
        '- test: "*::t"',
        "cause: hang",
        "reason: Café.",
        "issue: 2468",
        "expires: 2027-01-31",
        "timeout: 20s",
    ]
    (entry,) = read("\r\n  ".join(lines), encoding)
    assert (entry.patterns, entry.expires, entry.timeout, entry.excuse) == (
        ("*::t",),
        TODAY,
        20,
        "Café. (2468)",
    )
    assert KnownFailure.model_validate_json(entry.model_dump_json()) == entry


def test_rccls_json_is_read_as_it_is(read):
    data = {
        "_comment": "x",
        "tests": {"TestPg.test_trace": "dog", "b": "other"},
        "categories": {"dog": "No dog."},
    }
    entries = read(json.dumps(data, indent="\t"), "utf-8-sig")
    assert [(entry.test, entry.reason) for entry in entries] == [
        ("TestPg.test_trace", "No dog."),
        ("b", "other"),
    ]


def test_a_file_of_comments_has_no_entries(read):
    assert read("# all fixed\n") == ()


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("- test: a\n  expires: 01/02/2027", r"line 2: \[0\].expires: .*Write it like 2027-01-31"),
        ("- test: a\n  cause: timeout", "'timeout' is not known"),
        ("- test: a\n  cause: budget", "cannot be excused"),
        ("- test: a\n  message: 'f(x'", "not a regular expression"),
        ("- test: a\n  mesage: x", "Did you mean `message`"),
        ("- test: a\n  cause:\n", "has no value"),
        ("- test: *::a", "quote values"),
        ("- reason: a", "`test` is missing"),
        ('{"tests": {"a": "b",}}', "line 1: this is not valid JSON"),
        ('{"tests": ["a"]}', "not a known-failures file"),
    ],
)
def test_a_bad_entry_is_refused_with_its_fix(read, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        read(text)


def test_an_entry_excuses_only_the_test_cause_and_message_that_it_names():
    assert excused({"cause": "assertion", "message": "1 == 2"})
    assert excused({"message": "^deep"}, evidence="Traceback\ndeep down")
    assert not excused({"cause": "crash"})
    assert not excused({"cause": "assertion", "message": "3 == 4"})
    assert not excused({"test": "test_other"})


def test_a_message_in_quoted_source_code_excuses_nothing():
    evidence = '    def test():\n        expect("known glitch")\n>       assert 1 == 2\nE       assert 1 == 2'
    assert not excused({"message": "known glitch"}, evidence=evidence)


def test_hang_excuses_every_way_of_being_stuck():
    assert excused({"cause": "hang"}, cause="collective_timeout")
    assert excused({"cause": "hang"}, cause="collective_mismatch", deadlocked=True)
    assert not excused({"cause": "hang"}, cause="collective_mismatch")
    assert not excused({"cause": "collective_timeout"}, cause="hang")


@pytest.mark.parametrize(
    "finding", [{"cause": "budget"}, {"cause": "too_few_tests"}, {"cause": "world_size"}, {"test": None}]
)
def test_faults_of_the_run_are_never_excused(finding):
    assert not excused({}, **finding)


def test_an_entry_excuses_through_its_last_day():
    assert excused({"expires": "2027-01-31"})
    assert not excused({"expires": "2027-01-30"})


def test_entries_that_have_outlived_their_use_are_listed():
    results = {
        "fixed": "passed",
        "mixed[0]": "passed",
        "mixed[1]": "known",
        "idle": "skipped",
        "old": "failed",
    }
    tests = [TestResult(id=f"t.py::{name}", phase="p", outcome=outcome) for name, outcome in results.items()]
    entries = [KnownFailure(test=name) for name in ("fixed", "mixed", "idle", "gone")]
    entries.append(KnownFailure(test="old", expires="2020-01-01"))

    def review(whole_suite):
        warnings = review_entries(entries, tests, TODAY, whole_suite=whole_suite)
        return [re.search(r"`(\w+)` (\w+ \w+)", warning).groups() for warning in warnings]

    assert review(True) == [("fixed", "now passes"), ("gone", "matches no"), ("old", "expired on")]
    assert review(False) == [("fixed", "now passes"), ("old", "expired on")]
