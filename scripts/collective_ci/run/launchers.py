"""How each launcher is told to start one keeper a rank."""

import os
import shutil
import socket
from collections.abc import Sequence

from collective_ci.model.config.suite import Settings
from collective_ci.run.environment import Environment

DEFAULT_RANKS = 2

#: A command, and the variables that it gets besides.
Start = tuple[list[str], Environment]

_PROGRAMS = {"torchrun": ("torchrun",), "mpirun": ("mpirun", "mpiexec"), "srun": ("srun",)}
_SOURCES = {
    "torchrun": "Install torch into the tests' environment",
    "mpirun": "Install Open MPI or MPICH",
    "srun": "Run on a machine of the Slurm cluster",
}
# CI runs as root, and on fewer cores than ranks. Open MPI refuses both unless told; MPICH ignores these.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def rank_count(settings: Settings) -> int | None:
    return settings.ranks or (None if settings.launcher == "none" else DEFAULT_RANKS)


def _program(launcher: str, environment: Environment) -> str | None:
    found = (shutil.which(name, path=environment.get("PATH")) for name in _PROGRAMS[launcher])
    return next(filter(None, found), None)


def missing(launcher: str, environment: Environment) -> str | None:
    if launcher not in _PROGRAMS or _program(launcher, environment):
        return None
    return f"{launcher} is not on PATH. {_SOURCES[launcher]}, or choose another `launcher`."


def _free_port() -> int:
    with socket.socket() as trial:
        trial.bind(("127.0.0.1", 0))
        return int(trial.getsockname()[1])


def _open_mpi_variables(settings: Settings, environment: Environment) -> Environment:
    variables = dict(_OPEN_MPI)
    # Open MPI passes only named variables to other nodes, and takes either this list or `-x`.
    if "-x" not in settings.launcher_args:
        names = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", *settings.env)
        variables["OMPI_MCA_mca_base_env_list"] = ";".join(name for name in names if name in environment)
    return {name: value for name, value in variables.items() if name not in environment}


def starts(settings: Settings, environment: Environment, keeper: Sequence[str]) -> list[Start]:
    launcher, ranks = settings.launcher, rank_count(settings) or 0
    if launcher in ("none", "local"):
        count = ranks if launcher == "local" else 0
        return [(list(keeper), {"RANK": str(rank), "WORLD_SIZE": str(ranks)}) for rank in range(count)]
    # Open MPI takes its prefix from this path, and cannot make one of `/bin`, which is a link.
    folder, name = os.path.split(_program(launcher, environment) or launcher)
    program = os.path.join(os.path.realpath(folder), name)
    own = settings.launcher_args
    if launcher == "torchrun":
        rendezvous = ["--nnodes=1", "--master-addr=127.0.0.1", f"--master-port={_free_port()}"]
        return [([program, *rendezvous, f"--nproc-per-node={ranks}", *own, "--no-python", *keeper], {})]
    if launcher == "mpirun":
        return [([program, "-n", str(ranks), *own, *keeper], _open_mpi_variables(settings, environment))]
    return [([program, f"--ntasks={ranks}", "--export=ALL", *own, *keeper], {})]
