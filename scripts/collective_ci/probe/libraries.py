"""Hooks in torch.distributed, mpi4py and JAX: ranks, the true size of the world, collective timeouts."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

from . import children, flight, ranks
from .context import here, now, read_json, spec
from .journal import emit

_DUMP_VARIABLES = ("TORCH_FR_DUMP_TEMP_FILE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE")

_worlds_seen: set[tuple[str, int]] = set()
_mpi_world_used = False


def timeout_file(owner: int) -> str:
    """The running test's collective timeout. A file, since forked servers keep an old environment."""
    return here.process_file("timeouts", owner)


def _with_timeout(function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
    import datetime
    import inspect

    call = inspect.signature(function).bind(*arguments, **keywords)
    seconds = (read_json(timeout_file(here.owner)) or spec())["collective_timeout"]
    if seconds:
        call.arguments["timeout"] = datetime.timedelta(seconds=seconds)
    elif call.arguments.get("timeout") is not None:
        call.arguments["timeout"] *= spec()["extend_timeouts"]
    return call


def _report_world(library: str, size: int) -> None:
    # The children of a launcher's rank may form a world of their own.
    started_by_a_test = children.is_child or here.owner not in (0, os.getpid())
    if here.launcher_rank is not None and not started_by_a_test and (library, size) not in _worlds_seen:
        _worlds_seen.add((library, size))
        emit("world", library=library, size=size)


def _environment_size() -> int | None:
    size = os.environ.get("WORLD_SIZE", "")
    return int(size) if size.isdigit() else None


def patch_c10d(module: Any) -> None:
    initialise, new_group, destroy = module.init_process_group, module.new_group, module.destroy_process_group

    @functools.wraps(initialise)
    def init_process_group(*arguments: Any, **keywords: Any) -> Any:
        call = _with_timeout(initialise, arguments, keywords)
        if call.arguments.get("backend") in ("fake", "threaded"):
            return initialise(*arguments, **keywords)
        rank, size = call.arguments.get("rank", -1), call.arguments.get("world_size", -1)
        ranks.announce(
            rank if isinstance(rank, int) and rank >= 0 else ranks.rank_from_environment(),
            world=size if isinstance(size, int) and size > 0 else _environment_size(),
        )
        if not any(name in os.environ for name in _DUMP_VARIABLES):
            # Only native code reads these, and children must not inherit them as the user's choice.
            for name in _DUMP_VARIABLES:
                os.putenv(name, ranks.dump_prefix(os.getpid()))
        flight.world_began_ns = int(now() * 1e9)
        result = initialise(*call.args, **call.kwargs)
        if here.rank != module.get_rank() and here.launcher_rank is None:
            ranks.announce(module.get_rank(), world=module.get_world_size())
        _report_world("torch.distributed", module.get_world_size())
        return result

    @functools.wraps(new_group)
    def new_group_with_timeout(*arguments: Any, **keywords: Any) -> Any:
        call = _with_timeout(new_group, arguments, keywords)
        return new_group(*call.args, **call.kwargs)

    @functools.wraps(destroy)
    def destroy_process_group(*arguments: Any, **keywords: Any) -> Any:
        # In a `finally`, this cuts the peers off, and they may fail and end us before our own error is out.
        ranks.report_error(sys.exc_info()[1], handled=True)
        return destroy(*arguments, **keywords)

    module.init_process_group = init_process_group
    module.new_group = new_group_with_timeout
    module.destroy_process_group = destroy_process_group


def patch_torch_spawn(module: Any) -> None:
    initialise = module.ProcessExitedException.__init__

    def initialise_and_note(self: Any, *arguments: Any, **keywords: Any) -> None:
        initialise(self, *arguments, **keywords)
        # The test is told of this death. If it passes all the same, it expected it.
        emit("expected", owner=here.owner)

    module.ProcessExitedException.__init__ = initialise_and_note


def patch_mpi4py(module: Any) -> None:
    world = module.COMM_WORLD
    ranks.announce(ranks.rank_from_environment())
    if here.launcher_rank is None:
        return

    class Watched(ModuleType):
        """A test that only imports mpi4py may run under any launcher. One that uses its world may not."""

        @property
        def COMM_WORLD(self) -> Any:
            global _mpi_world_used
            _mpi_world_used = True
            check_worlds()
            return world

    finalise = module.Finalize

    def check_and_finalise() -> None:
        check_worlds()
        finalise()

    module.__class__, module.Finalize = Watched, check_and_finalise
    atexit.register(check_worlds)


def patch_jax(module: Any) -> None:
    initialise = module.State.initialize

    @functools.wraps(initialise)
    def initialise_and_announce(self: Any, *arguments: Any, **keywords: Any) -> Any:
        result = initialise(self, *arguments, **keywords)
        ranks.announce(self.process_id, world=self.num_processes)
        _report_world("JAX", self.num_processes)
        return result

    module.State.initialize = initialise_and_announce
    if here.launcher_rank is not None:
        atexit.register(check_worlds)


def check_worlds() -> None:
    """Neither mpi4py nor JAX complains when it finds itself alone."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and _mpi_world_used and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.__class__ = ModuleType
        _report_world("MPI", mpi.COMM_WORLD.Get_size())
    bridge = sys.modules.get("jax._src.xla_bridge")
    with suppress(AttributeError):
        ours = here.owner in (0, os.getpid()) and not children.is_child
        if bridge and ours and not _worlds_seen and bridge.backends_are_initialized():
            emit("world", library="JAX", size=bridge.process_count(), unless_another=True)
