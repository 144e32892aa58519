"""Ask uv for the newest set of builds that fit together, and prove its answer."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from collective_ci.install import explain
from collective_ci.install.address import publishable
from collective_ci.install.builds import DAY, Build, Width
from collective_ci.install.clock import Clock
from collective_ci.install.dates import version_commit
from collective_ci.install.failure import InstallError
from collective_ci.install.gateway import Gateway
from collective_ci.install.git import web_address
from collective_ci.install.lock import Locked, direct_source, parse_toml
from collective_ci.install.metadata import repository_of
from collective_ci.install.plan import Channel
from collective_ci.install.requirements import name_of
from collective_ci.install.shell import Finished
from collective_ci.install.verify import AgeCheck, Nightly, check_ages
from collective_ci.install.views import Rules
from collective_ci.model.install import Package


@dataclass(frozen=True)
class Resolution:
    packages: list[Locked]
    notes: list[str]
    failure: InstallError | None = None
    """Set when a nightly is stale. The packages are still worth showing."""


@dataclass
class _Attempt:
    builds: list[tuple[Build, Channel | None]] = field(default_factory=list)
    addresses: list[Requirement] = field(default_factory=list)
    nightlies: list[Nightly] = field(default_factory=list)
    ages: AgeCheck = field(default_factory=lambda: AgeCheck([], {}, []))


@dataclass(frozen=True)
class Resolver:
    rules: Rules
    gateway: Gateway
    pip: Callable[..., Finished]
    """Runs `uv pip` for the environment, through the gateway."""
    clock: Clock
    scratch: Path
    mask: Callable[[str], str]

    def resolve(self) -> Resolution:
        self.gateway.view = self.rules
        attempts, refusal = self._attempts()
        if not attempts:
            raise self._unresolvable(refusal)
        sound = [attempt for attempt in attempts if not attempt.ages.failed]
        best = min(sound, key=self._lag) if sound else attempts[0]
        packages = [self._locked(*pair) for pair in best.builds] + self._addressed(best.addresses)
        packages.sort(key=lambda locked: locked.package.name)
        return Resolution(packages, self._notes(best), self._staleness(best.ages.failed))

    def _attempts(self) -> tuple[list[_Attempt], str]:
        attempts: list[_Attempt] = []
        refusal = ""
        for width in Width:
            sound = [attempt for attempt in attempts if not attempt.ages.failed]
            if sound and (width is Width.ALL or self._lag(sound[0]) == 0):
                break
            if width is not Width.NEWEST and not self.rules.would_differ(width):
                continue
            finished = self._compile(width)
            if finished.status:
                refusal = finished.log
            else:
                attempts.append(self._read(finished.answer))
        return attempts, refusal

    def _write(self, name: str, lines: Sequence[object]) -> Path:
        path = self.scratch / name
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    def _compile(self, width: Width, *also: str) -> Finished:
        rules, plan = self.rules, self.rules.plan
        rules.width = width
        known = rules.asked | {name_of(requirement) for requirement in plan.requirements}
        nightly = [name for name in sorted(known) if (c := plan.channel_for(name)) and c.kind == "nightly"]
        return self.pip(
            "compile",
            self._write("requirements.in", [*plan.requirements, *also]),
            f"--constraints={self._write('constraints.in', plan.constraints).as_uri()}",
            *("--no-header", "--no-annotate", "--no-sources"),
            *(f"--prerelease-package={name}=allow" for name in nightly),
        )

    def _read(self, answer: str) -> _Attempt:
        attempt, rules = _Attempt(), self.rules
        for requirement in map(Requirement, filter(str.strip, answer.splitlines())):
            name = name_of(requirement)
            versions = [Version(specifier.version) for specifier in requirement.specifier]
            if versions and (found := rules.find(name, versions[0])):
                attempt.builds.append(found)
            elif requirement.url and not rules.plan.channel_for(name):
                attempt.addresses.append(requirement)
            else:
                raise InstallError(
                    f"{name} has the wrong origin",
                    f"Another package asks for `{requirement}`, which is not on the index that {name} "
                    "must come from.\nRemove that package, or the binding.",
                )
        attempt.nightlies = [
            Nightly(build, channel, rules.catalog.pins(build.file))
            for build, channel in attempt.builds
            if channel and channel.kind == "nightly"
        ]
        if rules.check_age:
            attempt.ages = check_ages(attempt.nightlies, rules.catalog.moment, rules.plan.allow_undated)
        return attempt

    def _newest(self, nightly: Nightly) -> Build:
        return next(iter(self.rules.allowed(nightly.channel, nightly.build.name)), nightly.build)

    def _lag(self, attempt: _Attempt) -> float:
        """How far an answer is behind the newest builds, in seconds."""
        unpinned = [
            nightly for nightly in attempt.nightlies if nightly.build.name not in attempt.ages.vouched
        ]
        return sum((self._newest(n).recency[0] - n.build.recency[0]).total_seconds() for n in unpinned)

    def _locked(self, build: Build, channel: Channel | None) -> Locked:
        catalog = self.rules.catalog
        package = Package(name=build.name, version=str(build.version), origin=self.mask(build.file.index.url))
        if channel:
            age = catalog.moment.age(build)
            details = {
                "kind": channel.kind,
                "built": build.day,
                "age_days": None if age is None else round(age / DAY, 2),
                "commit": version_commit(build.version),
                "repository": repository_of(catalog.metadata(build.file)),
            }
            package = package.model_copy(update=details)
        return Locked(package, build)

    def _addressed(self, requirements: Sequence[Requirement]) -> list[Locked]:
        """Only uv's lock format has the version of a package that comes from an address of its own."""
        if not requirements:
            return []
        path = self._write("addresses.in", requirements)
        finished = self.pip("compile", path, "--no-deps", "--no-sources", "--format=pylock.toml")
        if finished.status:
            raise self._unresolvable(finished.log)
        given = {name_of(requirement): requirement.url for requirement in self.rules.plan.requirements}
        return [self._addressed_one(entry, given) for entry in parse_toml(finished.answer)["packages"]]

    def _addressed_one(self, entry: Mapping[str, str], given: Mapping[str, str | None]) -> Locked:
        direct = direct_source(entry) or {}
        table = next(iter(direct.values()))
        url = publishable(table["url"], self.mask) if "url" in table else None
        package = Package(name=entry["name"], version=entry.get("version", "0"), origin=url)
        if "vcs" in direct:
            details = {"kind": "git", "commit": table["commit-id"], "repository": web_address(url or "")}
            package = package.model_copy(update=details)
        elif "url" in table and (address := given.get(package.name)):
            table["url"] = address.partition("#")[0]
        return Locked(package, direct=direct)

    def _notes(self, attempt: _Attempt) -> list[str]:
        notes = [
            f"{name} is taken as recent because {by} pins it." for name, by in attempt.ages.vouched.items()
        ]
        notes += [f"{name} has no date, which allow-undated permits." for name in attempt.ages.allowed]
        for nightly in attempt.nightlies:
            build, newest = nightly.build, self._newest(nightly)
            if newest.day != build.day and build.name not in attempt.ages.vouched and not attempt.ages.failed:
                notes.append(f"{build.name} {newest.version} is newer, but does not fit the other packages.")
        return notes

    def _conflict(self, build: Build) -> str:
        """uv's reason for not taking a build."""
        finished = self._compile(Width.FRESH, f"{build.name}=={build.version}")
        if finished.status:
            return _indented(finished.log)
        ours = self._read(finished.answer).builds
        others = ", ".join(f"{b.name}=={b.version}" for b, channel in ours if channel and b != build)
        return f"  The newest versions of the other packages exclude it. It fits {others or 'older ones'}."

    def _staleness(self, failed: Sequence[Nightly]) -> InstallError | None:
        if not failed:
            return None
        (messages,) = self.clock.map(
            lambda _: [explain.stale(self.rules, n.channel, n.build, self._conflict) for n in failed], [None]
        )
        # The oldest alone: a frozen index is one fault, also when its companions go stale a day apart.
        oldest = min(failed, key=lambda nightly: (nightly.build.recency[0], nightly.build.name))
        return InstallError(f"{oldest.build.name} is not recent", "\n\n".join(messages), "stale_nightly")

    def _unresolvable(self, log: str) -> InstallError:
        if unfetched := _unfetched_repository(log):
            return unfetched
        rules, plan = self.rules, self.rules.plan
        named = sorted(rules.asked & set(re.findall(r"[a-z0-9][a-z0-9-]*", log)))
        for name in named:
            if (channel := plan.channel_for(name)) and not rules.first(name):
                return self.clock.map(lambda pair: explain.missing(rules, *pair), [(channel, name)])[0]
        hints = [
            f"{plan.default.url} has no {name} for Python {rules.catalog.target.version} on this platform."
            for name in named
            if not rules.first(name) and not rules.second(name)
        ]
        asked = {name_of(requirement) for requirement in plan.requirements}
        lines = itertools.chain(["The packages cannot be resolved:", _indented(log)], hints)
        return InstallError(
            f"cannot resolve {', '.join(name for name in named if name in asked) or 'the packages'}",
            "\n".join(lines) + "\nCheck the names and the versions that are asked for.",
        )


def _unfetched_repository(log: str) -> InstallError | None:
    package = re.search(r"`(\S+) @ git\+([^`]+)`", log)
    if not (package and "Git operation failed" in log):
        return None
    said_by_git = log.rpartition("--- stderr")[2]
    return InstallError(
        f"cannot fetch {package[1]}",
        f"Cannot fetch {package[1]} from {package[2]}:\n{_indented(said_by_git)}\n"
        "Check the address and the ref. A private repository needs https://USER:${TOKEN}@HOST/PATH.",
    )


def _indented(log: str) -> str:
    noise = ("Using ", "error: No solution", "warning: Requirements file")
    lines = [line.strip() for line in log.splitlines() if not line.startswith(noise)]
    return "\n".join(f"  {line.removeprefix('cause: ')}" for line in lines if line)
