"""Read a YAML file strictly, and say in the file's own terms what is wrong with it."""

import difflib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from collective_ci.errors import UsageError
from collective_ci.model.files import read_text
from collective_ci.model.secrets import Masker

SIZE_LIMIT = 1024 * 1024
_VALUE_LIMIT = 200_000
_DEPTH_LIMIT = 20
_MERGE_TAG = "tag:yaml.org,2002:merge"

Location = tuple[str | int, ...]
_Value = TypeVar("_Value")


def key_path(location: Sequence[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


@dataclass(frozen=True)
class YamlDocument:
    """Numbers and dates stay text until a key's type asks for them, so `python: 3.10` is not 3.1."""

    path: Path
    data: Any
    lines: dict[Location, int]

    def where(self, location: Location) -> str:
        prefixes = (location[:length] for length in range(len(location), 0, -1))
        line = next((self.lines[prefix] for prefix in prefixes if prefix in self.lines), None)
        place = f"{self.path}, line {line}" if line else str(self.path)
        return f"{place}: {key_path(location)}" if location else place

    def error(self, location: Location, problem: str) -> UsageError:
        return UsageError(Masker()(f"{self.where(location)}: {problem}."))

    def validate(self, adapter: TypeAdapter[_Value], data: Any) -> _Value:
        try:
            return adapter.validate_python(data)
        except ValidationError as error:
            known = set(_property_names(adapter.json_schema()))
            problems = {self._describe(details, known): None for details in error.errors()[:10]}
            raise UsageError(Masker()("\n".join(problems))) from error

    def _describe(self, details: ErrorDetails, known: set[str]) -> str:
        # A location also names the members of unions, which are not in the file.
        location: Location = ()
        for part in details["loc"]:
            if (*location, part) in self.lines:
                location += (part,)
        last = str(details["loc"][-1]) if details["loc"] else ""
        return f"{self.where(location)}: {_problem(details, last, known)}."


def _problem(details: ErrorDetails, key: str, known: set[str]) -> str:
    kind, given = details["type"], details["input"]
    if kind == "extra_forbidden":
        if key in known:
            return "this key does not belong here. Check its indentation, or see docs/config.md"
        close = difflib.get_close_matches(key, sorted(known), n=1)
        return f"unknown key. Did you mean `{close[0]}`" if close else "unknown key. See docs/config.md"
    if kind == "missing":
        return f"the key `{key}` is missing. Add it"
    if isinstance(given, str) and (unset := re.search(r"\$\{(\w+)\}", given)):
        return f"${unset[1]} is not set. Set it, or give a default: ${{{unset[1]}:-value}}"
    if kind == "value_error":
        return details["msg"].removeprefix("Value error, ")
    if kind in ("model_type", "dict_type"):
        return f"expected `key: value` pairs, found {given!r:.60}. Check the indentation"
    if kind in ("tuple_type", "list_type"):
        return f"expected a list, found {given!r:.60}. Start each entry with `- `"
    return f"{details['msg'].replace('Input should', 'this should')}, not {given!r:.60}"


def _property_names(schema: Any) -> Iterator[str]:
    for definition in (schema, *schema.get("$defs", {}).values()):
        yield from definition.get("properties", ())


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Location, int] = {}
        self._values = 0

    def _refuse(self, node: yaml.Node, problem: str) -> UsageError:
        return UsageError(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")

    def value(self, node: yaml.Node, location: Location, depth: int = 0) -> Any:
        self._values += 1
        if self._values > _VALUE_LIMIT or depth > _DEPTH_LIMIT:
            raise self._refuse(node, "this nests or expands past the limit. Check its anchors and brackets")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*location, i): n.start_mark.line + 1 for i, n in enumerate(node.value)})
            return [self.value(item, (*location, i), depth + 1) for i, item in enumerate(node.value)]
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self._refuse(node, f"YAML reads {node.tag!r} as a tag. Put the value in quotes")
        if node.tag.endswith(":null"):
            return None
        if node.tag.endswith(":bool") and node.value in ("true", "false"):
            return node.value == "true"
        return node.value

    def _mapping(self, node: yaml.MappingNode, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if key_node.tag == _MERGE_TAG:
                merged = self._merged(value_node, location, depth) | merged
                continue
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._refuse(key_node, "a key must be plain text. Put values with braces in quotes")
            key = key_node.value
            here = (*location, key)
            if key in own:
                first = self.lines[here]
                raise self._refuse(key_node, f"{key_path(here)}: duplicate key, see line {first}. Keep one")
            self.lines[here] = key_node.start_mark.line + 1
            own[key] = self.value(value_node, here, depth)
        return merged | own

    def _merged(self, node: yaml.Node, location: Location, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise self._refuse(source, "`<<` merges mappings only. Point it at one")
            merged = self.value(source, location, depth) | merged
        return merged


def read_yaml(path: Path) -> YamlDocument:
    return parse_yaml(path, read_text(path, SIZE_LIMIT))


def parse_yaml(path: Path, text: str) -> YamlDocument:
    try:
        node = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(
            f"{path}, line {line}: this is not valid YAML: {error.problem}. "
            "Indent with spaces, and quote values that hold `: `, `*` or braces."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        problem = str(error).splitlines()[0]
        raise UsageError(f"{path} is not valid YAML: {problem}. Check that it is the right file.") from error
    reader = _Reader(path)
    return YamlDocument(path, reader.value(node, ()) if node else None, reader.lines)
