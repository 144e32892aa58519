"""A real Slurm cluster of two nodes on this host, in a network namespace that has only loopback."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.run.project import wait_for
from tests.support.system import missing, require

INSTALL = "apt-get install slurmctld slurmd slurm-client munge iproute2"

_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
MpiDefault=none
ReturnToService=2
NodeName=one NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=8
NodeName=two NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=8
PartitionName=all Nodes=one,two Default=YES State=UP
"""
_DAEMONS = """
ip link set lo up && ip address add 127.0.0.2/8 dev lo
munged --foreground --force --key-file=munge.key --socket="$PWD/munge.socket" \
  --pid-file=munge.pid --seed-file=munge.seed &
until [ -S munge.socket ]; do sleep 0.05; done
slurmctld -D -c & slurmd -D -N one & slurmd -D -N two &
touch started; wait
"""


@contextmanager
def cluster():
    """Yields the prefix that runs a command on the cluster's network."""
    path = f"{os.environ['PATH']}:/usr/sbin"
    for program in ("srun", "/usr/sbin/slurmctld", "/usr/sbin/slurmd", "/usr/sbin/munged", "ip", "nsenter"):
        require(program, INSTALL)
    if os.geteuid() != 0:
        missing("root, which slurmd needs,", "sudo make test")
    with tempfile.TemporaryDirectory(prefix="slurm") as name:
        folder = Path(name)
        config = folder / "slurm.conf"
        config.write_text(_CONFIG.format(folder=folder, host=socket.gethostname().split(".")[0]))
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        with (folder / "daemons.log").open("w") as log:
            daemons = subprocess.Popen(
                ["unshare", "-n", "bash", "-c", _DAEMONS],
                cwd=folder,
                env={"PATH": path, "SLURM_CONF": str(config)},
                stdout=log,
                stderr=log,
            )
        try:
            wait_for((folder / "started").exists)
            inside = ["nsenter", f"--net=/proc/{daemons.pid}/ns/net", "env", f"SLURM_CONF={config}"]
            idle = [*inside, "sinfo", "--noheader", "--Node", "--states=idle", "--responding"]
            wait_for(lambda: subprocess.run(idle, capture_output=True, text=True).stdout.count("idle ") == 2)
            yield inside
        finally:
            for process in psutil.Process(daemons.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            daemons.kill()
            daemons.wait()
