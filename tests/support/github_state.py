"""The repository behind the GitHub fake: issues, comments, commits and tags."""

import hashlib
import itertools
import subprocess
from dataclasses import dataclass, field


@dataclass
class Issue:
    number: int
    title: str
    body: str | None = None
    labels: list[str] = field(default_factory=list)
    assignees: list[str] = field(default_factory=list)
    state: str = "open"
    state_reason: str | None = None
    comments: list[str] = field(default_factory=list)
    pull_request: bool = False
    updated: int = 0
    closed_at: str | None = None

    def close(self, reason="completed", at=None):
        self.state, self.state_reason, self.closed_at = "closed", reason, at


class Repository:
    """Its commits are those of the git repository at `git`, else those made with `commit`."""

    def __init__(self, git=None):
        self.git = git
        self.issues = []
        self.tags = {}
        self.tag_objects = {}
        """The id of an annotated tag, to its commit."""
        self.assignable = None
        """The logins that can be assigned. None allows all."""
        self._parents = {}
        self._clock = itertools.count(1)

    def touch(self, issue):
        issue.updated = next(self._clock)

    def add_issue(self, title, **fields):
        issue = Issue(len(self.issues) + 1, title, **fields)
        self.issues.append(issue)
        self.touch(issue)
        return issue

    @property
    def open_issues(self):
        return [issue for issue in self.issues if issue.state == "open"]

    def commit(self, parent=None):
        sha = hashlib.sha1(str(len(self._parents)).encode()).hexdigest()
        self._parents[sha] = parent
        return sha

    def ancestry(self, sha):
        """The commit and all before it. Empty for one that does not exist."""
        if self.git:
            command = ["git", "-C", self.git, "rev-list", "--end-of-options", sha, "--"]
            return subprocess.run(command, capture_output=True, text=True).stdout.split()
        line = []
        while sha in self._parents:
            line.append(sha)
            sha = self._parents[sha]
        return line
