# Model-written and model-labelled logs, in the shapes that the libraries print. `ranks` defaults to none.

gloo's timeout blames nobody:
  cause: collective_timeout
  log: |
    [rank0]: RuntimeError: [/b/gloo/transport/tcp/unbound_buffer.cc:78] Timed out waiting 4000ms for recv operation to complete
the watchdog's abort follows from its timeout:
  cause: collective_timeout
  log: |
    [rank2]:[E1103 04:12:31.1 ProcessGroupNCCL.cpp:688] [Rank 2] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=2, OpType=ALLREDUCE, Timeout(ms)=1000) ran for 1004 milliseconds before timing out.
    terminate called after throwing an instance of 'c10::DistBackendError'
      rank      : 2 (local_rank: 2)
      exitcode  : -6 (pid: 77)
a monitored barrier names the late ranks:
  cause: collective_timeout
  ranks: [1, 3]
  log: "RuntimeError: [Rank 0]: Ranks 1, 3 failed to pass monitoredBarrier in 2000 ms"
a rank that reached the monitored barrier is a victim:
  cause: peer_lost
  log: "[rank2]: RuntimeError: Rank 2 successfully reached monitoredBarrier, but received errors while waiting"
XLA's rendezvous is a collective timeout:
  cause: collective_timeout
  log: "F external/xla/xla/service/rendezvous.cc:77] Termination timeout for `all reduce` of 40 seconds exceeded."
a kill after a timeout is the clean-up:
  cause: collective_timeout
  log: |
    [rank0]: RuntimeError: Timed out waiting 4000ms for recv operation to complete
    mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 9 (Killed).
a kill before a timeout is its cause:
  cause: crash
  ranks: [1]
  log: |
    srun: error: n1: task 1: Killed
    [rank0]: RuntimeError: Timed out waiting 4000ms for recv operation to complete
PyTorch's harness runs out of time:
  cause: hang
  log: "E   RuntimeError: Process 0 terminated or timed out after 300.1 seconds"
DeepSpeed's harness runs out of time:
  cause: hang
  log: |
    multiprocessing.context.TimeoutError
    !!!!!!!! _pytest.outcomes.Exit: Test hanged, exiting !!!!!!!!
pytest-timeout fires:
  cause: hang
  log: "E   Failed: Timeout (>5.0s) from pytest-timeout."
Slurm's time limit:
  cause: hang
  log: "slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***"
an unknown network error while joining:
  cause: rendezvous
  log: |
    Traceback (most recent call last):
      File "/v/torch/distributed/distributed_c10d.py", line 9, in init_process_group
        store = next(iterator)
    RuntimeError: a new kind of socket trouble
a wrong argument while joining is the caller's:
  cause: exception
  log: |
    Traceback (most recent call last):
      File "/v/torch/distributed/distributed_c10d.py", line 9, in init_process_group
        check(timeout)
    TypeError: Expected timeout argument to be of type datetime.timedelta
JAX finds no coordinator:
  cause: rendezvous
  log: |
    F1225 07:46:15.2    9981 client.h:80] Terminating process because another task died. absl::Status: DEADLINE_EXCEEDED: Deadline Exceeded
the port outranks those who could not connect:
  cause: port_in_use
  ranks: [0]
  log: |
    1: torch.distributed.DistNetworkError: The client socket has timed out after 300ms
    0: OSError: [Errno 98] Address already in use
    srun: error: n1: tasks 0-1: Exited with exit code 1
ctest's test number is not a rank, even around srun:
  cause: exception
  log: |
    17: ValueError: bad shape
    17: srun: error: n1: tasks 0-1: Exited with exit code 1
a task of srun that runs torchrun is not a rank:
  cause: exception
  ranks: [9]
  log: |
    1: ValueError: bad shape
    1:   rank      : 9 (local_rank: 1)
    1:   exitcode  : 1 (pid: 5)
    srun: error: n2: task 1: Exited with exit code 1
NCCL's device number is not a rank:
  cause: out_of_memory
  log: "n9:70:71 [2] include/alloc.h:183 NCCL WARN Cuda failure 'out of memory'"
a rank within a subgroup is not a rank:
  cause: device_fault
  log: "[PG ID 3 PG GUID 7 Rank 1] watchdog thread terminated with exception: CUDA error: unspecified launch failure"
torchrun's first failure may be a victim:
  cause: exception
  log: |
    ValueError: bad shape
    RuntimeError: Connection closed by peer [127.0.0.1]:4000
      rank      : 0 (local_rank: 0)
      exitcode  : 1 (pid: 5)
the rank that mpirun killed did not segfault:
  cause: crash
  log: |
    [n1:51277] Signal: Segmentation fault (11)
    mpirun noticed that process rank 0 with PID 0 on node n1 exited on signal 9 (Killed).
a fault of several ranks singles out none:
  cause: import_error
  log: |
    [rank0]: ModuleNotFoundError: No module named 'triton'
    [rank1]: ModuleNotFoundError: No module named 'triton'
an error of the transport blames nobody:
  cause: exception
  log: "MPICH ERROR [Rank 12] - Abort(1) (rank 12 in comm 0): Fatal error in PMPI_Allreduce: Other MPI error"
the assertion outranks a victim that printed first:
  cause: assertion
  ranks: [1]
  log: |
    [rank0]: Traceback (most recent call last):
    [rank1]: Traceback (most recent call last):
    [rank0]:   File "t.py", line 5, in main
    [rank1]:   File "t.py", line 4, in main
    [rank1]:     assert total == 5, "CUDA out of memory"
    [rank0]:     dist.barrier()
    [rank0]: RuntimeError: Read error [127.0.0.1]:3756: Connection reset by peer
    [rank1]: AssertionError: bad sum
a victim's later exception is not the cause:
  cause: peer_lost
  log: |
    [rank0]: RuntimeError: Connection closed by peer [127.0.0.1]:4000
    [rank0]: ValueError: no checkpoint was written
a harness relays a rank's error:
  cause: exception
  ranks: [2]
  log: |
    E   RuntimeError: Process 2 exited with error code 10 and exception:
    E   Traceback (most recent call last):
    E     File "t.py", line 4, in test_x
    E       work.get()
    E   _queue.Empty
a harness's assertion on an exit code is a crash:
  cause: crash
  log: |
    E   AssertionError: Scalars are not equal!
    E
    E   Expected 0 but got -11.
    E   Expected exit code 0 but got -11 for pid: 55
a wrapper does not hide the error that it handled:
  cause: disk_full
  log: |
    OSError: [Errno 28] No space left on device

    The above exception was the direct cause of the following exception:

    Traceback (most recent call last):
      File "t.py", line 4, in save
        raise Failure from error
    RuntimeError: checkpoint failed
an exception in a destructor is not the cause:
  cause: exception
  log: |
    Exception ignored in: <function Group.__del__ at 0x7f>
    Traceback (most recent call last):
      File "t.py", line 4, in __del__
        import sys
    ImportError: sys.meta_path is None
    KeyError: 'lr'
warnings are not errors:
  cause: unknown
  log: |
    t.py:3: UserWarning: Failed to load image extension: undefined symbol: _ZN3c10
    [W1103 04:12:31.1 socket.cpp:426] [c10d] The server socket has failed to bind (Address already in use)
    n1:70:71 [0] NCCL INFO NET/Plugin: dlerror=libnccl-net.so: cannot open shared object file
    2026-01-01 00:00:00,123 WARNING trainer: out of memory, halving the batch
    tests/test_oom.py::test_report[CUDA out of memory] PASSED
advice to set NCCL_DEBUG=INFO does not make a line a notice:
  cause: exception
  log: "NCCL error: unhandled system error (run with NCCL_DEBUG=INFO for details)"
SIGTERM is the launcher's doing:
  cause: unknown
  log: "mpirun noticed that process rank 1 with PID 0 on node n1 exited on signal 15 (Terminated)."
Open MPI names the rank that crashed:
  cause: crash
  ranks: [1]
  log: |
    [vm:09836] Signal: Segmentation fault (11)
    mpirun.openmpi noticed that process rank 1 with PID 0 on node vm exited on signal 11 (Segmentation fault).
Intel MPI lists the ranks that it killed too:
  cause: crash
  ranks: [3]
  log: |
    =   RANK 2 PID 70 RUNNING AT n1
    =   KILLED BY SIGNAL: 9 (Killed)
    =   RANK 3 PID 71 RUNNING AT n1
    =   KILLED BY SIGNAL: 11 (Segmentation fault)
a C assertion outranks its abort:
  cause: assertion
  ranks: [1]
  log: |
    c: c.c:8: main: Assertion `n > 0' failed.
    mpirun noticed that process rank 1 with PID 0 on node vm exited on signal 6 (Aborted).
the kernel's OOM killer explains a SIGKILL:
  cause: out_of_memory
  ranks: [4]
  log: |
    mpirun noticed that process rank 4 with PID 9 on node n1 exited on signal 9 (Killed).
    slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.
the rank that notices a mismatch is not blamed:
  cause: collective_mismatch
  log: "Abort(408502030) on node 1 (rank 1 in comm 0): Fatal error in internal_Bcast_c: Message truncated"
gloo gets another size:
  cause: collective_mismatch
  log: "  what():  [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 4000 vs 4"
ROCm's memory fault:
  cause: device_fault
  log: |
    Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7e9a. Reason: Unknown.
    Aborted (core dumped)
too few slots:
  cause: launcher
  log: "There are not enough slots available in the system to satisfy the 99"
Slurm refuses:
  cause: launcher
  log: "srun: error: Unable to allocate resources: Requested node configuration is not available"
GoogleTest's values are not errors:
  cause: assertion
  log: |
    t.cc:2: Failure
    Expected equality of these values:
      std::string("CUDA out of memory")
        Which is: "CUDA out of memory"
      "ok"
GoogleTest catches an exception:
  cause: exception
  log: |
    unknown file: Failure
    C++ exception with description "bad config" thrown in the test body.
    [  FAILED  ] A.throws (0 ms)
