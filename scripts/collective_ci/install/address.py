"""Addresses, and the credentials that they may hold."""

import base64
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlsplit


def without_credentials(url: str) -> str:
    """The user of an SSH address stays: it is no secret, and the address needs it."""
    return re.sub(r"^((?:git\+)?https?://)[^/]*@", r"\1", url)


def publishable(url: str, mask: Callable[[str], str]) -> str:
    """As a lock or a report may hold it. The mask would take the user of an SSH address for a secret."""
    if login := re.match(r"ssh://[\w.-]+@", url):
        return login[0] + mask(url[login.end() :])
    return mask(without_credentials(url))


def secrets_in(url: str) -> list[str]:
    """Each spelling of the credentials of an address."""
    if not re.match(r"(git\+)?https?://", url):
        return []
    parts = urlsplit(url)
    found = [value for _, value in parse_qsl(parts.query) if len(value) >= 8]
    if parts.username is not None:
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        found += [parts.password or parts.username, base64.b64encode(pair.encode()).decode()]
    return found


def _server(url: str) -> tuple[str, str | None, int]:
    parts = urlsplit(url)
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


@dataclass(frozen=True)
class Index:
    url: str
    """Without credentials, ending in a slash."""
    credentials: tuple[bytes, bytes] | None = field(default=None, repr=False, compare=False)
    query: str = field(default="", repr=False, compare=False)

    @classmethod
    def parse(cls, text: str) -> "Index":
        parts = urlsplit(text.strip())
        plain = without_credentials(parts._replace(query="", fragment="").geturl())
        user, password = (unquote(part or "").encode() for part in (parts.username, parts.password))
        return cls(f"{plain.rstrip('/')}/", (user, password) if user or password else None, parts.query)

    def page(self, name: str = "") -> str:
        return self.url + (name and f"{name}/") + (self.query and f"?{self.query}")

    def credentials_for(self, url: str) -> tuple[bytes, bytes] | None:
        """A host that the index only links to gets none."""
        return self.credentials if _server(url) == _server(self.url) else None


def host(url: str) -> str:
    return urlsplit(url).hostname or ""
