"""The extra variables that a workflow hands to every command, as NAME=value lines."""

import os

from collective_ci.cli import github
from collective_ci.model.exports import parse_exports
from collective_ci.model.secrets import MASK_VARIABLE

EXTRA_VARIABLE = "COLLECTIVE_CI_EXTRA_ENV"
SECRET_VARIABLE = "COLLECTIVE_CI_SECRET_ENV"


def _take(variable: str) -> dict[str, str]:
    return parse_exports(os.environ.pop(variable, "").replace("\r\n", "\n"), f"${variable}")


def adopt() -> dict[str, str]:
    """Put them into this process's environment, and return those that are no secret."""
    extra, secret = _take(EXTRA_VARIABLE), _take(SECRET_VARIABLE)
    os.environ.update({**extra, **secret})
    if secret:
        os.environ[MASK_VARIABLE] = " ".join([os.environ.get(MASK_VARIABLE, ""), *secret]).strip()
    # The runner knows the secret only as whole lines, names included.
    lines = (line.strip() for value in secret.values() for line in value.splitlines())
    for line in filter(None, lines) if github.in_actions() else ():
        print(f"::add-mask::{line.replace('%', '%25')}")
    return extra
