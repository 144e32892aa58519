"""Name the cause in a log: the line that is nearest to the start of the trouble, and its rank."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from collective_ci.diagnose.fingerprint import fingerprint
from collective_ci.diagnose.log_scan import Clue, Scanner
from collective_ci.diagnose.rules import Level, Rules
from collective_ci.model.verdict import Cause

_LEVELS: tuple[Level, ...] = get_args(Level)
_CLUES_OF_A_KIND = 2000
_GENERAL: frozenset[Cause] = frozenset({"assertion", "exception"})
#: The rank that prints one of these has noticed a fault, which may well be another rank's.
_NOTICED: frozenset[Cause] = frozenset(
    {"hang", "collective_timeout", "collective_mismatch", "rendezvous", "peer_lost", "launcher", "world_size"}
)
_WAITED: frozenset[Cause] = frozenset({"collective_timeout", "rendezvous", "peer_lost"})


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    culprit_ranks: tuple[int, ...]
    message: str
    """The line or few lines that identify the fault. Empty when no rule matched."""
    fingerprint: str


def _gather(chunks: Iterable[str], rules: Rules) -> list[Clue]:
    scanner = Scanner(rules)
    clues: list[Clue] = []
    kinds: Counter[tuple[Cause, Level, bool]] = Counter()
    for clue in scanner.clues(chunks):
        kind = (clue.cause, clue.level, clue.by_user)
        kinds[kind] += 1
        if kinds[kind] <= _CLUES_OF_A_KIND:
            clues.append(clue)
    if scanner.saw_torchrun:
        return [replace(clue, named=()) if clue.message.startswith("srun: ") else clue for clue in clues]
    if scanner.labels_are_ranks:
        return [replace(clue, speaker=clue.label) if clue.speaker is None else clue for clue in clues]
    return clues


def _ranks(clue: Clue) -> tuple[int, ...]:
    """The ranks that the line is about."""
    return clue.named or (() if clue.speaker is None else (clue.speaker,))


def _without_consequences(clues: Sequence[Clue]) -> list[Clue]:
    """Leave out what follows from an earlier line, such as a victim's own exception or abort."""
    kept: dict[int, Clue] = {}
    latest: dict[int | None, int] = {}
    victims: set[int] = set()
    aborted = any(clue.aborts for clue in clues)
    for place, clue in enumerate(clues):
        general = clue.cause in _GENERAL and not clue.by_user
        if (general or clue.cause == "crash") and _ranks(clue) and victims.issuperset(_ranks(clue)):
            continue
        if aborted and clue.level == "killed" and not clue.aborts:
            clue = replace(clue, level="echo")
        if general and clue.chained and (handled := kept.get(latest.get(clue.speaker, -1))):
            if handled.cause not in _GENERAL:
                continue
            if clue.level == handled.level:
                kept[latest[clue.speaker]] = clue
                continue
        if clue.cause in _WAITED and clue.speaker is not None:
            victims.add(clue.speaker)
        kept[place] = clue
        latest[clue.speaker] = place
    return list(kept.values())


def _sole(ranks: Iterable[int]) -> tuple[int, ...]:
    distinct = tuple(set(ranks))
    return distinct if len(distinct) == 1 else ()


def _culprits(best: Clue, clues: Sequence[Clue], everything: Sequence[Clue]) -> tuple[int, ...]:
    """A fault that several ranks share singles out none of them."""
    alike = [clue for clue in clues if clue.cause == best.cause]
    if best.cause in _NOTICED:
        blamed = {clue.named for clue in alike if clue.named}
        waiting = {clue.speaker for clue in everything if clue.cause == best.cause}
        return next(iter(blamed)) if len(blamed) == 1 and waiting.isdisjoint(*blamed) else ()
    if best.by_user and best.named:
        return best.named
    peers = [clue for clue in alike if clue.level == best.level]
    if ranks := [rank for clue in peers for rank in _ranks(clue)]:
        return _sole(ranks) if _ranks(best) or best.cause not in _GENERAL or _repeats(best, peers) else ()
    # The line names nobody. The launcher may, if it saw one rank end and that rank cannot be a victim.
    ends = [clue for clue in clues if clue.cause in ("crash", "unknown") and _ranks(clue)]
    if any(clue.cause in _WAITED for clue in everything):
        ends = [clue for clue in ends if clue.cause == "crash" and clue.level != "echo"]
    if sum(_same_fault(clue, best) for clue in peers) > 1:
        return ()
    return _sole(rank for clue in ends for rank in _ranks(clue))


def _same_fault(one: Clue, other: Clue) -> bool:
    return one is other or fingerprint(one.cause, one.message) == fingerprint(other.cause, other.message)


def _repeats(best: Clue, clues: Sequence[Clue]) -> bool:
    """Whether the same error is shown again, with its rank."""
    return any(_ranks(clue) and _same_fault(clue, best) for clue in clues)


def explain_stream(chunks: Iterable[str], rules: Rules) -> Explanation:
    """Explain a log of any size, which may be cut into chunks anywhere."""
    everything = _gather(chunks, rules)
    clues = _without_consequences(everything)
    if not clues:
        return Explanation("unknown", (), "", fingerprint("unknown", ""))
    best = min(clues, key=lambda clue: (_LEVELS.index(clue.level), not clue.by_user, clue.cause == "unknown"))
    culprits = () if best.cause == "unknown" else _culprits(best, clues, everything)
    return Explanation(best.cause, culprits, best.message, fingerprint(best.cause, best.message, best.test))


def explain_text(text: str, rules: Rules) -> Explanation:
    # File names that are not UTF-8 leave lone surrogates in a traceback.
    return explain_stream([text if text.isascii() else text.encode(errors="replace").decode()], rules)
