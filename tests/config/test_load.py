import pytest

from collective_ci.errors import UsageError
from collective_ci.model.config.load import load_config

SUITE = "suites:\n  a:\n    phases: [{run: pytest}]\n"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **environment):
        (tmp_path / "my ci.yml").write_bytes(text.encode(encoding))
        return load_config(tmp_path / "my ci.yml", environment)

    return load


def with_key(line):
    return f"{SUITE}    {line}\n"


@pytest.mark.parametrize(
    ("line", "key", "fix"),
    [
        ("ranks: true", "ranks", "expected a number, found `true`"),
        ("retries: false", "retries", "expected a number, found `false`"),
        ("ranks: 0", "ranks", "Give a number of at least 1"),
        ("ranks: two", "ranks", "Write it in digits"),
        ("ranks: ${N}", "ranks", "$N is not set. Set it, or give a default"),
        ("timeout:", "timeout", "Give it one, or remove it"),
        ("timeout: 5 minutes", "timeout", "Write it like 90"),
        ("test_timeout: 5", "test_timeout", "Did you mean `test-timeout`?"),
        ("each: x", "each", "does not belong here"),
        ("launcher: mpi", "launcher", "Choose from: none, local, torchrun, mpirun, srun"),
        ("warm-ranks: maybe", "warm-ranks", "expected `true` or `false`"),
        ("env: [A=1]", "env", "expected `key: value` pairs"),
        ("env: {A: [1]}", "env.A", "Put it in quotes"),
        ("runs-on: true", "runs-on", "Put it in quotes"),
        ("runs-on: [[a]]", "runs-on[0]", "Put it in quotes"),
        ("setup: echo", "setup", "Start each entry with `- `"),
        ("setup: [{timeout: 1}]", "setup[0]", "`run` is missing"),
        ('launcher-args: "a \'b"', "launcher-args", "Close the quote"),
        ("collective-timeout: {t: x}", "collective-timeout.t", "not a duration"),
        ("scopes: {a/b: {}}", "scopes.a/b", "Use up to 80 letters"),
        ("scopes: {s: {phases: x}}", "scopes.s.phases", "choose from: tests"),
        ("phases: []", "phases", "duplicate key, see line 3"),
    ],
)
def test_an_error_is_one_line_with_the_file_the_key_and_the_fix(load, line, key, fix):
    with pytest.raises(UsageError) as refusal:
        load(with_key(line))
    (message,) = str(refusal.value).splitlines()
    assert f"my ci.yml, line 4: suites.a.{key}: " in message
    assert fix in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("# nothing\n", "the file is empty"),
        ("- a", "expected `key: value` pairs, found a list"),
        ("suites:\n  a:\n", "a suite needs a phase"),
        ("suites:\n\ta: 1", "line 2: .*Indent with spaces"),
        (f"```yaml\n{SUITE}```", "Remove the code fence on line 1"),
        (with_key("ranks:\xa02\n    retries: 1"), "Remove the no-break space on line 4"),
        (SUITE + "---\n", "Remove the `---`"),
        (with_key("select: 'x"), "Close the quote that opens on line 4"),
        (with_key(r'select: "\d"'), "Use single quotes"),
        (with_key(r'env: {A: "\0"}'), "not text"),
        (with_key("select: !!python/name:os.getcwd"), "as a tag"),
        ("a: &a [*a]", "past the limit"),
        pytest.param("- " * 5000, "not valid YAML", id="deep"),
        ("#" * 2_000_000, "over the limit"),
        ("suites: {a: {launcher: mpirun, phases: [{run: pytest -n 4}]}}", "xdist cannot run under"),
        ("suites: {a: {phases: [{name: x, run: a}, {name: x, run: b}]}}", "duplicate phase name"),
        ("suites: {a: {phases: [{run: a, each: '*.py'}]}}", "needs `{file}`"),
    ],
    ids=lambda value: value[:30],
)
def test_a_file_that_cannot_work_is_refused(load, text, complaint):
    with pytest.raises(UsageError, match=complaint):
        load(text)


def test_all_mistakes_are_reported_at_once(load):
    with pytest.raises(UsageError, match=r"(?s)ranks.*retries"):
        load(with_key("ranks: x\n    retries: y"))


def test_an_error_shows_no_secret(load, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2hunter2")
    with pytest.raises(UsageError, match=r"'\*\*\*' is not a duration"):
        load(with_key("timeout: ${MY_TOKEN}"), MY_TOKEN="hunter2hunter2")


def test_sections_with_nothing_under_them_are_empty(load):
    config = load(
        "install:\ndefaults:\ntriage:\nnotify:\n" + with_key("env:\n    setup:\n    scopes: {smoke: }")
    )
    assert (config.file.install, config.file.notify) == (None, ())
    assert config.suite("a", "smoke").phases["tests"].env == {}


@pytest.mark.parametrize(("value", "on"), [("", True), ("true", True), ("false", False), ("null", False)])
def test_the_preflight_key_alone_turns_it_on(load, value, on):
    assert (load(with_key(f"preflight: {value}")).suites["a"].preflight is not None) is on


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    text = with_key("env: {CITY: Zürich}")
    assert load(text.replace("\n", "\r\n"), encoding).suites == load(text).suites


def test_values_stay_as_they_were_typed(load):
    config = load("install: {python: 3.10}\n" + with_key("env: {A: 010, B: no, C: true, D: 1:30, E: null}"))
    assert config.file.install.python == "3.10"
    assert config.suites["a"].env == {"A": "010", "B": "no", "C": "true", "D": "1:30", "E": None}


def test_defaults_suite_phase_and_scope_apply_in_that_order(load):
    config = load("""
defaults: {timeout: 1m, retries: 1, ranks: 2, test-timeout: 1s, env: {A: d, B: d}}
suites:
  a:
    retries: 2
    ranks: 3
    env: {B: s}
    scopes: {smoke: {test-timeout: 9s}}
    phases: [{run: x, ranks: 4, test-timeout: 5s, env: {C: p}}]
""")
    phase = config.suite("a", "smoke").phases["tests"]
    assert (phase.timeout, phase.retries, phase.ranks, phase.test_timeout) == (60, 2, 4, 9)
    assert phase.env == {"A": "d", "B": "s", "C": "p"}


def test_anchors_merge_and_own_keys_win(load):
    config = load("suites:\n  a: &a {ranks: 2, retries: 1, phases: [{run: x}]}\n  b: {<<: *a, ranks: 4}")
    assert (config.suites["b"].ranks, config.suites["b"].retries) == (4, 1)


@pytest.mark.parametrize(
    ("text", "value"),
    [("${X}", "x"), ("${NO:-d}", "d"), ("${EMPTY:-d}", "d"), ("${NO:-${X}}!", "x!"), ("$${X} $X", "${X} $X")],
)
def test_variables_are_expanded(load, text, value):
    assert load(with_key(f"env: {{run: '{text}'}}"), X="x", EMPTY="").suites["a"].env == {"run": value}


def test_commands_are_left_to_the_shell(load):
    text = """
install: {before: '${X}'}
suites: {setup: {select: '${X}', setup: ['${X}', {run: '${X}'}], phases: [{run: '${X}'}]}}
"""
    config = load(text, X="x")
    suite = config.suites["setup"]
    assert {config.file.install.before, *(step.run for step in (*suite.setup, *suite.phases))} == {"${X}"}
    assert suite.select == "x"


def test_an_unset_variable_stops_only_the_job_that_uses_it(load):
    config = load("install: {packages: '${NAME}'}\n" + SUITE)
    assert list(config.suite("a").phases) == ["tests"]
    with pytest.raises(UsageError, match=r"line 1: install.packages: \$NAME is not set"):
        config.install_for("a")
