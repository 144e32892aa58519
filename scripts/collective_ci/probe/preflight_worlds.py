"""The same three collectives on torch.distributed and on mpi4py."""

from __future__ import annotations

import array
import datetime
import os
import socket
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, Protocol

from .preflight_machine import Devices, Unmet

#: Both worlds send numbers of four bytes.
NUMBER_BYTES = 4


class World(Protocol):
    size: int
    on_accelerator: bool

    def buffer(self, values: Sequence[int], block: int) -> Any:
        """Each of the values, `block` times in a row."""

    def call(self, collective: str, source: Any, target: Any) -> Callable[[], object]:
        """The call returns once `target` holds the result. For all-reduce it starts as a copy of `source`."""

    def equal(self, one: Any, other: Any) -> bool: ...

    def largest(self, value: float) -> float:
        """Over all ranks."""

    def leave(self) -> None: ...


def take_torch_device(devices: Devices) -> tuple[Any, str | None]:
    """This rank's device, once it has shown that it computes, and a name that no other device has."""
    torch = import_module("torch")
    if devices.platform == "cpu":
        return torch.device("cpu"), None
    kind = "xpu" if devices.platform == "xpu" else "cuda"
    index = int(os.environ["LOCAL_RANK"]) % devices.number
    getattr(torch, kind).set_device(index)
    device = torch.device(kind, index)
    if torch.ones(1024, device=device).sum().item() != 1024:
        raise Unmet("arithmetic", f"{device} got a sum wrong", "Take the device out of service.")
    # Slurm may show each rank one device, always as number 0. Some drivers give all devices one UUID.
    uuid = getattr(getattr(torch, kind).get_device_properties(index), "uuid", "")
    visible = [value for name, value in sorted(os.environ.items()) if name.endswith("_VISIBLE_DEVICES")]
    return device, f"{socket.gethostname()} {uuid} {visible} {index}"


class TorchWorld:
    def __init__(self, device: Any, seconds: float) -> None:
        self._torch, self._dist = import_module("torch"), import_module("torch.distributed")
        self._device = device
        self.on_accelerator = device.type != "cpu"
        backend = {"cpu": "gloo", "cuda": "nccl", "xpu": "xccl"}[device.type]
        self._dist.init_process_group(backend, timeout=datetime.timedelta(seconds=seconds))
        self.size = int(self._dist.get_world_size())

    def buffer(self, values: Sequence[int], block: int) -> Any:
        column = self._torch.tensor(list(values), dtype=self._torch.float32, device=self._device)
        return column.unsqueeze(1).repeat(1, block).flatten()

    def call(self, collective: str, source: Any, target: Any) -> Callable[[], object]:
        dist = self._dist
        if collective == "all_reduce":
            start = partial(dist.all_reduce, target)
        elif collective == "all_to_all":
            start = partial(dist.all_to_all_single, target, source)
        elif self.on_accelerator:
            gather = getattr(dist, "all_gather_single", None) or dist.all_gather_into_tensor
            start = partial(gather, target, source)
        else:
            # The only form that every release of gloo has.
            start = partial(dist.all_gather, list(target.chunk(self.size)), source)
        if not self.on_accelerator:
            return start
        # On an accelerator the call only queues the work.
        synchronize = getattr(self._torch, self._device.type).synchronize
        return lambda: (start(), synchronize())

    def equal(self, one: Any, other: Any) -> bool:
        return bool(self._torch.equal(one, other))

    def largest(self, value: float) -> float:
        tensor = self._torch.tensor([value], dtype=self._torch.float32, device=self._device)
        self._dist.all_reduce(tensor, op=self._dist.ReduceOp.MAX)
        return float(tensor.item())

    def leave(self) -> None:
        self.largest(0)
        self._dist.destroy_process_group()


def import_mpi() -> Any:
    """Without MPI_Init, which waits for the other ranks."""
    import_module("mpi4py").rc.initialize = False
    return import_module("mpi4py.MPI")


class MpiWorld:
    on_accelerator = False

    def __init__(self) -> None:
        self._mpi = import_mpi()
        if not self._mpi.Is_initialized():
            self._mpi.Init_thread()
        self._world = self._mpi.COMM_WORLD
        self._world.Set_errhandler(self._mpi.ERRORS_RETURN)
        self.size = int(self._world.Get_size())

    def buffer(self, values: Sequence[int], block: int) -> Any:
        numbers = array.array("i")
        for value in values:
            numbers += array.array("i", [value]) * block
        return numbers

    def call(self, collective: str, source: Any, target: Any) -> Callable[[], object]:
        if collective == "all_reduce":
            return partial(self._world.Allreduce, source, target)
        move = self._world.Allgather if collective == "all_gather" else self._world.Alltoall
        return partial(move, source, target)

    def equal(self, one: Any, other: Any) -> bool:
        return bool(one == other)

    def largest(self, value: float) -> float:
        return float(self._world.allreduce(value, op=self._mpi.MAX))

    def leave(self) -> None:
        self._mpi.Finalize()


def join_jax(seconds: float) -> int:
    """Returns the size of the world."""
    import inspect

    jax = import_module("jax")
    options = {"initialization_timeout": int(seconds), "cluster_detection_method": "deactivate"}
    known = inspect.signature(jax.distributed.initialize).parameters
    jax.distributed.initialize(
        os.environ["JAX_COORDINATOR_ADDRESS"],
        int(os.environ["WORLD_SIZE"]),
        int(os.environ["RANK"]),
        # Under Slurm or Open MPI, detection would hide all devices but one.
        **{name: value for name, value in options.items() if name in known},
    )
    return int(jax.process_count())
