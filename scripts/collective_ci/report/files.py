"""Write a verdict's reports."""

from functools import cache
from pathlib import Path

from collective_ci.model.files import write_atomically
from collective_ci.model.history import SuiteHistory
from collective_ci.model.verdict import Verdict
from collective_ci.report.finding import describe
from collective_ci.report.junit import junit_xml
from collective_ci.report.overview import Overview, overview
from collective_ci.report.page import report_html
from collective_ci.report.past import read_past
from collective_ci.report.text import render_within, template

SUMMARY_FILE = "summary.md"
JUNIT_FILE = "junit.xml"
HTML_FILE = "report.html"
#: A step's summary may hold 1 MiB, and one step may run several suites.
SUMMARY_LIMIT = 128 * 1024


def summary_markdown(view: Overview) -> str:
    return render_within("summary.md.j2", SUMMARY_LIMIT, view=view, verdict=view.verdict, describe=describe)


@cache
def compile_templates() -> None:
    """A caller with time on its hands can have this done before the reports are due."""
    template("summary.md.j2")
    template("report.html.j2")


def write_reports(verdict: Verdict, folder: Path, history: SuiteHistory | None) -> None:
    """junit.xml, summary.md and report.html, each replaced atomically. What gates a build comes first."""
    write_atomically(folder / JUNIT_FILE, junit_xml(verdict))
    past = read_past(verdict, history)
    view = overview(verdict, past)
    write_atomically(folder / SUMMARY_FILE, summary_markdown(view))
    write_atomically(folder / HTML_FILE, report_html(view, past))
