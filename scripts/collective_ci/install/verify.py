"""Decide whether the resolved nightlies are recent enough."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from collective_ci.install.builds import Build, Moment
from collective_ci.install.plan import Channel, matches


@dataclass(frozen=True)
class Nightly:
    build: Build
    channel: Channel
    pins: Collection[tuple[str, Version]]
    """The exact versions that it requires."""


@dataclass(frozen=True)
class AgeCheck:
    failed: list[Nightly]
    """Too old, or of unknown age."""
    vouched: Mapping[str, str]
    """A package to the recent one that pins it."""
    allowed: list[str]
    """Undated, and let through by the config."""


def check_ages(nightlies: Sequence[Nightly], moment: Moment, allow_undated: Sequence[str]) -> AgeCheck:
    """A pin excuses an old upload, but never an old date in the version: that is an SDK left behind."""
    trusted = [n for n in nightlies if moment.is_fresh(n.build, n.channel.max_age)]
    doubtful = {n.build.name: n for n in nightlies if n not in trusted}
    vouched = {}
    for pinner in trusted:  # Grows as it is walked, so that a pin's own pins count.
        for name, version in sorted(pinner.pins):
            build = doubtful[name].build if name in doubtful else None
            if build and build.version == version and not build.dated_by_version:
                vouched[name] = pinner.build.name
                trusted.append(doubtful.pop(name))
    allowed = [name for name, n in doubtful.items() if not n.build.time and matches(name, allow_undated)]
    return AgeCheck([n for name, n in doubtful.items() if name not in allowed], vouched, allowed)
