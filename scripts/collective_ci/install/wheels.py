"""Choose the night's packages, from the indexes or from a lock, and put them in the environment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from collective_ci.install.address import Index, publishable
from collective_ci.install.builds import Build
from collective_ci.install.catalog import Catalog
from collective_ci.install.environment import Environment
from collective_ci.install.job import Job
from collective_ci.install.lock import Lock, Locked, restore, write_lock
from collective_ci.install.pip import Pip
from collective_ci.install.placing import Placer
from collective_ci.install.plan import Plan
from collective_ci.install.requirements import name_of
from collective_ci.install.resolver import Resolver
from collective_ci.install.views import Rules
from collective_ci.model.install import LOCK_FILE, Package


class Wheels:
    def __init__(self, job: Job, pip: Pip, plan: Plan) -> None:
        self.job = job
        self.pip = pip
        self.environment: Environment = pip.environment
        self.plan = plan
        self.locked: dict[str, Locked] = {}
        self._gateway = pip.gateway
        self._catalog: Catalog = pip.gateway.catalog
        self.placer = Placer(job, pip, self._catalog)

    def hold(self, packages: Iterable[Locked]) -> Rules:
        """From now on uv sees only these files for these packages."""
        held = {locked.package.name: locked.build for locked in packages if locked.build}
        self._gateway.view = rules = Rules(
            self.plan, self._catalog, held, check_age=self.job.request.check_age
        )
        return rules

    def _adopt(self, packages: Iterable[Locked]) -> None:
        for locked in packages:
            self.locked[locked.package.name] = locked
            self.job.packages[locked.package.name] = locked.package

    def resolve(self) -> list[Locked]:
        """Returns what is new or has changed. What is verified already stays, and after a lock everything."""
        job = self.job
        job.step("resolving")
        kept = {n: p for n, p in self.locked.items() if p.package.verified or p.direct or job.request.lock}
        rules = self.hold(kept.values())
        if kept:
            # A branch may have moved since it was resolved.
            plain = [_without_address(r) if name_of(r) in kept else r for r in self.plan.requirements]
            rules.plan = replace(
                self.plan, requirements=(*plain, *(Requirement(p.requirement) for p in kept.values()))
            )
        resolution = Resolver(rules, self._gateway, self.pip, job.clock, job.scratch, job.mask).resolve()
        new = [
            p
            for p in resolution.packages
            if p.package.name not in kept and p != self.locked.get(p.package.name)
        ]
        self._adopt(new)
        job.notes += resolution.notes
        if resolution.failure:
            raise resolution.failure
        return new

    def restore(self, lock: Lock) -> list[Locked]:
        self.job.step(f"reading {lock.path}")
        entries = restore(lock, self.environment.target, self._index_for)
        packages = self.job.clock.map(lambda entry: self._found_again(*entry), entries)
        self._adopt(packages)
        return packages

    def _index_for(self, url: str) -> Index:
        """The lock has no credentials. The config's index of that address has."""
        known = (*(channel.index for channel in self.plan.channels), self.plan.default)
        return next((index for index in known if url.startswith(self.job.mask(index.url))), Index.parse(url))

    def _found_again(self, locked: Locked, look_up: bool) -> Locked:
        package, build = locked.package, locked.build
        if package.built:
            age = max(0, (self._catalog.moment.day - package.built).days)
            locked = replace(locked, package=package.model_copy(update={"age_days": float(age)}))
        if build and look_up:
            files = self._catalog.listing(build.file.index, package.name).files
            listed = next((file for file in files if file.filename == build.file.filename), build.file)
            file = replace(listed, sha256=build.file.sha256, yanked=False)
            locked = replace(locked, build=Build(build.name, build.version, file))
        given = next((r.url for r in self.plan.requirements if r.url and name_of(r) == package.name), None)
        for key, table in (locked.direct or {}).items():
            if given and "url" in table:
                locked = replace(locked, direct={key: table | {"url": self._unmasked(table["url"], given)}})
        return locked

    def _unmasked(self, locked: str, given: str) -> str:
        """The config's spelling of an address, which has the credentials, if it is the lock's address."""
        url = given.removeprefix("git+").partition("#")[0]
        spellings = (url, url.rpartition("@")[0])  # What follows the last `@` may be a git ref.
        return next((text for text in spellings if publishable(text, self.job.mask) == locked), locked)

    def install(self, packages: Sequence[Locked]) -> None:
        """Wheels first. What must be built comes second, and may choose its own build tools."""
        wheels = [locked for locked in packages if locked.build and locked.build.file.is_wheel]
        others = [locked for locked in packages if locked not in wheels]
        verified = [locked for locked in self.locked.values() if locked.package.verified]
        for group, held, doing, place in (
            (wheels, wheels, "installing", self.placer.install_wheels),
            (others, [*verified, *others], "building", self.placer.install),
        ):
            if group:
                self.job.step(f"{doing} {len(group)} package{'s' * (len(group) != 1)}")
                self.hold(held)
                place(group)

    def _hashes(self) -> Mapping[str, str]:
        files = {name: locked.build.file for name, locked in self.locked.items() if locked.build}
        return dict(zip(files, self.job.clock.map(self._catalog.digest, list(files.values())), strict=True))

    def prove_available(self) -> None:
        files = [locked.build.file for locked in self.locked.values() if locked.build]
        self.job.clock.map(self._catalog.store.file, files)

    def write_lock(self) -> None:
        job = self.job
        job.clock.doing = "hashing the wheels for the lock"
        packages = [replace(self.locked[name], package=self._described(name)) for name in sorted(self.locked)]
        path = job.request.out / LOCK_FILE
        write_lock(path, packages, self._hashes(), self.environment.target, job.date, job.mask)

    def _described(self, name: str) -> Package:
        """With the commit that was learned after the install, but never with a version that a hook chose."""
        package = self.locked[name].package
        return self.job.packages[name] if package.verified else package


def _without_address(requirement: Requirement) -> Requirement:
    plain = Requirement(str(requirement))
    plain.url = None
    return plain
