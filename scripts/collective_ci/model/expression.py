"""`--only` and `select`: words joined by `and`, `or`, `not` and parentheses, as in pytest's `-k`."""

import re
from typing import Any

from collective_ci.errors import UsageError

Tree = list[Any]

# A test's parameters may hold anything, so a bracket runs to the last `]` before the next operator.
_TOKEN = re.compile(
    r""""((?:[^"\\]|\\.)*)"|([()])|([^\s()\[]*\[.*?\](?=\)*(?:$|\s+(?:and|or)\s))|[^\s()]+)"""
)
_DEEPEST = 50


def quote(test: str) -> str:
    """An expression that selects this very test."""
    if re.fullmatch(r"[\w./:\[\]=,+@-]+", test) and test not in ("and", "or", "not"):
        return test
    return '"' + re.sub(r'(["\\])', r"\\\1", test) + '"'


def _term(word: str, *, literal: bool) -> Tree:
    body = re.escape(word) if literal else ".*".join(map(re.escape, re.split(r"\*+", word)))
    # An id selects that test and its parameters, not every test whose name starts like it.
    exact = literal or "::" in word
    return ["term", word, rf"(?:^|/|(?<=::)|(?=::)){body}(?:$|\[|::)" if exact else f"(?i){body}"]


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(_TOKEN.finditer(text))[::-1]

    def _refuse(self, problem: str) -> UsageError:
        return UsageError(
            f"The test expression {self._text!r:.200} {problem}. Write it like `all_reduce and not slow`, "
            "and put an id with spaces in double quotes."
        )

    def _takes(self, operator: str) -> bool:
        if found := bool(self._tokens) and self._tokens[-1][0] == operator:
            self._tokens.pop()
        return found

    def _joined(self, operator: str, depth: int) -> Tree:
        operands: list[Tree] = []
        while not operands or self._takes(operator):
            operands.append(self._joined("and", depth) if operator == "or" else self._operand(depth))
        return [operator, *operands] if len(operands) > 1 else operands[0]

    def _operand(self, depth: int) -> Tree:
        if depth > _DEEPEST:
            raise self._refuse("nests too deeply")
        if self._takes("not"):
            return ["not", self._operand(depth + 1)]
        if self._takes("("):
            inner = self._joined("or", depth + 1)
            if not self._takes(")"):
                raise self._refuse("lacks a `)`")
            return inner
        if not self._tokens or self._tokens[-1][0] in (")", "and", "or"):
            raise self._refuse("lacks a word")
        token = self._tokens.pop()
        if token[1] is not None:
            return _term(re.sub(r"\\(.)", r"\1", token[1]), literal=True)
        return _term(token[0], literal=False)

    def parse(self) -> Tree:
        tree = self._joined("or", 0)
        if self._tokens:
            raise self._refuse(f"needs `and` or `or` before {self._tokens[-1][0]!r}")
        return tree


def compile_all(*expressions: str | None) -> Tree | None:
    """What the probe evaluates: a test must match every expression."""
    trees = [_Parser(text.strip()).parse() for text in expressions if text and text.strip()]
    return ["and", *trees] if trees else None
