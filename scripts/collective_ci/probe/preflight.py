"""One rank of the preflight. It says which step it is at before it takes it, so that a hang has a place."""

from __future__ import annotations

import faulthandler
import importlib.util
import os
import signal
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import preflight_machine as machine
from . import preflight_worlds as worlds
from .context import read_json, to_json, write_bytes, write_json
from .preflight_machine import Unmet
from .preflight_worlds import World

_COLLECTIVES = ("all_reduce", "all_gather", "all_to_all")
_HOST_SIZES = (1 << 10, 1 << 15, 1 << 18, 1 << 21, 1 << 24)
_ACCELERATOR_SIZES = (1 << 10, 1 << 16, 1 << 20, 1 << 24, 1 << 27)
_SECONDS_A_SIZE = 0.1
_FEWEST_CALLS, _MOST_CALLS = 3, 31
# Larger sizes are left out after a call this slow, so that a slow fabric does not run into the limit.
_SLOW_CALL_SECONDS = 0.2


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _blocks(collective: str, rank: int, size: int) -> tuple[list[int], list[int]]:
    """What a rank sends and what it must receive, a number for each block."""
    if collective == "all_reduce":
        return [rank + 1] * size, [size * (size + 1) // 2] * size
    if collective == "all_gather":
        return [rank + 1], [peer + 1 for peer in range(size)]
    return [rank * size + peer + 1 for peer in range(size)], [peer * size + rank + 1 for peer in range(size)]


class Rank:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._plan = read_json(f"{folder}/plan.json")
        self._rank = int(os.environ["RANK"])
        # The supervisor's limit comes first: a library's own would make victims look like culprits.
        self._patience = 2 * self._plan["timeout"] + 60

    def say(self, event: str, **fields: Any) -> None:
        line = to_json({"e": event, "t": time.time(), **fields})
        write_bytes(f"{self._folder}/{self._rank}.jsonl", f"\n{line}\n".encode())

    def _step(self, stage: str, doing: str, *, waits: bool = False) -> None:
        """`waits`: the step needs the other ranks."""
        self.say("step", stage=stage, doing=doing, waits=waits)

    def _check_space(self) -> None:
        self._step("space", "checking free space")
        advice = "Raise the container's --shm-size, or remove what earlier jobs left there."
        machine.check_space("shared-memory", "/dev/shm", self._plan["shared_memory"], advice)
        machine.check_space("disk", os.getcwd(), self._plan["disk"], "Free some space.")

    def _import(self) -> None:
        for name in dict.fromkeys(filter(None, (self._plan["framework"], self._plan["sees_devices"]))):
            self._step("import", f"importing {name}")
            worlds.import_mpi() if name == "mpi4py" else import_module(name)
        if not (self._plan["framework"] or self._plan["sees_devices"]):
            self._step("libraries", "loading the libraries")
            machine.open_libraries(self._plan["libraries"])
        self._check_libraries(all_loaded=False)

    def _check_libraries(self, *, all_loaded: bool) -> None:
        self._step("libraries", "checking the libraries")
        machine.check_libraries(self._plan["libraries"], all_loaded=all_loaded)

    def _check_devices(self, framework: str) -> machine.Devices:
        self._step("devices", f"asking {framework} for its devices")
        platform = self._plan["platform"]
        seen = (machine.torch_devices if framework == "torch" else machine.jax_devices)(platform)
        print(f"{framework} sees {seen.number} of {seen.platform}", flush=True)
        machine.check_devices(framework, seen, platform, self._plan["devices"])
        return seen

    def _exchange(self, seat: str | None) -> list[str | None]:
        """Through files, since the ranks must agree on a backend before they have one."""
        seats, count = f"{self._folder}/seats", self._plan["ranks"]
        write_json(f"{seats}/{self._rank}", seat)
        while sum(name.isdigit() for name in os.listdir(seats)) < count:
            time.sleep(0.02)
        return [read_json(f"{seats}/{rank}") for rank in range(count)]

    def _join_torch(self, devices: machine.Devices) -> World:
        device, seat = worlds.take_torch_device(devices)
        self._step("join", "joining the world of torch.distributed", waits=True)
        seats = self._exchange(seat)
        if any(seats) and (None in seats or len(set(seats)) < len(seats)):
            self.say(
                "note", text="The preflight ran on the CPU, since not every rank has a device of its own."
            )
            device = import_module("torch").device("cpu")
        return worlds.TorchWorld(device, self._patience)

    def _join(self) -> World | None:
        framework, sees_devices = self._plan["framework"], self._plan["sees_devices"]
        joins = self._plan["joins"]
        if joins and framework == "jax":
            # JAX cannot join once it has looked at its devices.
            self._step("join", "joining the world of JAX", waits=True)
            self._check_size("JAX", worlds.join_jax(self._patience))
        devices = self._check_devices(sees_devices) if sees_devices else None
        if not joins or framework == "jax":
            return None
        if framework == "torch" and devices:
            world, library = self._join_torch(devices), "torch.distributed"
        else:
            self._step("join", "joining the world of MPI", waits=True)
            world, library = worlds.MpiWorld(), "MPI"
        self._check_size(library, world.size)
        return world

    def _check_size(self, library: str, size: int) -> None:
        if size != self._plan["ranks"]:
            self.say("world", library=library, size=size)
            _stay()

    def _time(self, world: World, collective: str, size: int) -> float:
        """Returns how long the slowest rank took, so that all ranks decide alike."""
        block = max(size // worlds.NUMBER_BYTES // world.size, 1)
        size = block * world.size * worlds.NUMBER_BYTES
        name = f"{collective} of {size:,} bytes"
        self._step("collectives", f"preparing {name}")
        sent, due = _blocks(collective, self._rank, world.size)
        target = world.buffer(sent if collective == "all_reduce" else [0] * world.size, block)
        call, expected = world.call(collective, world.buffer(sent, block), target), world.buffer(due, block)
        self._step("collectives", f"in {name}", waits=True)
        call()
        if not world.equal(target, expected):
            advice = "Check the collective library and the links between the devices."
            raise Unmet("wrong result", f"{name} gave a wrong result", advice)
        # The first call made the connections, and the ranks left it at different times.
        world.largest(0)
        trial = world.largest(_seconds(call))
        calls = min(max(int(_SECONDS_A_SIZE / max(trial, 1e-9)), _FEWEST_CALLS), _MOST_CALLS)
        seconds = world.largest(statistics.median(_seconds(call) for _ in range(calls)))
        self.say("timing", collective=collective, size=size, seconds=seconds)
        print(f"{name}: {seconds * 1000:.3f} ms", flush=True)
        return seconds

    def _time_all(self, world: World) -> None:
        for collective in _COLLECTIVES:
            for number, size in enumerate(_ACCELERATOR_SIZES if world.on_accelerator else _HOST_SIZES):
                if self._time(world, collective, size) > _SLOW_CALL_SECONDS and number:
                    break

    def run(self) -> None:
        self._check_space()
        self._import()
        world = self._join()
        if world and self._plan["times"]:
            self._time_all(world)
        # Some are loaded only for the first collective.
        self._check_libraries(all_loaded=True)
        self._step("leave", "leaving the world", waits=True)
        if world:
            world.leave()
        elif self._plan["joins"]:
            import_module("jax").distributed.shutdown()


def _stay() -> None:
    """Until the supervisor ends it. A rank that left would make its peers fail, and blur who was first."""
    while True:
        signal.pause()


def survey() -> None:
    found = {name: importlib.util.find_spec(name) for name in ("torch", "mpi4py", "jax")}
    # A mere folder of that name has no origin.
    print("frameworks:", *(name for name, spec in found.items() if spec and spec.origin))


def main() -> None:
    if len(sys.argv) == 1:
        survey()
        return
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    # Every rank of a node opens all its devices, and JAX would take most of the memory of each.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    rank = Rank(sys.argv[1])
    try:
        rank.run()
    except Unmet as unmet:
        rank.say("unmet", check=unmet.check, problem=unmet.problem, advice=unmet.advice)
    except Exception as error:
        traceback.print_exc()
        sys.stderr.flush()
        rank.say("error", text=f"{type(error).__name__}: {error}")
    else:
        rank.say("passed")
        # An interpreter's teardown is slow after torch, and says nothing about the machine.
        os._exit(0)
    faulthandler.unregister(signal.SIGTERM)
    _stay()
