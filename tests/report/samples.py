"""Verdicts and history for the tests and the benchmark of the reports."""

import datetime as dt

from collective_ci.model.history import Night, SuiteHistory
from collective_ci.model.install import InstallRecord, Package
from collective_ci.model.verdict import (
    CollectiveFit,
    Counts,
    Finding,
    PhaseResult,
    RankGroup,
    TestResult,
    TimeSpent,
    Verdict,
    classify,
)

TONIGHT = dt.datetime(2026, 10, 20, 3, tzinfo=dt.timezone.utc)
HOSTILE = (
    "@octocat #12 GH-3 `` ``` <!-- marker --> </script><img src=x onerror=alert(1)> "
    "[a](https://example.test) "
    "a|b \\| \x1b[31mred\x00\r\n::error::forged\n```\n# heading ##[error]x ]]> &amp; <!channel> <at>me</at>"
)

HANG = Finding(
    test="tests/test_pg.py::test_shrink",
    phase="parallel",
    cause="hang",
    culprit_ranks=(2,),
    message="Hung for 60 s. Rank 2 never entered all_reduce #14.",
    fingerprint="1:hang",
    file="tests/test_pg.py",
    line=88,
    ranks=(
        RankGroup(
            ranks=(0, 1, 3), doing="all_reduce #14, float32[1024]", place="test_pg.py:88", stack="wait"
        ),
        RankGroup(ranks=(2,), doing="queue.get", place="loader.py:31", stack="get (queue.py:171)"),
    ),
    reproduce="collective-ci run c10d --only test_shrink",
)
ASSERTION = Finding(
    test="tests/test_ops.py::TestSum::test_sum[a::b]",
    phase="parallel",
    cause="assertion",
    culprit_ranks=(1,),
    message="AssertionError: assert 3 == 4",
    fingerprint="1:sum",
    file="tests/test_ops.py",
    line=12,
    evidence="    def test_sum():\n>       assert total == 4\nE       assert 3 == 4",
)


def changed(record, **fields):
    return record.model_copy(update=fields)


def result(name, outcome="passed", phase="parallel", **fields):
    return TestResult(id=name, phase=phase, outcome=outcome, **fields)


def torch(day, commit):
    return Package(
        name="torch",
        version=f"2.15.0.dev202610{day}",
        kind="nightly",
        origin="https://example.test/whl/",
        built=dt.date(2026, 10, day),
        commit=commit * 40,
        repository="https://example.test/pytorch/pytorch.git",
    )


def fit(latency=50e-6, bandwidth=2e9, ranks=4):
    return CollectiveFit(collective="all_reduce", ranks=ranks, latency=latency, bandwidth=bandwidth)


def verdict(*findings, tests=None, **fields):
    """A verdict that agrees with its findings, unless `fields` say otherwise."""
    results = [*([result("tests/test_ok.py::test_ok", seconds=1, start=0)] if tests is None else tests)]
    for finding in findings:
        if finding.test:
            outcome = "known" if finding.excused else "flaky" if finding.flaky else "failed"
            results.append(result(finding.test, outcome, finding.phase, seconds=60, start=len(results)))
    class_ = classify(findings, cancelled=fields.get("cancelled", False))
    spent = TimeSpent(startup=10, hangs=60, tests=20)
    usual = {
        "suite": "c10d",
        "class_": class_,
        "complete": True,
        "sha": "c" * 40,
        "started": TONIGHT,
        "seconds": 90,
        "counts": Counts.of(results),
        "phases": (PhaseResult(name="parallel", class_=class_, seconds=90, budget=600, spent=spent),),
        "findings": findings,
        "install": InstallRecord(ok=True, python_version="3.12.4", packages=(torch(20, "b"),)),
        "tests": results,
    }
    return Verdict(**(usual | fields))


def hostile_verdict(text=HOSTILE):
    """`text` in every field that takes free text."""
    finding = changed(
        HANG,
        **dict.fromkeys(("test", "phase", "message", "evidence", "advice", "reproduce", "file"), text),
        ranks=(RankGroup(ranks=(2,), doing=text, place=text, stack=text),),
    )
    package = Package(name=text, version=text, kind="git", origin=text, commit=text, repository=text)
    return verdict(
        finding,
        changed(finding, test=f"2{text}"),
        changed(finding, test=f"3{text}", flaky=True),
        changed(finding, test=f"4{text}", excused=True, excuse=text),
        tests=[result(f"{i}{text}", kind, text, note=text) for i, kind in enumerate(("passed", "skipped"))],
        **dict.fromkeys(("suite", "scope", "sha"), text),
        warnings=(text,),
        phases=(PhaseResult(name=text, class_="timeout"),),
        install=InstallRecord(ok=True, python_version=text, packages=(package,), notes=(text,)),
    )


def many_tests(count):
    names = (f"tests/test_part_{i // 100}.py::TestCollectives::test_case[{i}]" for i in range(count))
    return [result(name, seconds=0.008, start=i * 0.009) for i, name in enumerate(names)]


def record(root, past, days_ago, *, green=False, **fields):
    """Put a verdict into history, as the night that began `days_ago` before tonight."""
    history = SuiteHistory(root, past.suite, past.scope)
    tests = {}
    for test in past.tests:
        tests.setdefault(test.phase, {})[test.id] = (test.outcome, test.seconds)
    usual = {
        "started": TONIGHT - dt.timedelta(days=days_ago),
        "sha": "a" * 40,
        "class_": past.class_,
        "packages": (torch(18, "a"),),
        "fingerprints": [finding.fingerprint for finding in past.findings if finding.counts],
        "tests": tests,
    }
    night = Night(**(usual | fields))
    night.write(history.nights_folder / f"{night.started:%Y%m%dT%H%M%SZ}.json")
    if green:
        night.write(history.last_green_file)
    return history
