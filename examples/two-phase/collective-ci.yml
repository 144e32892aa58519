# A multi-rank CPU nightly in DeepSpeed's style: the tests start their own ranks from a pool.
# Most run side by side; those marked `sequential` follow, whatever happened to the first phase.
install:
  preset: pytorch:cpu
  packages: [pytest, pytest-xdist]

suites:
  cpu:
    ranks: 2 # sets LOCAL_SIZE, which the harness takes for its number of devices
    multi-rank-only: true
    test-timeout: 5m
    collective-timeout: 2m
    min-tests: 2
    phases:
      - {name: parallel, run: pytest tests -n 2 -m "not sequential", timeout: 120m}
      - {name: sequential, run: pytest tests -m sequential, timeout: 25m}
