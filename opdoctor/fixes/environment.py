"""The installed packages and what they declare, as the resolving sees them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ..diagnosis.actions import Uninstall
from ..diagnosis.case import Case
from ..diagnosis.declared import all_copies, family_of, required
from ..diagnosis.registry import backends, topics
from ..target.distributions import canonical_name
from .releases import Releases
from .solver import Candidate, Need


class Environment:
    """As it is once the removals are done."""

    def __init__(self, case: Case | None, removals: Sequence[Uninstall]) -> None:
        self.case, self.removals = case, removals
        copies = all_copies(case) if case else []
        left = (each for each in reversed(copies) if not any(r.takes(each) for r in removals))
        self.removed = [each for each in copies if any(r.takes(each) for r in removals)]
        self.wheels = {each.name: each for each in left}
        self.versions = {name: each.version for name, each in self.wheels.items()}
        for backend in backends().values() if case else ():
            # A build from source may have left no metadata.
            is_unlisted = backend.distributions and not {e.name for e in copies}.intersection(
                backend.distributions
            )
            runtime = case.runtime(backend) if case and is_unlisted else None
            if runtime and runtime.distribution in self.wheels:
                continue  # It came inside another distribution, and has that one's version.
            if case and is_unlisted and (version := case.version_of(backend)):
                self.versions[backend.package_name] = version
        self.versions |= dict(each.leaving for each in removals if each.leaving)
        known = (topic.releases(case) for topic in topics() if topic.releases and case)
        self.releases = next(known, Releases())
        self.runtimes = {name for each in backends().values() for name in each.distributions}

    def named(self, name: str) -> str:
        """As installed, since tensorflow and tensorflow-cpu overwrite each other."""
        name = canonical_name(name)
        return next((each for each in (name, *family_of(name)) if each in self.versions), name)

    def is_as_before(self, name: str) -> bool:
        return not any(each.name in family_of(name) for each in self.removals)

    def is_framework(self, name: str) -> bool:
        return name in self.runtimes or name in map(self.framework_of, self.versions)

    def framework_of(self, name: str) -> str | None:
        framework = self.releases.framework_of(name)
        return self.named(framework) if framework else None

    @cached_property
    def declared(self) -> dict[str, list[Need]]:
        return {
            name: [
                Need(self.named(each.name), str(each.specifier))
                for each in (required(self.case, wheel) if self.case else ())
                if each.specifier and self.named(each.name) != name
            ]
            for name, wheel in self.wheels.items()
        }

    def is_met(self, need: Need) -> bool:
        version = self.versions.get(need.name)
        return version is not None and need.admits(Candidate(need.name, version))

    def holds_now(self, need: Need) -> bool:
        """Before the removals, or after them."""
        gone = (each for each in self.removed if self.named(each.name) == need.name)
        return self.is_met(need) or any(need.admits(Candidate(e.name, e.version)) for e in gone)
