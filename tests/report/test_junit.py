import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped

from collective_ci.model.verdict import Verdict
from collective_ci.report.junit import junit_xml
from tests.report.samples import ASSERTION, HANG, HOSTILE, changed, hostile_verdict, result, verdict


def read_back(night):
    return JUnitXml.fromstring("".join(junit_xml(night)).encode())


def cases(night):
    return {case.name: case for suite in read_back(night) for case in suite}


def test_each_outcome_has_its_junit_form():
    found = cases(
        verdict(
            ASSERTION,
            changed(HANG, test="t.py::known", excused=True, excuse="NET-1"),
            changed(HANG, test="t.py::flaky", flaky=True),
            tests=[result(f"t.py::{outcome}", outcome) for outcome in ("passed", "skipped", "not_run")],
        )
    )
    assert {name: [type(entry) for entry in case.result] for name, case in found.items()} == {
        "passed": [],
        "flaky": [],
        "skipped": [Skipped],
        "not_run": [Skipped],
        "known": [Skipped],
        "test_sum[a::b]": [Failure],
    }
    failed = found["test_sum[a::b]"]
    assert (failed.classname, failed.time, failed.result[0].type) == (
        "tests.test_ops.TestSum",
        60,
        "assertion",
    )
    assert "assert total == 4" in failed.result[0].text
    assert b"<flakyFailure" in found["flaky"].tostring()


@pytest.mark.parametrize(
    "night",
    [
        Verdict(suite="s", class_="unclassified"),
        verdict(cancelled=True),
        verdict(class_="test"),
        verdict(changed(HANG, test=None, cause="budget")),
        verdict(changed(HANG, test=None, phase=None, cause="install"), tests=[], phases=()),
        changed(verdict(HANG), tests=(result(HANG.test, "not_run"),)),
    ],
    ids=["unclassified", "cancelled", "no finding", "budget", "install", "a finding on a test not run"],
)
def test_a_night_that_did_not_pass_is_never_green(night):
    assert read_back(night).errors == 1
    assert [type(entry) for case in cases(night).values() for entry in case.result].count(Error) == 1


def test_the_totals_agree_with_the_cases():
    xml = read_back(verdict(HANG, changed(HANG, test=None), tests=[result("a", "skipped", "other")]))
    written = (xml.tests, xml.failures, xml.errors, xml.skipped)
    xml.update_statistics()
    assert written == (xml.tests, xml.failures, xml.errors, xml.skipped) == (3, 1, 1, 1)


def test_a_pass_with_excuses_is_green():
    xml = read_back(verdict(changed(HANG, excused=True), changed(ASSERTION, flaky=True)))
    assert (xml.tests, xml.failures, xml.errors) == (3, 0, 0)


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.text(min_size=1))
@example(HOSTILE)
@example("".join(map(chr, [*range(256), 0xFFFE, 0xFFFF])))
def test_any_text_gives_valid_xml(text):
    assert read_back(hostile_verdict(text)).failures == 2


def test_bytes_that_were_not_utf8_give_valid_xml():
    night = changed(verdict(), tests=(changed(result("t"), id=b"t\xff".decode(errors="surrogateescape")),))
    assert list(cases(night)) == ["t\ufffd"]
