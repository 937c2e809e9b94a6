"""Which releases of a framework have the symbol that a log names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from opdoctor.text import Text

from ...knowledge.releases.exports import Presence, exports_of
from ...knowledge.releases.records import matching, release
from ...knowledge.releases_in_words import named_releases
from . import say
from .messages import Clues
from .stated import Stated


class Dating(NamedTuple):
    presence: Presence
    spelt_so: tuple[str, ...]
    """The releases whose build on PyPI has the name in the log's string ABI."""
    covered: tuple[str, ...]
    installed: str | None

    @property
    def verdict(self) -> str:
        """Of the stated release: `absent` or `present`. With none: `always`, `gone` or `some`."""
        framework, versions = self.presence.framework, self.presence.versions
        meant = {each.version for each in matching(framework, self.installed or "")}
        if meant and meant <= {*self.covered}:
            if meant.isdisjoint(versions):
                return "absent"
            if meant <= {*versions}:
                return "present"
        if versions == self.covered:
            return "always"
        return "gone" if self.spelt_so == versions and self.covered[-1] not in versions else "some"

    def clues(self) -> dict[str, str]:
        device = "yes" * (self.presence.device_only and "+cpu" in (self.installed or ""))
        return {
            "dated": self.verdict,
            "string_abi": self.presence.string_abi or "",
            "lacks_device": device,
        }

    def evidence(self) -> Iterator[Text]:
        framework, versions = self.presence.framework, self.presence.versions
        first, last = self.covered[0], self.covered[-1]
        key = "exists-in-all" if versions == self.covered else "exists-only-in"
        yield say(key, releases=named_releases(framework, versions), first=first, last=last)
        if self.spelt_so and self.spelt_so != versions:
            yield say("spelt-so-in", releases=named_releases(framework, self.spelt_so))
        if self.installed:
            yield say("log-states", name=framework, version=self.installed)


def date(framework: str, clues: Clues, stated: Stated) -> Dating | None:
    table = exports_of(framework)
    if not (table and (presence := table.presence(clues.get("symbol") or clues["name"]))):
        return None
    abi = presence.string_abi
    builds = ((each, release(framework, each)) for each in presence.versions)
    spelt_so = tuple(
        version
        for version, build in builds
        if abi in (None, "libc++") or not build or build.string_abi in (None, abi)
    )
    return Dating(presence, spelt_so, table.versions, stated.version(framework))
