import re

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from collective_ci.model.ranks import format_ranks, name_ranks
from collective_ci.report import text
from tests.report.markup import from_markdown
from tests.report.samples import HOSTILE

PIECES = [*"`*_~[]()<>!|\\&#@-+=:.$ \n\r\x00\x1ba1", "```", "<!--", "-->", "GH-", "http://", "www.", "&#64;"]
nasty = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
quick = settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)


@quick
@given(nasty)
@example(HOSTILE)
@example("1. see https://example.test/org/repo/issues/1, or org/repo#1")
def test_prose_shows_what_was_written_and_does_nothing_else(value):
    page = from_markdown(text.inline(value))
    assert set(page.names) <= {"p", "code"}
    assert page.text.strip() == text.one_line(value).strip()
    assert not page.references
    assert "<!--" not in text.inline(value)


@quick
@given(nasty)
@example(HOSTILE)
def test_a_code_span_holds_all_of_its_text(value):
    page = from_markdown(f"a {text.code(value)} z")
    assert page.prose.split() == ["a", "z"]
    assert page.text.strip()[1:-1].strip() == text.one_line(value).strip()
    assert "<!--" not in text.code(value)


@quick
@given(nasty)
@example(HOSTILE)
@example("<!\x00-- marker -->")
def test_a_fence_is_closed_by_its_own_end_only(value):
    page = from_markdown(f"{text.fence(value)}\nafter")
    assert page.names == ["pre", "code", "p"]
    assert page.prose.strip() == "after"
    assert "<!--" not in text.fence(value)


@quick
@given(nasty, st.sampled_from([str, text.code]))
@example(HOSTILE, text.code)
def test_a_cell_stays_in_its_column(value, kind):
    page = from_markdown(f"|a|b|\n|-|-|\n| {text.cell(kind(value))} | last |")
    assert page.text.split()[-1] == "last"
    assert not page.references


def test_no_run_of_backticks_is_longer_than_github_counts():
    for marked in (text.code("`" * 300), text.fence("`" * 300)):
        assert max(map(len, re.findall("`+", marked))) < 80


def test_ordinary_words_are_left_readable():
    assert text.inline("all_reduce took 60 s (rank 2).") == "all_reduce took 60 s (rank 2)."


def test_colour_codes_controls_and_broken_characters_are_removed():
    assert text.clean("\x1b[1;31mré\x1b[0m\x07d\r\n\u202e\udc80\tx") == "réd\n\ufffd\tx"


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "https://me:pw@example.test/", "//example.test", None]
)
def test_only_a_plain_web_address_becomes_a_link(url):
    assert text.link("run", url) == "run"


def test_an_address_cannot_leave_its_link():
    page = from_markdown(text.link("run", "https://example.test/a) @me <b>"))
    assert (page.names, page.text.strip()) == (["p", "a"], "run")


@pytest.mark.parametrize("limit", [0, 1, 19, 20, 50])
def test_shortened_text_fits_its_limit(limit):
    assert len(text.truncate("x" * 100, limit)) == len(text.excerpt("x" * 100, limit)) == limit


def test_an_excerpt_keeps_both_ends():
    short = text.excerpt(f"first{'x' * 1000}last", 60)
    assert (short[:5], short[-4:]) == ("first", "last")


@pytest.fixture
def own_template(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "bundled", lambda _: tmp_path)
    text._environment.cache_clear()
    yield tmp_path / "own.md.j2"
    text._environment.cache_clear()


def test_a_template_that_forgets_a_filter_is_still_safe(own_template):
    own_template.write_text("{{ value }}")
    page = from_markdown(text.render(own_template.name, value=HOSTILE))
    assert not page.references
    assert set(page.names) <= {"p", "code"}


def test_a_long_body_shrinks_and_keeps_its_end(own_template):
    own_template.write_text("{{ log | excerpt(room(9000)) | fence }}\nend")
    body = text.render_within(own_template.name, 1000, log="é" * 9000)
    assert len(body.encode()) <= 1000
    assert body.endswith("```\nend")


def test_a_body_that_cannot_shrink_is_not_cut_inside_a_fence(own_template):
    own_template.write_text("start\n{{ log | fence }}\n")
    assert text.render_within(own_template.name, 100, log="@me\n" * 100) == "start\n…\n"


def test_ranks_are_written_as_runs():
    assert format_ranks((3, 0, 1, 1)) == "0-1, 3"
    assert [name_ranks(ranks) for ranks in ((), (2,), range(8))] == ["", "rank 2", "ranks 0-7"]
