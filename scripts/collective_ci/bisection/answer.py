"""From what the search found to bisect.json."""

from collections.abc import Sequence

from collective_ci.bisection.fault import ABSENT
from collective_ci.bisection.inquiry import Findings, Lead
from collective_ci.bisection.notebook import Notebook, Trial
from collective_ci.bisection.points import Point, night_of
from collective_ci.bisection.question import Question
from collective_ci.bisection.search import Span, Status
from collective_ci.model.bisection import Bisection, CommitRange, PackageChange

RESUME = "Run it again with the same --out to go on."
_WORST_FIRST: tuple[Status, ...] = ("not_reproducible", "out_of_time", "inconclusive", "range", "found")
_PACKAGES_NAMED = 5


def _listed(packages: Sequence[PackageChange]) -> str:
    named = [f"{p.name} {p.good or 'absent'} -> {p.bad or 'absent'}" for p in packages[:_PACKAGES_NAMED]]
    more = f" and {len(packages) - len(named)} more" if len(packages) > len(named) else ""
    return ", ".join(named) + more + (", which could not be told apart" if len(packages) > 1 else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


class _Wording:
    def __init__(self, question: Question, notebook: Notebook, why_stopped: str) -> None:
        self._question, self._notebook, self._why_stopped = question, notebook, why_stopped

    def _trials(self, point: Point) -> list[Trial]:
        return self._notebook.trials.get(point.key, [])

    def name(self, lead: Lead, point: Point) -> str | None:
        """The commit, or the night that the wheels are of."""
        if lead.side == "commits":
            return point.commit
        end = next((e for e in (self._question.good, self._question.bad) if e.wheels == point.wheels), None)
        installed = night_of(package for trial in self._trials(point)[:1] for package in trial.packages)
        day = (installed or end.day) if end else point.wheels.date
        return str(day) if day else None

    def ends(self, lead: Lead) -> tuple[str | None, str | None]:
        good, bad = self._question.good, self._question.bad
        if not lead.nightly and good.ran:
            # The nights between were installed with today's releases, so they say nothing about when.
            return str(good.ran), str(bad.ran) if bad.ran else self.name(lead, bad.point)
        return self.name(lead, lead.span.good), self.name(lead, lead.span.bad)

    def _blame(self, lead: Lead) -> str:
        good, bad = self.ends(lead)
        unjudged = _count(len(lead.span.skipped), "commit" if lead.side == "commits" else "night")
        if lead.side == "commits" and lead.span.skipped:
            text = (
                f"A commit after {good!s:.12}, up to {bad!s:.12}, broke it; {unjudged} could not be judged."
            )
        elif lead.side == "commits":
            text = f"Commit {bad!s:.12} broke it: {lead.subject[:200].rstrip('.')}."
        elif not lead.nightly:
            text = f"No nightly broke it, but a change between {good} and {bad}: {_listed(lead.packages)}."
        elif lead.span.skipped:
            text = (
                f"The wheels of a night after {good}, up to {bad}, broke it: {_listed(lead.packages)}. "
                f"{unjudged} between them could not be judged."
            )
        else:
            text = f"The wheels of {bad} broke it: {_listed(lead.packages)}. Those of {good} are good."
        is_new = any(trial.reason == ABSENT for trial in self._trials(lead.span.good))
        return text + " The failing tests did not exist before, so the fault itself may be older." * is_new

    def _flake(self, point: Point) -> str:
        trials = self._trials(point)
        failures = sum(trial.outcome == "bad" for trial in trials)
        if any(trial.outcome == "flaky" for trial in trials):
            seen = "the fault went away on a retry"
        elif len(trials) == 1:
            seen = "the fault did not show"
        else:
            seen = f"the fault showed in {failures} of {len(trials)} runs"
            seen += "".join(f", and once {t.reason}" for t in trials if t.outcome == "skip")
        return f"Not reproducible: on {point}, {seen}. Nothing is blamed."

    def _dead_end(self, point: Point) -> str:
        trial, question = self._trials(point)[0], self._question
        if trial.outcome == "skip":
            return f"The search needs a run on {point}, which cannot be judged: {trial.reason}."
        if question.good.point == question.bad.point:
            return "The commit and the wheels are those of the last green night. Look at the machine."
        if question.request.good:
            return f"The fault is already there on {point}. Give an earlier --good."
        return f"The fault now shows on {point} too. Look at what else has changed, such as the machine."

    def unanswered(self, span: Span[Point]) -> str:
        if span.status == "out_of_time":
            return f"{self._why_stopped} {RESUME}"
        if span.odd is None:
            return ""
        return self._flake(span.odd) if span.status == "not_reproducible" else self._dead_end(span.odd)

    def sentence(self, lead: Lead) -> str:
        return self._blame(lead) if lead.span.answered else self.unanswered(lead.span)

    def is_checked(self, span: Span[Point]) -> bool:
        """Whether both of its sides have been seen to be what they stand for."""
        seen = [[trial.outcome for trial in self._trials(point)[:1]] for point in (span.good, span.bad)]
        return seen == [["good"], ["bad"]]


def conclude(question: Question, findings: Findings, notebook: Notebook, why_stopped: str) -> Bisection:
    wording = _Wording(question, notebook, why_stopped)
    spans = [*(lead.span for lead in findings.leads), *filter(None, [findings.ended])]
    answered = [lead for lead in findings.leads if lead.span.answered]
    statuses = [span.status for span in spans if not (answered and span.status == "inconclusive")]
    status = min(statuses, key=_WORST_FIRST.index)

    if status in ("found", "range"):
        leads, sentences = answered, [wording.sentence(lead) for lead in findings.leads]
        both = "It takes the new wheels and the new commits together." if findings.together else ""
        sentences.insert(0, both or "The wheels and the commits each break it alone." * (len(leads) > 1))
    else:
        leads = [lead for lead in findings.leads if status == "out_of_time" and wording.is_checked(lead.span)]
        sentences = [wording.unanswered(next(span for span in spans if span.status == status))]
    answer = Bisection(
        suite=question.request.suite,
        scope=question.request.scope,
        fingerprint=notebook.fault.fingerprint if notebook.fault else question.request.fingerprint,
        status=status,
        runs=sum(trial.ran for trial in notebook.tries),
        message=" ".join(filter(None, [*sentences, *findings.notes])),
    )
    if not leads:
        return answer
    first, last = leads[0], leads[-1]
    good, bad = wording.ends(first)
    commits = CommitRange(last_good=str(last.span.good.commit), first_bad=str(last.span.bad.commit))
    update = {
        "side": "both" if len(leads) > 1 else first.side,
        "last_good": good,
        "first_bad": bad,
        "commits": commits if len(leads) > 1 else None,
        "skipped": tuple(str(wording.name(lead, point)) for lead in leads for point in lead.span.skipped),
        "packages": first.packages,
    }
    return answer.model_copy(update=update)
