"""The slow tests go first, so that quick ones fill the end of a run and no worker is left alone."""

SLOW_FIRST = (
    "tests/run/test_fault_matrix.py",
    "tests/actions/test_under_act.py",
    "tests/project/test_examples.py",
    "tests/run/",
    "tests/bisection/",
    "tests/preflight/",
    "tests/install/",
    "",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [item.nodeid.startswith(start) for start in SLOW_FIRST].index(True))
