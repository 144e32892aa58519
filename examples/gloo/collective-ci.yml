# torch.distributed on gloo, against tonight's CPU build of PyTorch. It needs no GPU.
install:
  nightly:
    - index: ${NIGHTLY_INDEX:-https://download.pytorch.org/whl/nightly/cpu}
      packages: [torch]
  packages: [pytest]

suites:
  gloo:
    ranks: 2
    warm-ranks: true
    test-timeout: 5m
    collective-timeout: 2m
    min-tests: 2
    phases:
      - {name: collectives, run: pytest tests, timeout: 15m}
