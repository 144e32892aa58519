# One GoogleTest binary under both bootstraps: a TCP store on rank 0, and MPI.
# On Debian: apt-get install cmake g++ libgtest-dev libopenmpi-dev openmpi-bin
defaults:
  setup:
    - {run: cmake -B build && cmake --build build, timeout: 10m}
  ranks: 3
  test-timeout: 60s
  min-tests: 2
  phases:
    - {name: collectives, run: build/collectives_test, timeout: 10m}

suites:
  tcpstore:
    launcher: local
  mpi:
    launcher: mpirun
