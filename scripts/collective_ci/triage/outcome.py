"""What a triage did, for the log, the step summary and the outputs."""

from dataclasses import dataclass, field
from typing import Literal

from collective_ci.triage.marker import Marker

Level = Literal["note", "warning", "error"]


@dataclass(frozen=True)
class Line:
    level: Level
    suite: str
    text: str
    issue: int | None = None
    title: str = ""


@dataclass
class Outcome:
    lines: list[Line] = field(default_factory=list)
    issues: list[int] = field(default_factory=list)
    """Those that tonight's faults are filed under."""
    opened: list[int] = field(default_factory=list)
    """Reopened ones too."""
    closed: list[int] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    regressions: list[Marker] = field(default_factory=list)

    @property
    def errors(self) -> list[Line]:
        return [line for line in self.lines if line.level == "error"]
