"""Keep secrets out of everything that is written down."""

import os
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

MASK = "***"
#: Names more variables whose values are secret, separated by commas or white space.
MASK_VARIABLE = "COLLECTIVE_CI_MASK"

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|WEBHOOK|APIKEY|(API|ACCESS|PRIVATE)_KEY)(_|$)"
    r"|^COLLECTIVE_CI_NOTIFY$",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"(?<=://)[^/\s'\"]{1,2000}(?=@)")
# Masking a value such as `1` or `true` would wreck the text and hide nothing.
_SHORTEST_GUESSED, _SHORTEST_NAMED = 8, 4


def secret_names(environment: Mapping[str, str]) -> list[str]:
    """The variables that are declared secret, or are named like secrets."""
    declared = set(re.split(r"[,\s]+", environment.get(MASK_VARIABLE, "")))
    return [
        name
        for name, value in environment.items()
        if (name in declared and len(value) >= _SHORTEST_NAMED)
        or (_SECRET_NAME.search(name) and len(value) >= _SHORTEST_GUESSED)
    ]


class Masker:
    """Hides the environment's secrets, the given ones, and the credentials of any URL."""

    def __init__(self, *secrets: str, environment: Mapping[str, str] | None = None) -> None:
        environment = os.environ if environment is None else environment
        values = [*secrets, *(environment[name] for name in secret_names(environment))]
        lines = {line.strip() for value in values for line in value.splitlines()}
        spellings = {form for line in lines for form in (line, quote(line, safe=""), unquote(line))}
        self._secrets = sorted((s for s in spellings if len(s) >= _SHORTEST_NAMED), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return _USER_INFO.sub(MASK, text) if "@" in text else text
