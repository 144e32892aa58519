"""Whole searches with a rule in place of the runs. Nights, commits and versions are numbers."""

import datetime as dt
import json
import math
from pathlib import Path
from types import SimpleNamespace

from collective_ci.bisection.answer import conclude
from collective_ci.bisection.fault import ABSENT
from collective_ci.bisection.inquiry import Inquiry
from collective_ci.bisection.lab import Lab
from collective_ci.bisection.notebook import Notebook, Trial
from collective_ci.bisection.points import Wheels
from collective_ci.bisection.question import End, Question, Request
from collective_ci.bisection.search import Stopped, halve
from collective_ci.bisection.stopping import Stop
from collective_ci.model.install import Package

FIRST_NIGHT = dt.date(2024, 1, 1)


def night(number):
    return FIRST_NIGHT + dt.timedelta(days=number)


def packages(**versions):
    """Those whose names start with `lib` are nightlies, and the others are releases."""
    return tuple(
        Package(name=name, version=str(number), kind="nightly", built=night(number))
        if name.startswith("lib")
        else Package(name=name, version=str(number))
        for name, number in versions.items()
    )


class Ruled(Lab):
    """The rule gets the commit and the versions. It says whether the fault shows, or names the outcome."""

    def __init__(self, question, commits, rule):
        self.notebook = Notebook(question="", fault=question.fault)
        self._question, self._stop, self._say = question, Stop(), lambda _: None
        self._commits, self._rule = commits, rule
        self.budget = math.inf

    def note(self, **changes):
        self.notebook = self.notebook.model_copy(update=changes)

    def nights(self, _):
        return [night(number) for number in range((self._question.bad.day - FIRST_NIGHT).days + 1)]

    def fits(self, _):
        return True

    def bisect_commits(self, good, bad, judge):
        return halve(self._commits[self._commits.index(good) : self._commits.index(bad) + 1], judge)

    def _keep_logs(self, _):
        pass

    def _try(self, point, number):
        if number > self.budget:
            raise Stopped
        wheels = point.wheels
        versions = json.loads(wheels.lock) if wheels.lock else {name: int(v) for name, v in wheels.hold}
        if wheels.date:
            newest = json.loads(self._question.bad.wheels.lock)
            versions = newest | {n: (wheels.date - FIRST_NIGHT).days for n in newest if n.startswith("lib")}
        said = self._rule(commit=self._commits.index(point.commit or self._commits[-1]), **versions)
        outcome = {True: "bad", False: "good", ABSENT: "good"}.get(said, said)
        reason = ABSENT * (said == ABSENT)
        return Trial(number=number, what="", outcome=outcome, reason=reason, packages=packages(**versions))

    def answer(self):
        return conclude(self._question, Inquiry(self._question, self).run(), self.notebook, "")


def lab_for(rule, nights=2, commits=1, nightlies=1, releases=0, repeat=1):
    """`nights` and `commits` count both ends. Each release went from 0 to 1."""
    shas = [f"{number:040}" for number in range(commits)]

    def end(sha, number):
        versions = {f"lib{n or ''}": number for n in range(nightlies)}
        versions |= {f"helper{n or ''}": min(number, 1) for n in range(releases)}
        return End(sha, Wheels(lock=json.dumps(versions)), packages(**versions), night(number))

    repository = SimpleNamespace(count=lambda *_: commits - 1, subject=lambda _: "")
    request = Request(None, "sums", Path(), repeat=repeat)
    return Ruled(Question(request, repository, end(shas[0], 0), end(shas[-1], nights - 1), None), shas, rule)


def search(rule, **sizes):
    return lab_for(rule, **sizes).answer()


def since(**firsts):
    """A steady fault, from this commit or version on."""
    return lambda **seen: any(seen[name] >= first for name, first in firsts.items())
