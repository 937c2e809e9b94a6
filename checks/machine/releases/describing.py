"""From `NAME==VERSION` to the targets that it stands for."""

from __future__ import annotations

from difflib import get_close_matches

from packaging.version import InvalidVersion, Version

from opdoctor.diagnosis.registry import backends
from opdoctor.errors import InputError
from opdoctor.target.description import Description
from opdoctor.text import Text

from ...knowledge.releases.companions import frameworks_for
from ...knowledge.releases.packages import Package, package, packages
from ...knowledge.releases.records import matching, release
from . import say


def describe(name: str, version: str) -> dict[str, Description]:
    """By the target's name. `2.*` is the last patch of each series; `2.7.*` is every patch."""
    try:
        depth = len(Version(version.removesuffix(".*")).release)
    except InvalidVersion:
        raise InputError(say("bad-version", name=name, version=version)) from None
    known = package(name)
    if not known and (close := get_close_matches(name.lower(), list(packages()), 1, 0.8)):
        raise InputError(say("misspelt", name=name, close=close[0], version=version))
    versions = [version]
    if version.endswith(".*") and (found := matching(name, version)):
        versions = [*{e.series if depth == 1 else e.version: e.version for e in found}.values()]
    return {f"{name}=={each}": _described(name, known, each) for each in versions}


def _described(name: str, known: Package | None, version: str) -> Description:
    found = release(name, version) or next(iter(matching(name, version)), None)
    source: Text = say("published")
    tag = "".join(version.partition("+")[1:])
    if known and found and known.framework:
        # A companion stands for the newest framework that goes with it.
        source = say("goes-with", name=known.name, version=found.version)
        found = next(iter(frameworks_for(known.name, found.version)), None)
        known = package(known.framework)
    by_package = {
        name: each
        for each in backends().values()
        for name in (each.package_name, *each.wheel_names)
    }
    backend = by_package.get(known.same_as) if known else None
    if not (backend and found):
        return Description(source, release=f"{name}=={version}")
    exact = found.version + tag
    return Description(source, runtimes={backend.name: exact}, release=f"{found.name}=={exact}")
