"""Decide, from the state of a launch, whether something has run out of time or is beyond help."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from collective_ci.diagnose.launch import Launch
from collective_ci.diagnose.stream import Attempt, Session
from collective_ci.model.config.suite import Settings
from collective_ci.model.journal import StopReason

_STARTUP_FLOOR, _STARTUP_USUAL = 20, 600
_EXIT_FLOOR, _EXIT_USUAL = 10, 120
_LAUNCHER_FLOOR = 60
# How much later than one rank the others may skip a test, if they are not seen to wait for it.
_SKIP_SECONDS = 120
# Until a command shows what it is, it may be a script that is about to start pytest.
_UNKNOWN_COMMAND_FLOOR = 10


@dataclass(frozen=True)
class Limits:
    test: Callable[[str], float | None]
    startup: float
    exit: float
    launcher: float
    command: float | None
    """On a command that has reported no tests."""

    @classmethod
    def of(
        cls, settings: Settings, test: Callable[[str], float | None], command: str, framework: str
    ) -> "Limits":
        each = settings.test_timeout
        startup = settings.startup_timeout or (max(each, _STARTUP_FLOOR) if each else _STARTUP_USUAL)
        leaving = settings.exit_timeout or min(max(each or _EXIT_USUAL, _EXIT_FLOOR), _EXIT_USUAL)
        whole = test(command)
        if framework in ("pytest", "googletest"):
            whole = startup
        elif settings.junit:
            whole = None
        elif whole and framework == "auto":
            whole = settings.startup_timeout or max(whole, _UNKNOWN_COMMAND_FLOOR)
        return cls(test, startup, leaving, settings.startup_timeout or max(startup, _LAUNCHER_FLOOR), whole)


@dataclass(frozen=True)
class Breach:
    reason: StopReason
    seconds: float = 0
    attempts: Sequence[Attempt] = ()
    session: Session | None = None


def running_tests(launch: Launch) -> list[list[Attempt]]:
    def running(attempt: Attempt) -> bool:
        return attempt.end is None and attempt.session.process.ended is None

    return [attempts for attempts in launch.in_flight() if any(map(running, attempts))]


def age(attempts: Sequence[Attempt], now: float) -> float:
    """From the last rank's start: without lockstep, a rank may have been waiting here for long."""
    return now - max(attempt.seen for attempt in attempts)


def _before_any_session(launch: Launch, limits: Limits, now: float) -> Breach | None:
    waited = now - max(stream.shell.seen for stream in launch.ranks)
    limit = limits.command if all(stream.began for stream in launch.ranks) else limits.launcher
    return Breach("startup", waited) if limit and waited > limit else None


def _blame(session: Session) -> tuple[bool, ...]:
    return (
        session.collecting is not None,
        session.role != "controller" and not session.selected,
        not session.finish,
    )


def _outside_tests(launch: Launch, limits: Limits, now: float) -> Breach | None:
    sessions = launch.sessions
    # What follows a GoogleTest binary in a script cannot be told from the binary's own exit.
    in_a_script = launch.record.framework != "googletest"
    living = [
        session
        for stream in launch.ranks
        for session in stream.sessions.values()
        if session.process.ended is None
        and not (session.framework == "googletest" and session.finish and in_a_script)
        and not (session.finish or {}).get("embedded")
    ]
    if not living:
        return None
    waited = now - max(session.seen for session in sessions)
    leaving = all(session.finish for session in living if session.role != "controller") and any(
        s.finish for s in sessions
    )
    if waited <= (limits.exit if leaving else limits.startup):
        return None
    return Breach("exit" if leaving else "startup", waited, session=max(living, key=_blame))


def overdue(launch: Launch, limits: Limits, now: float) -> Breach | None:
    if not launch.sessions:
        return _before_any_session(launch, limits, now)
    tests = running_tests(launch)
    for attempts in tests:
        limit = limits.test(attempts[0].test)
        if limit and age(attempts, now) > limit:
            return Breach("test", limit, attempts)
        if launch.some_skipped(attempts):
            skipped = max(a.session.seen for a in attempts if a.end)
            if now - max(skipped, *(a.seen for a in attempts)) > _SKIP_SECONDS:
                return Breach("failure", attempts=attempts)
    return None if tests else _outside_tests(launch, limits, now)


def out_of_step(launch: Launch) -> bool:
    """Whether the launch cannot go on as it is, whatever its other processes do."""
    if not launch.launched:
        # xdist would start one worker after another on a file that kills them.
        return any(s.died and s.role == "worker" and not s.selected for s in launch.sessions)
    if any(not (launch.in_step(h) or launch.awaits_an_unexpected_failure(h)) for h in launch.in_flight()):
        return True
    left = [stream for stream in launch.ranks if stream.done]
    waits_for_them = any(
        session.framework == "pytest" and session.finish is None and not session.stream.done
        for session in launch.sessions
    )
    return any(stream.done and stream.done["code"] for stream in left) or (bool(left) and waits_for_them)
