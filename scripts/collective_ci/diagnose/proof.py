"""Proof that a test can no longer end by itself. Being slow, asleep or idle is no proof."""

from collections.abc import Mapping, Sequence

from collective_ci.diagnose.launch import Launch
from collective_ci.diagnose.standoff import WAITS, deadlocked
from collective_ci.diagnose.stream import Attempt
from collective_ci.diagnose.views import FINISHED, View, exit_code, views_of
from collective_ci.model.journal import Event

#: A test that sets a limit this short may mean to run into it, and is left to do so.
SHORT_TIMEOUT = 30
_STEADY_SECONDS = 3
_SILENT_SECONDS = 8

#: By rank, how long it has stood still. The test's own process is -1.
Witnesses = dict[int, float]


def _ends_soon(view: View) -> bool:
    limits = (view.wait.get("limit"), view.collective.timeout if view.collective else None)
    return any(limit and limit <= SHORT_TIMEOUT for limit in limits)


def _waits_for_pool(attempt: Attempt, states: Mapping[str, Event]) -> Event | None:
    """The state of the test's process, if it is in a pool's `get` for longer than a short time."""
    prefix = f"{attempt.session.stream.name}."
    for name, state in states.items():
        wait = state["wait"] or {}
        ours = name.startswith(prefix) and state["owner"] == (
            attempt.session.process.pid if attempt.session.framework == "pytest" else 0
        )
        if ours and wait.get("kind") == "pool" and not 0 < (wait["limit"] or 0) <= SHORT_TIMEOUT:
            return state
    return None


def _pool_is_lost(attempt: Attempt, states: Mapping[str, Event]) -> bool:
    """A pool replaces a dead worker, forgets its task, and waits for the result for ever."""
    workers = [process for process in attempt.processes.values() if process.pool]
    living = (states.get(f"{attempt.session.stream.name}.{p.pid}") for p in workers if p.ended is None)
    died = any(p.ended is not None and not p.killed and exit_code(p) != 0 for p in workers)
    return died and all(state and (state["wait"] or {}).get("kind") == "idle" for state in living)


def _all_wait(views: Sequence[View]) -> bool:
    return all(view.kind in WAITS for view in views)


def witnesses(launch: Launch, attempts: Sequence[Attempt], states: Mapping[str, Event]) -> Witnesses | None:
    """The ranks that are stuck for good. The caller must see them stay so, since states can be stale."""
    views = views_of(attempts, states)
    waiting = [view for view in views if not view.gone]
    found = {view.rank: view.held for view in waiting}
    self_spawned = attempts[0].session.stream.rank is None
    pool = _waits_for_pool(attempts[0], states) if self_spawned else None
    if pool:
        found[-1] = pool["held"]
    if launch.kills_ranks(attempts[0]) and len(waiting) < len(views):
        stuck = False  # It may be about to start another in the dead one's place.
    elif waiting and launch.some_skipped(attempts):
        stuck = _all_wait(waiting)
    elif not waiting:
        stuck = bool(pool) and _pool_is_lost(attempts[0], states)
    else:
        # An idle worker may yet be given its task, unless the test itself is waiting.
        may_get_a_task = self_spawned and not pool and any(view.gone == FINISHED for view in views)
        stuck = deadlocked(views) and not may_get_a_task and not any(map(_ends_soon, waiting))
    return found if stuck and min(found.values()) >= _STEADY_SECONDS else None


def silent_after_a_skip(
    launch: Launch, attempts: Sequence[Attempt], states: Mapping[str, Event], now: float
) -> bool:
    """Ranks that wait with the GIL held cannot say so. With a peer that has skipped, silence is enough."""
    running = [attempt for attempt in attempts if not attempt.end]
    if not launch.some_skipped(attempts) or any(a.session.process.rank is None for a in running):
        return False
    names = (f"{attempt.session.stream.name}.{attempt.session.process.pid}" for attempt in running)
    heard = [
        *(attempt.start for attempt in running),
        *(states[name]["at"] for name in names if name in states),
    ]
    return now - max(heard) > _SILENT_SECONDS


def confirms(earlier: Witnesses, later: Witnesses) -> bool:
    return earlier.keys() == later.keys() and all(later[rank] > earlier[rank] for rank in later)
