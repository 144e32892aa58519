# One test file under every launcher. Run one of them with `collective-ci run mpirun`.
# The environment needs pytest, numpy, torch, and mpi4py for the MPI that starts it.
defaults:
  ranks: 3
  test-timeout: 2m
  collective-timeout: 60s
  min-tests: 2
  phases:
    - {name: collectives, run: pytest tests, timeout: 10m}

suites:
  local: {launcher: local}
  torchrun: {launcher: torchrun}
  mpirun: {launcher: mpirun}
  srun: {launcher: srun, launcher-args: --nodes=2} # add --mpi=pmi2 or --mpi=pmix for the MPI bootstrap
