"""The file behind $COLLECTIVE_CI_ENV, through which hooks and `setup` export variables."""

import re
from pathlib import Path

from collective_ci.errors import UsageError
from collective_ci.model.files import read_text

EXPORTS_VARIABLE = "COLLECTIVE_CI_ENV"

_ENTRY = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)(=|<<)(.*)")


def parse_exports(text: str, source: str) -> dict[str, str]:
    """`NAME=value` lines, and `NAME<<END` blocks for values of several lines."""
    exports = {}
    lines = enumerate(text.split("\n"), 1)
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        entry = _ENTRY.fullmatch(line.lstrip())
        if not entry or "\0" in line:
            raise UsageError(f"{source}, line {number}: this is not a variable. Write NAME=value.")
        name, operator, value = entry.groups()
        if operator == "<<":
            block = []
            for _, inner in lines:
                if inner == value:
                    break
                block.append(inner)
            else:
                raise UsageError(f"{source}, line {number}: the block of {name} has no end line. Add it.")
            value = "\n".join(block)
        exports[name] = value
    return exports


def read_exports(path: Path) -> dict[str, str]:
    return parse_exports(read_text(path, 1024 * 1024), f"${EXPORTS_VARIABLE}") if path.exists() else {}
