"""Write a verdict's reports."""

from pathlib import Path

from collective_ci.model.files import write_atomically
from collective_ci.model.history import SuiteHistory
from collective_ci.model.verdict import Verdict
from collective_ci.report.finding import describe
from collective_ci.report.junit import junit_xml
from collective_ci.report.text import fence, inline

SUMMARY_FILE = "summary.md"
JUNIT_FILE = "junit.xml"
HTML_FILE = "report.html"


def write_reports(verdict: Verdict, folder: Path, history: SuiteHistory | None) -> None:
    parts = [f"## {inline(verdict.suite)}: {verdict.class_}", *(fence(describe(f)) for f in verdict.findings)]
    write_atomically(folder / SUMMARY_FILE, "\n\n".join(parts) + "\n")
    write_atomically(folder / JUNIT_FILE, "".join(junit_xml(verdict)))
