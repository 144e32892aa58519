"""What a launch that is over shows besides its tests: faults outside any test, and commands with no tests."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from collective_ci.diagnose import faults, frames
from collective_ci.diagnose.launch import Launch, Result
from collective_ci.diagnose.logs import explain_text
from collective_ci.diagnose.stream import Session
from collective_ci.diagnose.views import describe_end
from collective_ci.model.durations import format_duration
from collective_ci.model.journal import MAIN_STREAM, Closing, Event, ReportedCase, Stop
from collective_ci.model.ranks import name_ranks
from collective_ci.model.verdict import Cause, Finding

_PYTEST_USAGE_ERROR = 4
_ESCAPED = (
    "pytest ran without collective-ci's probe, so its tests were neither watched nor counted. Run it with "
    "the environment's own Python and keep PYTHONPATH and COLLECTIVE_CI_* set (tox: `passenv`), or name "
    "its JUnit file under `junit`."
)


@dataclass
class Aftermath:
    results: list[Result] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    bad_files: list[str] = field(default_factory=list)
    """Files whose collection hangs or kills pytest."""
    hopeless: bool = False
    """Another launch would end the same way."""


def _facts(launch: Launch, kind: str) -> Iterator[tuple[int | None, Event]]:
    for stream in launch.streams.values():
        yield from ((stream.rank, event) for event in stream.facts if event["e"] == kind)


def _world_size(launch: Launch) -> Finding | None:
    wanted = launch.record.ranks or 0
    worlds = [event for _, event in _facts(launch, "world")]
    firm = [world for world in worlds if not world.get("unless_another")]
    small = next((world for world in firm or worlds if world["size"] < wanted), None)
    small = small or next((w for w in worlds if w["library"] == launch.record.launcher), None)
    if small is None:
        return None
    library, size = small["library"], small["size"]
    fix = "Check the world size that the tests and `launcher-args` ask for."
    if library == "MPI" and size == 1:
        fix = "MPI ran in singleton mode. Use `launcher: mpirun`, from the MPI that the tests load."
    message = f"The world of {library} has size {size}, and `ranks` is {wanted}. {fix}"
    return launch.judge.finding(None, "world_size", message, identity=library)


def _launcher(launch: Launch, closing: Closing) -> Finding | None:
    missing = [stream.rank or 0 for stream in launch.ranks if not stream.began]
    if not launch.launched or not missing or launch.stop_for("cancel", "budget", "disk"):
        return None
    name, output = launch.record.launcher, closing.tails.get(MAIN_STREAM, "").strip()
    stop = launch.stop_for("startup")
    code = launch.main.done["code"] if launch.main.done else None
    how = f"had not started {name_ranks(missing)} after {format_duration(stop.seconds)}" if stop else ""
    said = "\n".join(line for line in output.splitlines() if line.strip("-= "))[-1500:]
    message = (
        f"{name} {how or f'{describe_end(code)} without starting the ranks'}. Check `launcher-args`.\n{said}"
    )
    return launch.judge.finding(None, "launcher", message.strip(), identity=name, evidence=output)


def _swapped(launch: Launch, expected: Mapping[str, str]) -> Finding | None:
    for _, event in (*_facts(launch, "session"), *_facts(launch, "finish")):
        if message := describe_swap(expected, event.get("versions", {})):
            return launch.judge.finding(None, "install", message, identity="swapped")
    return None


def describe_swap(expected: Mapping[str, str], found: Mapping[str, str | None]) -> str | None:
    swaps = [
        f"{name} is {found[name] or 'missing'}, not {version}"
        for name, version in expected.items()
        if name in found and found[name] != version
    ]
    if not swaps:
        return None
    return (
        f"The tests do not run on the verified wheels: {'; '.join(swaps[:10])}. Look for a command that "
        "installs packages or picks another environment, such as `uv run` without `--no-sync`."
    )


def infrastructure(launch: Launch, expected: Mapping[str, str]) -> Finding | None:
    """A fault that voids whatever the tests say."""
    for _, problem in _facts(launch, "problem"):
        return launch.judge.finding(None, problem["cause"], problem["message"])
    return _world_size(launch) or _swapped(launch, expected)


def _uncollected(launch: Launch) -> Iterator[Result]:
    by_file: dict[str, list[tuple[int | None, Event]]] = {}
    for rank, event in _facts(launch, "uncollected"):
        by_file.setdefault(event["file"], []).append((rank, event))
    for file, events in by_file.items():
        broken = [(rank, event) for rank, event in events if "skip" not in event]
        if not broken:
            yield Result(file, "skipped", launch.record, note=events[0][1]["skip"])
            continue
        fault = faults.raised({**broken[0][1], "assertion": False}, None, launch.judge.rules)
        cause: Cause = fault.cause if fault.cause in ("disk_full", "device_fault") else "import_error"
        some = [rank for rank, _ in broken if rank is not None] if len(broken) < len(launch.ranks) else []
        finding = launch.judge.of_fault(file, replace(fault, cause=cause), some)
        yield Result(file, "failed", launch.record, finding=finding)


def _unshared(launch: Launch) -> Finding | None:
    extra = {rank: event["unshared"] for rank, event in _facts(launch, "selected") if event["unshared"]}
    if not extra or any("skip" not in event for _, event in _facts(launch, "uncollected")):
        return None
    example = next(iter(extra.values()))[0]
    holders = name_ranks(rank or 0 for rank, tests in extra.items() if example in tests)
    count = len({test for tests in extra.values() for test in tests})
    message = (
        f"The ranks collected different tests: {count} were not on every rank and did not run. "
        f"Only {holders} had {example}. Keep the rank, and anything random, out of test ids and collection."
    )
    return launch.judge.finding(None, "collective_mismatch", message, identity="different tests")


def _outside_a_test(launch: Launch, session: Session, stop: Stop | None, closing: Closing) -> Finding:
    file = session.collecting
    when = (
        "at exit"
        if session.finish
        else "in collection"
        if file
        else "between tests"
        if session.selected
        else "at start-up"
    )
    tail = closing.tails.get(session.stream.name, "")
    if stop is None:
        fault = faults.session_death(session, tail, launch.judge.rules, "")
        ranks = [] if fault.rank is None else [fault.rank]
        return launch.judge.of_fault(file, replace(fault, message=f"{fault.message} {when}"), ranks)
    stack = frames.parse(session.process.stack)
    place = f", at {frames.place(stack)}" if stack else ""
    message = f"Hung for {format_duration(stop.seconds)} {when}{place}."
    evidence = "\n\n".join(filter(None, (frames.render(stack), session.process.output, tail[-3000:])))
    return launch.judge.finding(
        file, "hang", message, stack, f"{launch.record.phase} {when}", evidence=evidence
    )


def _session_faults(launch: Launch, closing: Closing) -> Iterator[Finding]:
    stop = launch.stop_for("startup", "exit")
    sessions = launch.sessions
    for session in sessions:
        finish = session.finish or {}
        crashed_at_exit = finish and session.role != "worker" and faults.crashed(session.process)
        if (session.died and not session.attempt) or crashed_at_exit:
            yield _outside_a_test(launch, session, None, closing)
            return
        if finish.get("error"):
            fault = faults.raised(finish["error"] | {"t": finish["t"]}, None, launch.judge.rules)
            usage = "UsageError" in fault.message or "SystemExit" in fault.message
            cause: Cause = "setup" if usage else fault.cause if session.selected else "import_error"
            yield launch.judge.of_fault(None, replace(fault, cause=cause))
            return
    if stop and sessions:
        at_fault = [s for s in sessions if s.process.pid == stop.owner] or sessions
        # A harness that gave up on a hung test often cannot leave either; that is one fault.
        if not at_fault[0].attempt:
            yield _outside_a_test(launch, at_fault[0], stop, closing)


def _case_result(launch: Launch, case: ReportedCase) -> Result:
    finding = None
    if case.outcome == "failed":
        explained = explain_text(f"{case.message}\n{case.details}", launch.judge.rules)
        said = case.message or (explained.message if explained.cause != "unknown" else "")
        stack = [frames.Frame(case.file, case.line, "")] if case.file and case.line else []
        message = said or "Its JUnit file says that it failed."
        fields = {"evidence": case.details, "culprit_ranks": explained.culprit_ranks}
        finding = launch.judge.finding(case.id, explained.cause, message[:2000], stack, None, **fields)
    note = case.message or None if case.outcome == "skipped" else None
    return Result(case.id, case.outcome, launch.record, seconds=case.seconds, note=note, finding=finding)


def _as_one_test(launch: Launch, closing: Closing) -> Result | None:
    attempts = [stream.whole for stream in launch.ranks]
    if all(attempt.end for attempt in attempts):
        return launch.settle(attempts, None, closing.tails)
    if stop := launch.stop_for("startup"):
        return launch.settle(attempts, stop.model_copy(update={"reason": "test"}), closing.tails)
    if not launch.stops and not launch.launched:
        message = "collective-ci lost hold of the command before its exit was seen. Look for what killed it."
        finding = launch.judge.finding(launch.record.command, "unknown", message)
        return Result(launch.record.command, "failed", launch.record, finding=finding)
    return launch.settle_unfinished(attempts, closing.tails)


def _of_command(launch: Launch, closing: Closing, after: Aftermath) -> None:
    whole = _as_one_test(launch, closing)
    if whole and whole.finding:
        whole = replace(whole, finding=whole.finding.model_copy(update={"whole_command": True}))
    cases = [_case_result(launch, case) for case in closing.cases]
    explained_by_cases = any(case.outcome == "failed" for case in cases) and not launch.stops
    if closing.unseen_pytest and not launch.record.has_junit and launch.record.framework != "command":
        after.findings.append(launch.judge.finding(None, "setup", _ESCAPED, identity="escaped the probe"))
    if whole and (not launch.record.has_junit or (whole.outcome == "failed" and not explained_by_cases)):
        after.results.append(whole)
    elif closing.junit_problem and not launch.stops:
        after.findings.append(launch.judge.finding(None, "unknown", closing.junit_problem, identity="junit"))
    after.results += cases


def _unexplained_exit(launch: Launch, closing: Closing) -> Finding | None:
    """No test failed, and yet the command, or a pytest inside it, says that something did."""
    for stream in launch.ranks:
        statuses = [session.finish["status"] for session in stream.all_sessions if session.finish]
        code = next(filter(None, [stream.done["code"] if stream.done else None, *statuses]), 0)
        tail = closing.tails.get(stream.name, "")
        if code:
            cause: Cause = "setup" if _PYTEST_USAGE_ERROR in statuses else "crash" if code < 0 else "unknown"
            errors = [line for line in tail.splitlines() if line.startswith(("ERROR", "FAIL ", "Exit: "))]
            message = f"The command {describe_end(code)}, though no test failed. {' '.join(errors[-1:])}"
            return launch.judge.finding(None, cause, message.strip(), evidence=tail[-6000:])
        if not stream.done and not launch.stops:
            return launch.judge.finding(
                None, "unknown", "The command's exit was not seen.", evidence=tail[-6000:]
            )
    return None


def _of_sessions(launch: Launch, closing: Closing, after: Aftermath, failures_seen: bool) -> None:
    after.results += [*_uncollected(launch), *launch.take_the_rest(closing.tails)]
    after.findings += filter(None, [_unshared(launch)])
    for finding in _session_faults(launch, closing):
        if finding.test:
            after.results.append(Result(finding.test, "failed", launch.record, finding=finding))
            after.bad_files.append(finding.test)
        else:
            after.findings.append(finding)
    if closing.junit_problem and not launch.stops and not any(session.died for session in launch.sessions):
        after.findings.append(launch.judge.finding(None, "unknown", closing.junit_problem, identity="junit"))
    explained = failures_seen or after.findings or any(result.outcome == "failed" for result in after.results)
    if not explained:
        # JUnit spells the probe's tests in other ways, so its files add only failures that are news.
        failed = [_case_result(launch, case) for case in closing.cases if case.outcome == "failed"]
        after.results += failed
        explained = bool(failed)
    if (
        not explained
        and launch.record.purpose == "first"
        and all(s.reason == "failure" for s in launch.stops)
    ):
        after.findings += filter(None, [_unexplained_exit(launch, closing)])


def examine(launch: Launch, closing: Closing, expected: Mapping[str, str], failures_seen: bool) -> Aftermath:
    """`failures_seen`: a failed test accounts for an exit code that is not zero."""
    after = Aftermath()
    if voided := infrastructure(launch, expected) or _launcher(launch, closing):
        after.findings.append(voided)
        after.results += launch.take_results(closing.tails)
        after.hopeless = True
    elif launch.record.purpose == "list":
        pass
    elif launch.sessions:
        _of_sessions(launch, closing, after, failures_seen)
    else:
        _of_command(launch, closing, after)
    return after
