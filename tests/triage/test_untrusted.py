"""A verdict's words stay words."""

import html
import re

import pytest
from markdown_it import MarkdownIt

from collective_ci.model.bisection import Bisection, PackageChange
from collective_ci.model.install import InstallRecord, Package
from collective_ci.model.verdict import RankGroup
from tests.triage.rig import A, B, finding, installed, verdict

TRICKS = (
    "@octocat #12 <img src=x> [click](https://evil.test) | ` ```\n```\n# Heading\n"
    "::error::forged\n##[error]x\n<!-- collective-ci:end fault --> --> "
    '<!-- collective-ci:issue {"format":1} --> <!-- collective-ci:comments -->'
)
SECRET = "s3cr3t_*value*_0123"


def everywhere(text):
    """Two faults that have the text in every field that reaches an issue."""
    fields = dict.fromkeys(("phase", "message", "file", "evidence", "advice", "reproduce"), text)
    ranks = [RankGroup(ranks=(n,), doing=text, place=text, stack=text) for n in range(20)]
    findings = [
        finding(f"t.py::{n}{text}", **fields, ranks=ranks, fingerprint=f"{n // 2}{text}") for n in range(4)
    ]
    packages = [Package(name=f"{n}{text}", version=text, repository=text) for n in range(40)]
    return verdict(*findings, warnings=[text], install=InstallRecord(ok=True, packages=packages))


def play_all_kinds(rig, text):
    rig.configure("triage: {max-new-issues: 1}")
    rig.play(verdict(install=installed()))
    night = rig.prepare(everywhere(text))
    packages = [PackageChange(name=text, good=text, bad=text)] * 30
    fields = dict.fromkeys(("message", "last_good", "first_bad"), text)
    Bisection(
        suite="c10d", fingerprint=f"0{text}", status="found", skipped=[text], packages=packages, **fields
    ).write(night.folder / "bisect.json")
    result = rig.triage(night)
    assert (result.code, result.opened, len(rig.issues[0].comments)) == (0, [1, 2], 1)
    return result, [result.summary, *(text for issue in rig.issues for text in (issue.body, *issue.comments))]


def test_no_mention_markup_marker_or_command_gets_through(rig):
    result, pages = play_all_kinds(rig, TRICKS)
    for page in pages:
        rendered = MarkdownIt("commonmark").enable("table").render(page)
        prose = re.sub(r"<code.*?</code>|<!-- collective-ci:.*?-->", "", rendered, flags=re.DOTALL)
        assert not re.search(r"<img|<h1|evil\.test", prose)
        assert not re.search(r"@\w|#\d", html.unescape(prose))
    assert not re.search(r"^\s*::|##\[", result.log, re.MULTILINE)
    assert rig.issues[0].body.count("<!-- collective-ci:issue") == 1
    assert rig.issues[0].body.count("<!-- collective-ci:end fault") == 1
    assert all("@octocat" not in issue.title for issue in rig.issues)
    rig.triage(result.night)
    assert rig.github.writes == []


def test_secrets_reach_no_issue_log_or_history(rig, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    result, pages = play_all_kinds(rig, f"{SECRET} https://user:hunter2@index.test/")
    history = [path.read_text() for path in rig.history.rglob("*.json")]
    for text in (result.log, *pages, *history, *(issue.title for issue in rig.issues)):
        assert not re.search("s3cr3t|hunter2", text)


@pytest.mark.parametrize("unit", ["<&", "`", "🙂\n"])
def test_every_body_fits_and_leaves_people_room(rig, unit):
    _, pages = play_all_kinds(rig, f"x{unit * 4000}")
    assert max(map(len, pages)) < 50_000


def test_triage_gives_way_when_people_fill_the_body(rig):
    rig.play(verdict(finding()))
    notes = "n" * (65_400 - len(rig.issues[0].body))
    rig.issues[0].body += notes
    rig.play(verdict(finding(evidence="line\n" * 1000)))
    assert notes in rig.issues[0].body
    assert rig.play(verdict()).closed == [1]


def test_a_fingerprint_cannot_pass_for_one_of_triages_own(rig):
    rig.play(verdict(class_="unclassified"))
    result = rig.play(verdict(finding(fingerprint="triage:unclassified")))
    assert (result.closed, result.opened) == ([1], [2])


def test_an_unreadable_marker_is_reported_and_its_issue_left_alone(rig):
    rig.play(verdict(finding(A)))
    rig.issues[0].body = rig.issues[0].body.replace('"format":1', '"format":2')
    result = rig.play(verdict(finding(B)))
    assert "marker of issue 1 cannot be read" in result.log
    assert rig.states == ["open", "open"]
