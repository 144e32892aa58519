import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from collective_ci.diagnose.fingerprint import fingerprint
from tests.diagnose.seeded import seeded

TEMPLATES = [
    (
        "peer_lost",
        "[rank{n}]: RuntimeError: [{folder}/gloo/pair.cc:{n}] Connection closed by peer [{ip}]:{port}",
    ),
    ("peer_lost", "NCCL WARN socketProgress: Connection closed by remote peer {host}<{port}>"),
    (
        "rendezvous",
        "The client socket has timed out after {n}ms while trying to connect to ({host}, {port}).",
    ),
    ("rendezvous", "TCP client failed to connect/validate to host {host}:{port} - timed out (try={n})"),
    ("crash", "mpirun noticed that process rank {n} with PID {port} on node {host} exited on signal 11"),
    ("launcher", "[proxy:0@{host}] HYDU_create_process (launch.c:{n}): execvp error on file ./bench"),
    ("launcher", "srun: error: Task launch for StepId={n}.0 failed on node {host}: Unable to layout tasks"),
    ("assertion", "assert tensor({values}) == {number}"),
    ("assertion", "AssertionError: assert '{word}' == 'ok'"),
    (
        "assertion",
        "{folder}/ops_test.cc:{n}: Failure\nThe difference between a and b is {number}, which exceeds",
    ),
    ("exception", "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/tmp{word}/store'"),
    (
        "exception",
        "TypeError: <Work object at {address}> on cuda:{n} took {number} s at 2026-11-03 01:41:07.{n}",
    ),
    ("import_error", "ImportError: {folder}/libtorch_hip.so: undefined symbol: ncclCommResume"),
    ("device_fault", "Memory access fault by GPU node-{n} (Agent handle: {address}) on address {address}."),
]
words = st.text("abcdefghijklmnopqrstuvwxyz0123456789", min_size=8, max_size=8)
numbers = st.one_of(st.integers(-(10**9), 10**9), st.floats())
nights = st.fixed_dictionaries(
    {
        "n": st.integers(0, 4095),
        "port": st.integers(1024, 65535),
        "ip": st.ip_addresses(),
        "host": st.one_of(
            words, st.sampled_from(["heron", "gpu-7.example.test", "10.0.0.4", "3fa91c07be52"])
        ),
        "folder": st.one_of(words.map("/srv/runner-{}/work".format), words.map("/tmp/build-{}".format)),
        "address": st.integers(0, 2**48).map(hex),
        "word": words,
        "number": numbers,
        "values": st.lists(numbers, min_size=1, max_size=5),
    }
)


@seeded(60)
@given(nights, nights)
def test_the_same_fault_on_another_night_has_the_same_fingerprint(one, other):
    for cause, template in TEMPLATES:
        first, second = template.format(**one), template.format(**other)
        assert fingerprint(cause, first, "t.py::t") == fingerprint(cause, second, "t.py::t"), (first, second)


@seeded(60)
@given(nights)
def test_different_faults_never_share_a_fingerprint(night):
    assert len({fingerprint(cause, text.format(**night)) for cause, text in TEMPLATES}) == len(TEMPLATES)


@seeded(60)
@given(st.text(st.characters()), st.none() | st.text())
def test_any_text_has_a_fingerprint(message, test):
    assert re.fullmatch("1:[0-9a-f]{16}", fingerprint("exception", message, test))


@pytest.mark.parametrize(
    ("cause", "one", "other"),
    [
        ("crash", "Rank 1 died of SIGSEGV.", "Rank 1 died of SIGILL."),
        ("crash", "The command exited with code 3.", "The command exited with code 4."),
        ("exception", "OSError: [Errno 5] failed", "OSError: [Errno 13] failed"),
        ("exception", "KeyError: 'lr'", "KeyError: 'step'"),
        ("exception", "no attribute 'float8_e4m3'", "no attribute 'float8_e5m2'"),
        (
            "import_error",
            "undefined symbol: _ZN3c104cuda9SetDeviceEi",
            "undefined symbol: _ZN3c104cuda9GetDeviceEPi",
        ),
        ("import_error", "libamdhip64.so.6: cannot open", "librccl.so.1: cannot open"),
        ("collective_timeout", "WorkNCCL(OpType=ALLREDUCE)", "WorkNCCL(OpType=BROADCAST)"),
        ("device_fault", "NVRM: Xid (PCI:0000:3b:00): 79, pid=1", "NVRM: Xid (PCI:0000:3b:00): 48, pid=1"),
    ],
)
def test_another_signal_symbol_errno_or_collective_is_another_fault(cause, one, other):
    assert fingerprint(cause, one) != fingerprint(cause, other)


@pytest.mark.parametrize(
    ("cause", "one", "other"),
    [
        ("out_of_memory", "CUDA out of memory. Process 7 has 1 GiB.", "CUDA out of memory. 2 GiB is free."),
        ("assertion", "t.cc:7: Failure\nValue of: ready\n  Actual: false", "Value of: ready"),
        ("assertion", "AssertionError:\nArrays differ\n\nMismatched: 1", "AssertionError:\nArrays differ"),
    ],
)
def test_what_surrounds_a_message_is_no_part_of_the_fault(cause, one, other):
    assert fingerprint(cause, one) == fingerprint(cause, other)


def test_a_signal_is_one_fault_in_every_spelling():
    spellings = [
        "Ranks 0-1, 3 died of SIGSEGV.",
        "exitcode  : -11",
        "EXIT CODE: 139",
        "=   EXIT CODE: 11",
        "Segmentation fault",
    ]
    assert len({fingerprint("crash", text) for text in spellings}) == 1


def test_a_stuck_test_has_one_fingerprint_whichever_limit_ended_it():
    hang = fingerprint("hang", "hung for 60 s", "t.py::a")
    assert hang == fingerprint("collective_timeout", "Timed out", "t.py::a")
    assert hang == fingerprint("collective_mismatch", "deadlock", "t.py::a", stuck=True)
    assert hang != fingerprint("hang", "hung for 60 s", "t.py::b")


@pytest.mark.parametrize(
    ("one", "other"), [("t.py::a[1-x::y]", "t.py::a[2]"), ("Small/Ring.sum/0", "Large/Ring.sum/3")]
)
def test_parameters_of_one_test_share_a_fingerprint(one, other):
    assert fingerprint("assertion", "assert 0", one) == fingerprint("assertion", "assert 0", other)


@pytest.mark.parametrize(("one", "other"), [("a/test.py", "b/test.py"), ("t.py::A::a", "t.py::B::a")])
def test_tests_that_differ_in_their_file_or_class_do_not(one, other):
    assert fingerprint("hang", "", one) != fingerprint("hang", "", other)


def test_a_fault_of_the_machine_is_one_however_many_tests_it_fails():
    assert fingerprint("disk_full", "No space", "t.py::a") == fingerprint("disk_full", "No space", "t.py::b")
    assert fingerprint("exception", "KeyError", "t.py::a") != fingerprint("exception", "KeyError", "t.py::b")


@pytest.mark.parametrize(
    ("arguments", "pinned"),
    [
        (("hang", "", "tests/test_pg.py::test_shrink[2]"), "1:cc908653f6002ec0"),
        (("crash", "Rank 1 died of SIGSEGV.", "t.py::a"), "1:419fec6b53737570"),
        (("crash", "The command exited with code 3."), "1:180ab427435f6dfc"),
        (("assertion", "AssertionError: assert [1.5, 2] == 'x'", "Ring.sum"), "1:265f29d39c6053b1"),
        (
            ("import_error", "ImportError: /v/lib/libtorch.so: undefined symbol: ncclCommResume"),
            "1:521ed809dbd7eb62",
        ),
        (
            ("exception", "OSError: [Errno 5] /tmp/x on host n1 at [::1]:4000 after 3 ms", "t.py::a"),
            "1:f46aee0fb5590d47",
        ),
    ],
)
def test_fingerprints_stay_as_they_are_since_open_issues_hold_them(arguments, pinned):
    assert fingerprint(*arguments) == pinned


@pytest.mark.parametrize(
    ("message", "faults"),
    [
        ("AttributeError: module 'torch.distributed' has no attribute 'reduce_op'", 1),
        ("TypeError: all_reduce() got an unexpected keyword argument 'tag'", 1),
        ("AttributeError: 'NoneType' object has no attribute 'wait'", 2),
        ("ValueError: bad size", 2),
    ],
)
def test_a_changed_interface_is_one_fault_in_any_number_of_tests(message, faults):
    assert len({fingerprint("exception", message, f"t.py::test_{name}") for name in "ab"}) == faults
