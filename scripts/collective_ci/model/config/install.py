"""The `install` section."""

from collective_ci.model.config.base import Command, Duration, Section, Strings


class IndexEntry(Section):
    index: str
    packages: Strings
    max_age: Duration | None = None


class GitPackage(Section):
    package: str
    url: str
    ref: str = "HEAD"


class InstallConfig(Section):
    python: str | None = None
    before: Command | None = None
    max_age: Duration = 3 * 86400
    nightly: tuple[IndexEntry, ...] = ()
    default_index: str | None = None
    packages: Strings = ()
    requirements: Strings = ()
    pinned: tuple[IndexEntry, ...] = ()
    git: tuple[GitPackage, ...] = ()
    project: Strings = ()
    after: Command | None = None
    timeout: Duration = 3600
    """The limit on the whole install, hooks included."""
