# What a line of a log means. The first rule that matches a line decides it. Among the lines, the one at
# the highest level gives the cause, and the earliest wins a tie. docs/causes.md describes the levels.
#
# Patterns see a line without its colour, prefixes and indentation. Groups:
#   ranks     the ranks at fault, never those that merely noticed
#   message   the part that identifies the fault, where the rest of the line varies
#   compared  the line counts even among the values of an assertion
# Keep to the syntax that Python and Rust share. Look-arounds may nest one group deep.

# Errors that look like warnings or assertions.
- cause: crash
  level: failure
  pattern:
    - '(?P<compared>)Expected (?:zero exit code|exit code 0) but got -(?:4|7|8|11)\b'
    - '(?P<compared>)Expect process (?P<ranks>\d+) exit code to match Process 0 exit code of 0, but got -(?:4|7|8|11)\b'
    - '^Failed: Worker (?P<ranks>\d+) killed by signal (?:4|7|8|11)\b'
- cause: crash
  level: killed
  pattern:
    - '(?P<compared>)Expected (?:zero exit code|exit code 0) but got -\d+'
    - '(?P<compared>)Expect process \d+ exit code to match Process 0 exit code of -?\d+, but got -\d+'
    - '^Failed: Worker (?P<ranks>\d+) killed by signal'
- cause: assertion
  level: failure
  pattern:
    - '^(?:Expected equality of these values:|The difference between .* which exceeds|Value of: |Expected: \()'
    - '^# Out of bounds values *: \d+ FAILED'
- cause: rendezvous
  level: wait
  pattern:
    - 'Open MPI failed to TCP connect to a peer MPI process'
    - '(?P<message>DEADLINE_EXCEEDED: Deadline Exceeded)|CoordinationService/RegisterTask'
- cause: hang
  level: limit
  pattern:
    - '^(?:Failed: |\++ )Timeout (?:\(?>[\d.]+s|\++$)'
    - '(?:^|[ :])Test hanged, exiting|^Failed: Worker \d+ hung'

# Warnings, advice, code and the names of tests.
- cause: ignore
  pattern:
    - '^(?:\S+:\d+: )?[\w.]*Warning: '
    - '^\[?[WI]\d{3,4} \d\d:\d\d|^\[[WI] \S+:\d+\]|^: [WI] \S+:\d+\]|^[WI] \S+\.(?:cc|cpp|h):\d+\]'
    - '^(?:(?!Error|error).){0,120}?(?:(?<!=)\b(?:WARNING|INFO|DEBUG)\b[\]: |-]|\[(?i:warn|warning|info|debug)\])'
    - '^(?i:warning)\b|^##\[(?:warning|group|debug)\]|\bUCX +WARN\b|\(ignored\)$|NCCL WARN .*\bignoring\b'
    - '^(?:raise|except|return|with|def|class|elif|if|print|from|import) .*[(:"]|^(?:#|>|\$|\+|│|└|-+>) |^print\('
    - '^(?:self|logger|logging|log|warnings|pytest)\.[a-z]\w*\(|^@\w|^[a-z_]\w* += '
    - '^(?:PASSED|SKIPPED|XFAIL|XPASS|RERUN)\b|::\S.* (?:PASSED|SKIPPED|XFAIL|XPASS)\b|\.\.\. (?:ok$|skipped)'
    - '^\[ +(?:RUN|OK|SKIPPED|DEATH) +\]|^_{3,} .* _{3,}$|^File ".*", line \d+|^frame #\d+'
    - '^(?:Which is|Actual|Expected|Value of): '
    - '^(?![\w.]*(?:Error|Exception): ).*(?i:\b(?:will retry|retrying|trying again|falling back))'

- cause: assertion
  level: failure
  pattern:
    - '^(?:AssertionError\b|assert )'
    - '^Failed: '
    - '^(?:\S+:\d+: Failure|\S+\(\d+\): error: .*)$'

- cause: disk_full
  pattern:
    - 'No space left on device|Disk quota exceeded|\bENOSPC\b'
    - 'insufficient shared memory \(shm\)|out of shared memory'
    - 'Error while creating shared memory segment|failed to extend /dev/shm/'
    - 'PytorchStreamWriter failed writing file|not enough space for /\S+|unexpected pos \d+ vs \d+'
    - 'Not enough (?:free )?disk space|[Nn]ot enough space (?:on|in) |unable to (?:write to|resize) file </torch_'

- cause: port_in_use
  pattern:
    - '(?i:address already in use)|\bEADDRINUSE\b'
    - 'The server socket has failed to (?:listen|bind)'
    - 'Failed to add port to server|Failed to start RPC server'

- cause: out_of_memory
  pattern:
    - '\btasks? (?P<ranks>[\d,-]+): Out Of Memory'
    - '(?P<message>(?:CUDA|HIP|XPU|NPU|MPS backend) out of memory)'
    - '\bOutOfMemoryError: |^(?:[\w.]+\.)?_?(?:Array)?MemoryError\b|std::bad_alloc'
    - '(?i:\bout[ -]of[ -]memory\b)(?! (?:\w+ ){0,3}(?:if|may|might|can)\b)'
    - '(?:cuda|hip)Error(?:MemoryAllocation|OutOfMemory)|CUDA_ERROR_OUT_OF_MEMORY|_STATUS_ALLOC_FAILED'
    - 'HSA_STATUS_ERROR_OUT_OF_RESOURCES|_ERROR_OUT_OF_(?:DEVICE|HOST)_MEMORY'
    - 'RESOURCE_EXHAUSTED: .*(?:[Aa]llocat|memory)|OOM when allocating'
    - "DefaultCPUAllocator: (?:can't allocate|not enough) memory|Cannot allocate memory"
    - 'Failed to (?:CUDA (?:host )?[cm]?alloc(?: async)?|[cm]alloc) \d+ bytes'
    - '\boom[-_]kill|\bOOMKilled\b|Exceeded (?:job|step) memory limit|exceeded memory limit'
    - 'due to the node running low on memory|Unable to allocate [\d.]+ ?[KMGTP]i?B|[Ff]ailed to allocate [\d.]+ ?[KMGT]i?B'
    - 'MPI_ERR_NO_MEM|Allocation would exceed memory limit|insufficient virtual memory'

- cause: device_fault
  pattern:
    - 'an illegal (?:memory access|instruction) was encountered|device-side assert triggered'
    - 'unspecified launch failure|(?:CUDA|HIP) error: misaligned address|the launch timed out and was terminated'
    - 'uncorrectable (?:ECC|NVLink) error|Invalid access of peer GPU memory'
    - 'CUDA_ERROR_(?:ILLEGAL_[A-Z]+|LAUNCH_FAILED|ECC_UNCORRECTABLE|NO_DEVICE|UNKNOWN|SYSTEM_[A-Z_]+)'
    - 'hipError(?:IllegalAddress|LaunchFailure|NoBinaryForGpu|NoDevice|InvalidDeviceFunction)'
    - 'Memory access fault by GPU|HW Exception by GPU|\bGPU Hang\b|HSA_STATUS_ERROR_[A-Z_]+'
    - 'NVRM: Xid|has fallen off the bus|GPU is lost|amdgpu.*(?:GPU reset|ring \S+ timeout|page fault)'
    - 'no kernel image is available|invalid device function|device kernel image is invalid'
    - 'No (?:CUDA|HIP) GPUs are available|no (?:CUDA|ROCm)-capable device is detected|Found no NVIDIA driver|no GPUs found'
    - 'CUDA driver version is insufficient|Driver/library version mismatch|system not yet initialized'
    - 'busy or unavailable|CUDA unknown error|(?:CUDA|HIP) error: unknown error|_ERROR_DEVICE_LOST'
    - 'amdgpu\b.*(?:sq_intr: error|VM_L2_PROTECTION_FAULT)|Unable to determine the device handle|\bXid \d+'
    - 'Unable to initialize backend .(?:cuda|rocm|gpu|tpu)|NVIDIA driver on your system is too old'
    - 'async fatal event|Failed to bind NVLink SHARP'
    - 'block: \[[\d,]+\], thread: \[[\d,]+\] Assertion'

- cause: import_error
  pattern:
    - '\b(?:ModuleNotFoundError|ImportError): '
    - '(?:Error|[Ee]rror)\b.*(?:undefined symbol: |cannot open shared object file)|error while loading shared libraries'
    - 'symbol lookup error|Could not load (?:this )?library'
    - "version .[A-Z]+_[\\d.]+' not found|python[\\d.]*: No module named "
    - 'Mismatched NCCL version detected|NCCL version mismatch with'
    - 'operator \w+::\w+ does not exist|numpy\.dtype size changed|cannot load MPI library'
    - 'compiled with different CUDA (?:major )?versions|jaxlib (?:is )?version \S+,? (?:is newer|but this)'

- cause: collective_mismatch
  pattern:
    - '(?P<message>Detected mismatch between collectives on ranks)'
    - 'Collectives differ in the following|Mismatch(?:ed)? (?:in|between) collective|[Cc]ollective mismatch'
    - 'op\.preamble\.length <= op\.nbytes|Received data size doesn.t match expected size'
    - 'MPI_ERR_TRUNCATE|[Mm]essage truncated|Message from rank \d+ and tag \d+ truncated|message sizes do not match across processes'
    - 'DDP expects same model across all ranks|appears not to match (?:sizes|strides) of the same param'
    - 'Mismatched \w+ (?:tensor shapes|operations|data types)|Mismatched (?:data types|collective operations)'
    - 'Detected a disagreement on list length|disagreement between rank|Bootstrap Root : mismatch in'

- cause: launcher
  pattern:
    - 'There are not enough slots available|All nodes which are allocated for this job are already filled'
    - '(?:mpirun|mpiexec|prterun)\S* (?:has detected an attempt to run as root|was unable to (?!cleanly|determine))'
    - '(?:mpirun|mpiexec|prterun)\S*: (?:Error: )?(?:unknown|unrecognized) option|unrecognized argument \S+$'
    - '\b(?:mpirun|mpiexec|torchrun|srun|orted|prted|hydra_pmi_proxy): (?:command )?not found'
    - '(?:ORTE|PRTE) was unable to reliably start|An ORTE daemon has unexpectedly failed'
    - 'A request was made to bind to|The value of the MCA parameter "plm_\w+" was set'
    - 'execvp error on file|execve\(\): |unable to launch \S+ proxy|Host key verification failed'
    - 'appears to have been direct launched using "srun"|OMPI was not built with SLURM'
    - 'PMI2?_Init (?:failed|returned)|PMIx?_Init failed|PMI2_Init failed to intialize'
    - '(?:srun|sbatch|salloc): (?:error|fatal): (?:Unable to|Invalid|Couldn.t find|cannot find|Batch job submission)'
    - 'srun: (?:unrecognized|invalid) option|srun: error: Task launch for \S+ failed'
    - '(?:torchrun|run\.py|launch\.py): error: '
    - 'Duplicate GPU detected|No available launching agents|A daemon (?:\(pid \d+\) )?died unexpectedly|Your job failed to map'
    - 'requested hosts (?:is|are) not included in the current allocation|Conflicting directives for \w+ policy'
    - 'There are no (?:allocated resources|available nodes allocated)|No nodes are available for this job'
    - 'The requested number of processes exceeds the allocated|Open MPI tried to (?:fork|launch) a'
    - 'The call to pmix_init_server\(\) failed|ORTE (?:does not know how to route|is unable to establish)'
    - 'Unsupported nproc_per_node value|Invalid nnodes|The rendezvous backend \S+ is not registered'
    - 'It looks like (?:orte|opal|prte|pmix)_init failed|A requested component was not found'
    - '(?:mpirun|mpiexec|prterun)\S* (?:could not find anything to do|does not support recursive calls)'
    - '(?:Open RTE|PRTE) (?:was unable to open the hostfile|detected a parse error in the hostfile)'
    - 'No executable was specified on the|Your job has requested (?:more|a conflicting)|Could not resolve hostname'
    - 'srun: error: (?:Application launch failed|.*[Pp]lugin|Only allocated|Step requested)|Unable to create step'
    - 'timeout waiting for task launch|aborted before step completely launched|task \d+ launch failed'
    - 'environment variable (?:RANK|WORLD_SIZE|MASTER_ADDR|MASTER_PORT) expected, but not set'

- cause: rendezvous
  level: wait
  pattern:
    - 'Barrier timed out.*(?:PjRT_Client_Connect|Wait_for_all_tasks_to_register)|with a different incarnation'

- cause: collective_timeout
  level: wait
  pattern:
    - 'Ranks? (?P<ranks>\d+(?:, \d+)*) failed to pass monitoredBarrier'
    - '(?P<message>Watchdog caught collective operation timeout: Work\w+\((?:SeqNum=\d+, )?OpType=\w+)'
    - 'Watchdog caught collective operation timeout|ran for \d+ milliseconds before timing out'
    - 'Timed out waiting \d+ms for (?:send|recv) operation|\b(?:Read|Write) timeout \['
    - 'Termination timeout for .* exceeded|Expected \d+ threads to join the rendezvous'
    - 'timed out in monitoredBarrier|Barrier timed out|Operation timed out!'
    - '\[(?P<ranks>[\d, ]+)\] finished collective #\d+, but didn.t join'
    - 'timed out in call to wait\(\)|Work\w+\(.*\) timed out|Timeout at NCCL work|[Cc]ollective \w* ?timed out'
    - 'One or more (?:tensors were submitted to be reduced|rank .* is stalled)'

- cause: hang
  level: limit
  pattern:
    - 'terminated or timed out after|Timing out after \d+ seconds and killing subprocesses'
    - '^Timeout \(\d+:\d\d:\d\d[.\d]*\)!|\*\*\*Timeout|^\d+ - \S+ \(Timeout\)'
    - 'DUE TO TIME LIMIT|has exceeded the maximum execution time|The action .* has timed out'
    - 'time limit for job execution has been reached|APPLICATION TIMED OUT'
    - "watchdog got stuck for \\d+ seconds|Heartbeat monitor timed out"
    - '^multiprocessing\.context\.TimeoutError|Watchdog.s? (?:hang|is stuck)|[Tt]est timed out after'
    - '\bTimeoutExpired: |Process completed with exit code 124\b|^timeout: sending signal'

- cause: rendezvous
  level: wait
  pattern:
    - 'Timed out after \d+ seconds waiting for clients|Timed out initializing process group'
    - 'The client socket has (?:timed out|failed to connect)|\bconnect\(\) timed out|failed to connect/validate to host'
    - '\bRendezvous(?:Timeout|Connection|State)Error\b|\bDistStoreError: '
    - 'Socket Timeout|(?:wait|barrier) timeout after \d+ms|Wait timeout for key|Timeout waiting for key'
    - 'connectFullMesh failed|Connect timeout|Unable to find (?:address for|interface for)'
    - '(?:gloo|socket|[Cc]onnect|Dist\w+Error|RuntimeError).*(?:Connection refused|No route to host|Network is unreachable)'
    - 'Bootstrap : no socket interface found|socket\w+: [Cc]onnect (?:to \S+ )?(?:failed|returned)|Call to connect returned'
    - 'GetKeyValue\(\) timed out|DEADLINE_EXCEEDED.*(?:RegisterTask|[Cc]onnect)|Gloo context initialization failed'
    - 'gloo/transport/\w+/(?:address|device)\.cc|address family mismatch|GlooDeviceFactory|makeDeviceFor'
    - 'Call to ibv_(?:create|modify|open|alloc)_\w+ failed|pair\.cc:\d+\] no error'
    - 'wrong magic|NET/\w+ : [Nn]o (?:usable listening )?interface found|MPI_ERR_UNREACH|Destination is unreachable'
    - 'network addresses of \(.*\) cannot be retrieved|unable to reach each other for MPI'

- cause: peer_lost
  level: victim
  pattern:
    - '(?i:connection (?:closed|reset) by (?:remote )?peer)|Socket closed|Socket unexpectedly closed'
    - 'ncclRemoteError|remote process exited|NCCL communicator was aborted|Application timeout caused pair closure'
    - '[Ff]ailed to recv, got 0 bytes|Connection was likely closed|Remote peer closed the connection|(?:gloo|NCCL WARN|Dist\w+Error|RuntimeError).*Broken pipe'
    - 'Got completion (?:from peer|with error)|MPI_ERR_PROC_FAILED|(?:ORTE|PRTE) has lost communication'
    - 'A critical communication path was lost|Failed to send RPC to coordination service'
    - 'stopped sending heartbeats|heartbeat timeout|another task died|RendezvousClosedError'
    - 'successfully reached monitoredBarrier, but|OFI poll failed|Endpoint timeout|[Tt]ransport retry count(?:er)? exceeded'
    - 'Socket recv failed while polling|[Pp]rocess failed, error stack|Communication error with rank|\bActorDiedError\b'
    - 'Horovod has been shut down|(?:dump signal|timeout) (?:from|due to a collective timeout from) (?:another )?rank'

# A signal that a process brings on itself.
- cause: crash
  level: failure
  pattern:
    - 'process rank (?P<ranks>\d+) with PID \S+ on node \S+ exited on signal (?:4|7|8|11)\b'
    - 'exit status of rank (?P<ranks>\d+): killed by signal (?:4|7|8|11)\b'
    - '\brank (?P<ranks>\d+) exited with code (?:132|135|136|139)\b'
    - '\brank (?P<ranks>\d+) died from signal (?:4|7|8|11)\b'
    - '\bprocess (?P<ranks>\d+) terminated with signal SIG(?:SEGV|ILL|BUS|FPE)'
    - '\btasks? (?P<ranks>[\d,-]+): (?:Segmentation fault|Illegal instruction|Bus error|Floating point exception)'
    - '^exitcode *: -(?:4|7|8|11)\b|failed \(exitcode: -(?:4|7|8|11)\)'
    - '\bSIG(?:SEGV|ILL|BUS|FPE)\b|(?i:\bsignal(?: number)?:? \(?(?:4|7|8|11)\b)'
    - 'Segmentation (?:fault|violation)|Illegal instruction|\bBus error|Floating[ -]point exception|\bSegFault\b|\(SEGFAULT\)'
    - '(?i:(?:exit|return) ?(?:code|status):? (?:= )?(?:-11|-4|-7|-8|139|132|135|136)\b)'
    - 'double free or corruption|(?:free|malloc|munmap_chunk|realloc)\(\): |corrupted (?:size|double-linked)'
    - 'stack smashing detected|ERROR: AddressSanitizer|Caught signal number (?:4|7|8|11)\b'

# Errors of the device that are often a program's own fault, or follow from running out of memory.
- cause: device_fault
  level: failure
  pattern:
    - '\b(?:CUDA|Cuda|HIP|Hip) (?:runtime |driver )?(?:error|failure)\b|\b(?:CUDA_ERROR_[A-Z]|(?:hip|cuda)Error[A-Z])'
    - 'CU(?:BLAS|DNN)_STATUS_(?:EXECUTION_FAILED|INTERNAL_ERROR|NOT_INITIALIZED)|miopenStatus(?:Internal|Unknown)Error'
    - 'unhandled cuda error|== (?:cuda|hip)Success|rocBLAS error: |ncclUnhandledCudaError|\bnvml\w+\(.*\) failed'

- cause: assertion
  level: failure
  pattern:
    - "Assertion [`'].*' failed|\\bCheck failed: |\\b[Aa]ssert(?:ion)? fail(?:ed|ure)\\b|\\bASSERT FAILED\\b"

# A signal that may have been sent, or that follows from an error above it.
- cause: crash
  level: killed
  pattern:
    - 'process rank (?P<ranks>\d+) with PID \S+ on node \S+ exited on(?: signal (?!15\b|2\b)\d+| signal$|$)'
    - 'has exited due to process rank (?P<ranks>\d+) with PID|noticed that the job aborted'
    - 'is killed by signal: (?:Killed|Aborted)'
    - '\brank (?P<ranks>\d+) died from signal (?!15\b|2\b)\d+'
    - '\bprocess (?P<ranks>\d+) terminated with signal SIG(?!TERM|INT)'
    - '\btasks? (?P<ranks>[\d,-]+): (?:Aborted|Killed)'
    - '^exitcode *: -(?:6|9)\b|failed \(exitcode: -(?:6|9)\)'
    - '(?:died|killed|terminated|CRASHED|[Rr]eceived|[Cc]aught)\b.{0,20}(?:SIG(?:ABRT|KILL)\b|[Ss]ignal:? (?:6|9)\b)'
    - 'Fatal Python error: |Signal: Aborted|Aborted +\(core dumped\)|^Killed$|\d+ (?:Killed|Aborted)  |Subprocess aborted'
    - '^= +EXIT CODE: (?:4|6|7|8|9|11)$'
    - 'EXIT STRING: (?:Aborted|Killed)|(?i:KILLED BY SIGNAL: [69]\b)|(?i:(?:exit|return) ?(?:code|status):? (?:= )?(?:-6|-9|134|137)\b)'
    - "worker '\\w+' crashed while running|node down: Not properly terminated"
    - 'MPI_ABORT was invoked on rank (?P<ranks>\d+) in communicator MPI_COMM_WORLD'
    - 'called MPI_Abort\(MPI_COMM_WORLD, -?\d+\) - process (?P<ranks>\d+)'

# A launcher or a harness says that something failed, and not what.
- cause: unknown
  level: echo
  pattern:
    - '^exitcode *: [1-9]'
    - '\btasks? (?P<ranks>[\d,-]+): Exited with exit code'
    - '\b[Pp]rocess (?P<ranks>\d+) (?:terminated with exit code|exited with error code \d+ and exception)'
    - '^Process name: \[\[?[\w@.,-]+\]?,(?P<ranks>\d+)\]'
    - '\b(?:ChildFailedError|ProcessRaisedException|ProcessExitedException|SignalException|RemoteTraceback)\b'
    - '^(?:KeyboardInterrupt|SystemExit)\b|BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES'

- cause: launcher
  level: victim
  pattern:
    - 'An error occurred in MPI_Init|It looks like MPI_INIT failed|Fatal error in \w*_Init(?:_thread)?\b'

# Errors of communication, which a victim has as often as a culprit.
- cause: exception
  level: echo
  pattern:
    - '^RuntimeError: Process(?:es)? (?P<ranks>[\d ]+) exited with error code'
    - '^(?:[\w.]+\.)?(?:RuntimeError|Connection\w+Error)\b.*(?i:gloo/transport|socket|\bpeer\b|connect|TCPStore|barrier)'
    - '^what\(\): .*gloo/transport|NCCL WARN .*(?:[Ff]ail|[Ee]rror)'
    - 'Other MPI error|Unknown error class|MPI_ERR_(?:OTHER|INTERN|IN_STATUS)'
    - '^(?:[\w.]+\.)?(?:CalledProcessError|BrokenPipeError|EOFError|BrokenProcessPool|ExceptionGroup)\b'
    - '^RuntimeError: DataLoader worker .* exited unexpectedly'
    - '^(?!.*invalid (?:usage|argument)).*(?:NCCL (?:error|Error|failure|operation)\b|\bDist(?:Backend|Network)Error: )'
    - '\bnccl(?:System|Internal)Error'

- cause: exception
  level: failure
  pattern:
    - '^(?:[\w.]+\.)?(?:[A-Z]\w*(?:Error|Exception)|Exception)(?:: |:?$)'
    - 'C\+\+ exception with description|^what\(\): '
    - '\*\*\* An error occurred in MPI_|Fatal error in (?:P?MPI|internal)_\w+'
    - 'NCCL (?:error|Error|failure|operation)\b|function was called (?:before MPI_INIT|after MPI_FINALIZE)'
    - 'Attempting to use an MPI routine|\bpanicked at |^Fortran runtime error: '

- cause: exception
  level: echo
  pattern:
    - '\b[A-Z]\w*(?:Error|Exception): '

- cause: collective_timeout
  level: echo
  pattern:
    - 'Some NCCL operations have failed or timed out'

- cause: install
  level: echo
  pattern:
    - 'ERROR: (?:Failed building wheel|No matching distribution|Could not find a version|ResolutionImpossible)'
    - 'No solution found when resolving'

- cause: launcher
  level: echo
  pattern:
    - '^\[mpiexec@\S+\] .*(?:failed|error)|\bORTE_ERROR_LOG: |\bPMIX ERROR: |error: +mpi/pmi'
    - '^(?:srun|sbatch|salloc): (?:error|fatal): (?!.*\btasks? [\d,-]+: )'

- cause: assertion
  level: echo
  pattern:
    - '^\[  FAILED  \] \w'
