"""Fold the events of one rank's journal into sessions, attempts at tests, and the processes behind them."""

import signal
import sys
from collections import deque
from dataclasses import dataclass, field

from collective_ci.model.journal import Event

# Once the keeper has begun to end things, failures are our own doing. Only evidence still counts.
_EVIDENCE = ("stack", "output", "answered", "frozen", "note", "kill")
_DETAILS_LOST = "The test failed, and the details could not be journalled. They are in the log."


@dataclass(slots=True)
class Process:
    pid: int
    born: float
    rank: int | None = None
    world: int | None = None
    child: bool = False
    pool: bool = False
    ended: float | None = None
    code: int | None = None
    signals: tuple[int, ...] = ()
    """Those that a test, its harness or the keeper sent it."""
    owner: "Session | None" = None
    killed_by_keeper: bool = False
    error: Event | None = None
    state: Event | None = None
    """Where it last was before it died or was signalled."""
    fatal_stack: str = ""
    stack: str = ""
    stack_wait: Event | None = None
    """What the keeper read in the source at the top of that stack."""
    output: str = ""

    @property
    def killed(self) -> bool:
        return bool(self.signals) and not (self.code and self.code < 0 and -self.code not in self.signals)


@dataclass(slots=True)
class Attempt:
    test: str
    session: "Session"
    start: float
    seen: float
    """When the supervisor learnt of it, by its own clock."""
    processes: dict[int, Process]
    failures: tuple[Event, ...] = ()
    end: Event | None = None
    kills_ranks: bool = False
    """Its mark says that its ranks die on purpose."""
    deaths_expected: bool = False
    """Its harness told it of a death."""
    warm: bool = False
    taken: bool = False


@dataclass(slots=True)
class Session:
    process: Process
    stream: "Stream"
    framework: str
    seen: float
    """When it last showed life outside a test, by the supervisor's clock."""
    role: str = "main"
    key: str = ""
    place: int = 0
    """How many sessions the command started before it."""
    collecting: str | None = None
    selected: bool = False
    announced: int = 0
    attempt: Attempt | None = None
    finish: Event | None = None
    gave_up: bool = False
    vetoed: bool = False
    kills_ranks: bool = False
    """Of its latest test."""
    frozen: bool = False
    living: dict[int, Process] = field(default_factory=dict)

    @property
    def died(self) -> bool:
        """It is gone, unfinished, and not by our hand."""
        return self.process.ended is not None and self.finish is None and not self.process.killed_by_keeper


class Stream:
    def __init__(self, name: str, rank: int | None, command: str, now: float) -> None:
        self.name = name
        self.rank = rank
        self.sessions: dict[int, Session] = {}
        self.past_sessions: list[Session] = []
        self.attempts: deque[Attempt] = deque()
        """Those without a result yet, in the order in which they began."""
        self.facts: list[Event] = []
        """Events that are about the launch and not about a test."""
        self.ended_between_tests: list[Process] = []
        self.began: Event | None = None
        self.done: Event | None = None
        self.frozen = False
        self.answered = 0
        self.latest = 0.0
        self._processes: dict[int, Process] = {}
        self._listed_key = ""
        # A command that reports no tests is one test, and owns the processes that no session does.
        self.shell = Session(Process(0, 0.0), self, "command", now)
        self.whole = self.shell.attempt = Attempt(command, self.shell, 0.0, now, {})

    @property
    def all_sessions(self) -> list[Session]:
        return [*self.past_sessions, *self.sessions.values()]

    def apply(self, event: Event, now: float) -> None:
        kind = event["e"]
        if self.frozen and kind not in _EVIDENCE:
            return
        self.latest = event["t"]
        session = self.sessions.get(event["owner" if "owner" in event else "pid"])
        if session and session.frozen and kind == "start":
            session.frozen = False
        if session and session.frozen and kind not in (*_EVIDENCE, "exit", "finish"):
            return
        if handler := getattr(self, f"_on_{kind}", None):
            handler(event, session or self.shell, now)
        else:
            self.facts.append(event)

    def _process(self, event: Event, session: Session) -> Process:
        """A child's own events can come before its parent's news of it."""
        pid = event["pid"]
        process = self._processes.get(pid)
        if process is None or (process.ended is not None and event["t"] > process.ended + 60):
            process = self._processes[pid] = Process(pid, event["t"])
        if process is not session.process:
            session.living[pid], process.owner = process, session
        if session.attempt:
            session.attempt.processes[pid] = process
        return process

    def _on_began(self, event: Event, session: Session, now: float) -> None:
        self.began = event
        self.shell.process = self._processes.setdefault(event["pid"], Process(event["pid"], event["t"]))
        self.whole.start, self.whole.seen, self.shell.seen = event["t"], now, now

    def _on_session(self, event: Event, _: Session, now: float) -> None:
        pid = event["pid"]
        process = self._processes.get(pid)
        if process is None or process.ended is not None:
            process = self._processes[pid] = Process(pid, event["t"])
        if pid in self.sessions:
            self.past_sessions.append(self.sessions[pid])
        session = Session(process, self, event["framework"], now, event.get("role", "main"))
        if session.framework == "googletest":
            session.place, session.selected, session.announced = event.get("place", 0), True, event["count"]
            session.key = self._listed_key or f"unlisted@{session.place}"
        self.sessions[pid] = session
        self.facts.append(event)

    def _on_place(self, event: Event, session: Session, now: float) -> None:
        session.place = event["place"]

    def _on_uncollected(self, event: Event, session: Session, now: float) -> None:
        self.facts.append({**event, "place": session.place})

    def _on_controller(self, event: Event, session: Session, now: float) -> None:
        session.role = "controller"

    def _on_collecting(self, event: Event, session: Session, now: float) -> None:
        session.collecting, session.seen = event["file"], now

    def _on_selected(self, event: Event, session: Session, now: float) -> None:
        session.key, session.selected, session.seen = event["key"], True, now
        self.facts.append(event)

    def _on_listed(self, event: Event, session: Session, now: float) -> None:
        self._listed_key = event["key"]
        self.facts.append(event)

    def _on_start(self, event: Event, session: Session, now: float) -> None:
        if session is self.shell:
            return
        if session.living:
            for pid in [pid for pid, process in session.living.items() if process.ended is not None]:
                del session.living[pid]
                self._processes.pop(pid, None)
            for process in session.living.values():
                process.error = None
        session.process.error = None
        session.attempt = Attempt(sys.intern(event["test"]), session, event["t"], now, dict(session.living))
        session.attempt.kills_ranks = session.kills_ranks = event.get("kills_ranks", False)
        self.attempts.append(session.attempt)

    def _on_fail(self, event: Event, session: Session, now: float) -> None:
        if session.attempt:
            session.attempt.failures += (event,)
            if event.get("fatal"):
                session.attempt.end = event

    def _on_end(self, event: Event, session: Session, now: float) -> None:
        if session.attempt and session is not self.shell:
            if event.get("failed") and not session.attempt.failures:
                session.attempt.failures = ({"t": event["t"], "assertion": False, "message": _DETAILS_LOST},)
            session.attempt.end = event
            session.attempt, session.seen = None, now

    def _on_finish(self, event: Event, session: Session, now: float) -> None:
        session.finish, session.seen = event, now
        session.vetoed = session.vetoed or event.get("vetoed", False)
        session.gave_up = session.gave_up or event.get("gave_up", False)
        self.facts.append(event)

    def _on_child(self, event: Event, session: Session, now: float) -> None:
        process = self._process(event, session)
        process.child, process.pool = True, event["pool"]
        if process.rank is None:
            process.rank = event["rank"]

    def _on_rank(self, event: Event, session: Session, now: float) -> None:
        process = self._process(event, session)
        process.rank, process.world, process.error = event["rank"], event.get("world"), None

    def _on_error(self, event: Event, session: Session, now: float) -> None:
        process = self._process(event, session)
        if process.rank is None:
            process.rank = event["rank"]
        earlier = process.error
        if earlier and earlier["handled"] and earlier["message"] == event["message"]:
            process.error = {**earlier, "handled": event["handled"], "text": event["text"]}
        elif earlier is None or earlier["handled"]:
            process.error = event

    def _on_expected(self, event: Event, session: Session, now: float) -> None:
        if session.attempt:
            session.attempt.deaths_expected = True

    def _on_warm(self, event: Event, session: Session, now: float) -> None:
        if session.attempt:
            session.attempt.warm = True

    def _on_kill(self, event: Event, session: Session, now: float) -> None:
        process = self._processes.get(event["pid"])
        if process and process.ended is None:
            process.signals += (event["signal"], *([signal.SIGTERM] if event.get("by_keeper") else []))
            process.killed_by_keeper = process.killed_by_keeper or event.get("by_keeper", False)
            process.state = process.state or event.get("state")

    def _on_exit(self, event: Event, session: Session, now: float) -> None:
        # GoogleTest's session is known only by its output, under the negated pid of the command.
        for process in filter(None, (self._processes.get(event["pid"]), self._processes.get(-event["pid"]))):
            owner = process.owner
            if process.ended is None and owner and not (owner.attempt or owner.kills_ranks or owner.frozen):
                self.ended_between_tests.append(process)
            process.ended = event["t"] if process.ended is None else process.ended
            process.code = event["code"] if process.code is None else process.code
            process.fatal_stack = process.fatal_stack or event.get("stack", "")
            process.output = process.output or event.get("output", "")
            process.state = event.get("state") or process.state

    def _on_stack(self, event: Event, session: Session, now: float) -> None:
        if event["pid"] not in self._processes:
            self._process(event, self.shell)
        process = self._processes[event["pid"]]
        process.stack, process.stack_wait = event["text"], event.get("wait")

    def _on_output(self, event: Event, session: Session, now: float) -> None:
        if process := self._processes.get(event["pid"]):
            process.output = event["text"]

    def _on_frozen(self, event: Event, session: Session, now: float) -> None:
        if event["owner"]:
            session.frozen = True
        else:
            self.frozen = True

    def _on_answered(self, event: Event, session: Session, now: float) -> None:
        self.answered = event["request"]

    def _on_done(self, event: Event, session: Session, now: float) -> None:
        self.done = self.whole.end = event
