"""The rules that give a line of a log its cause: the user's, then those in rules.yml."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import compress, count
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import BeforeValidator, Field, TypeAdapter
from pydantic_core import SchemaValidator, core_schema

from collective_ci.diagnose.log_lines import strip_prefixes
from collective_ci.model.config.base import Regex, Section, listed
from collective_ci.model.config.document import read_yaml
from collective_ci.model.verdict import Cause

#: How near a line is to the start of the trouble, nearest first.
Level = Literal["root", "failure", "wait", "limit", "killed", "victim", "echo"]

_BUILT_IN = Path(__file__).with_name("rules.yml")
#: Lines that lead to an exception, whatever it is called.
_LEADS = (r"Traceback \(most recent call last\)", r"(?m:(?:^|[ :])E   )", "srun: |local_rank: ")
# What Rust's engine lacks or is slow at. Leaving it out only lets more lines through.
_LOOSENINGS = (
    (r"\(\?<?[!=](?:\\.|[^()\\]|\((?:\\.|[^()\\])*\))*\)|\\b|(?<![\[\\])\^|(?<!\\)\$", ""),
    (r"\(\?P<\w+>", "(?:"),
)


class Rule(Section):
    cause: Cause | Literal["ignore"]
    """What a matching line means. With `ignore`, nothing."""
    pattern: Annotated[tuple[Regex, ...], BeforeValidator(listed), Field(min_length=1)]
    """Regular expressions, searched in each line. The group `ranks` marks the ranks at fault, and
    the group `message` the part that identifies the fault."""
    level: Level = "root"
    """Among the lines of a log, the one at the highest level gives the cause."""


def _loosen(pattern: str) -> str:
    for unwanted, replacement in _LOOSENINGS:
        pattern = re.sub(unwanted, replacement, pattern)
    # Unicode classes make the automaton many times larger.
    return pattern.replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]")


def _sieve(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Whether any pattern may match a text. pydantic's engine, Rust's, tries them all in one pass."""
    schema = core_schema.str_schema(pattern="|".join(f"(?:{_loosen(pattern)})" for pattern in patterns))
    return SchemaValidator(schema).isinstance_python


class Rules:
    def __init__(self, user: Sequence[Rule], built_in: Sequence[Rule]) -> None:
        self.user = tuple(user)
        self.built_in = tuple(built_in)
        self._user_patterns = [(rule, re.compile(pattern)) for rule in user for pattern in rule.pattern]

    @cached_property
    def _sieves(self) -> list[tuple[Rule, Callable[[str], bool]]]:
        return [(rule, _sieve(rule.pattern)) for rule in self.built_in]

    @cached_property
    def may_match(self) -> Callable[[str], bool]:
        """A quick test, of one line or of many, that is never false where a built-in rule gives a cause."""
        patterns = [pattern for rule in self.built_in if rule.cause != "ignore" for pattern in rule.pattern]
        return _sieve([*patterns, *_LEADS])

    def narrow_sieve(self, wanted: Callable[[Rule], bool]) -> Callable[[str], bool]:
        """Like `may_match`, for some of the rules."""
        rules = [rule for rule in self.built_in if rule.cause != "ignore" and wanted(rule)]
        return (
            _sieve([pattern for rule in rules for pattern in rule.pattern]) if rules else lambda text: False
        )

    def user_candidates(self, text: str, lines: Sequence[str]) -> Iterator[int]:
        """The lines of a text that a user's rule may match."""
        for rule, pattern in self._user_patterns:
            if rule.cause == "ignore":
                continue
            if re.search(r"(?<![\[\\])\^|\$|\\[AZ]|\(\?<?!", pattern.pattern):
                # Anchors refer to the line without its prefixes.
                bare = (strip_prefixes(line).text.strip() for line in lines)
                yield from compress(count(), map(pattern.search, bare))
            elif pattern.search(text):
                yield from compress(count(), map(pattern.search, lines))

    def match_user(self, text: str) -> tuple[Rule, re.Match[str]] | None:
        for rule, pattern in self._user_patterns:
            if match := pattern.search(text):
                return rule, match
        return None

    def match_built_in(self, text: str, *, raised: bool = False) -> tuple[Rule, re.Match[str]] | None:
        """A line that is known to have been raised is an error even if it reads like a warning."""
        for rule, sieve in self._sieves:
            if sieve(text) and not (raised and rule.cause == "ignore"):
                for pattern in rule.pattern:
                    if match := re.search(pattern, text):
                        return rule, match
        return None


def read_user_rules(path: Path) -> tuple[Rule, ...]:
    document = read_yaml(path)
    return document.validate(TypeAdapter(tuple[Rule, ...]), document.data or ())


@lru_cache(maxsize=16)
def _build(user: tuple[Rule, ...]) -> Rules:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    entries = yaml.load(_BUILT_IN.read_text(encoding="utf-8"), loader)
    # The tests validate these. Doing so here would compile hundreds of patterns on every start.
    built_in = [Rule.model_construct(**entry | {"pattern": tuple(entry["pattern"])}) for entry in entries]
    return Rules(user, built_in)


def build_rules(user: Sequence[Rule] = ()) -> Rules:
    return _build(tuple(user))


def load_rules(user_file: Path | None = None) -> Rules:
    return build_rules(read_user_rules(user_file) if user_file else ())
