"""Faults that void whatever the tests say: the wrong world, the wrong wheels, no ranks at all."""

from collections.abc import Iterable, Mapping

from collective_ci.diagnose.launch import Launch
from collective_ci.model.durations import format_duration
from collective_ci.model.journal import MAIN_STREAM, Closing
from collective_ci.model.ranks import name_ranks
from collective_ci.model.verdict import Finding


def describe_small_world(library: str, size: int, wanted: int) -> str:
    fix = "Check the world size that the tests and `launcher-args` ask for."
    if library == "MPI" and size == 1:
        fix = "MPI ran in singleton mode. Use `launcher: mpirun`, from the MPI that the tests load."
    return f"The world of {library} has size {size}, and `ranks` is {wanted}. {fix}"


def _world_size(launch: Launch) -> Finding | None:
    wanted = launch.record.ranks or 0
    worlds = [event for _, event in launch.facts("world")]
    firm = [world for world in worlds if not world.get("unless_another")]
    small = next((world for world in firm or worlds if world["size"] < wanted), None)
    small = small or next((w for w in worlds if w["library"] == launch.record.launcher), None)
    if small is None:
        return None
    message = describe_small_world(small["library"], small["size"], wanted)
    return launch.judge.finding(None, "world_size", message, identity=small["library"])


def describe_refusal(launcher: str, missing: Iterable[int], waited: float | None, output: str) -> str:
    ranks = name_ranks(missing)
    how = f"had not started {ranks} after {format_duration(waited)}" if waited else f"did not start {ranks}"
    said = "\n".join(line for line in output.splitlines() if line.strip("-= "))[-1500:]
    return f"{launcher} {how}. Check `launcher-args`.\n{said}".strip()


def refusal(launch: Launch, closing: Closing) -> Finding | None:
    missing = [stream.rank or 0 for stream in launch.ranks if not stream.began]
    if not launch.launched or not missing or launch.stop_for("cancel", "budget", "disk"):
        return None
    name, output = launch.record.launcher, closing.tails.get(MAIN_STREAM, "").strip()
    stop = launch.stop_for("startup")
    message = describe_refusal(name, missing, stop.seconds if stop else None, output)
    return launch.judge.finding(None, "launcher", message, identity=name, evidence=output)


def _swapped(launch: Launch, expected: Mapping[str, str]) -> Finding | None:
    for _, event in (*launch.facts("session"), *launch.facts("finish")):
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
    for _, problem in launch.facts("problem"):
        return launch.judge.finding(None, problem["cause"], problem["message"])
    return _world_size(launch) or _swapped(launch, expected)
