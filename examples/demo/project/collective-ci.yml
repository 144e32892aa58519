install:
  python: ${COLLECTIVE_CI_PYTHON}
  default-index: ${DEMO_INDEX}/releases/
  max-age: 7d # the demo's first night is two days back
  nightly:
    - index: ${DEMO_INDEX}/nightly/
      packages: [tally]
  packages: [mpi4py, mpich, pytest]

suites:
  tally:
    launcher: mpirun
    ranks: 3
    test-timeout: 60s
    min-tests: 3
    phases:
      - {name: mpi, run: pytest tests, timeout: 5m}
