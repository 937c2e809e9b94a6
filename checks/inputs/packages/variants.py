"""Builds of one library for several releases of what it needs, of which one is enough."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Contingent, Doubt, Outcome, Scope, Skip
from opdoctor.diagnosis.packages import Package
from opdoctor.text import some

from ...knowledge.products import product_of
from ...knowledge.versions import numbers
from ...stages.dependencies.link import Link, plugin_link
from . import say
from .importing import libraries_of, loaded_by_import

if TYPE_CHECKING:
    from ...stages.dependencies.link import DllLink


class Build(NamedTuple):
    needs: frozenset[str]
    """The sonames that set it apart."""
    links: list[Link | DllLink]

    @property
    def paths(self) -> list[str]:
        return [link.library.path for link in self.links]

    @property
    def lacks(self) -> list[str]:
        """What is nowhere on the machine."""
        missing = (name for link in self.links for name in link.repaired.missing())
        return [name for name in dict.fromkeys(missing) if name in self.needs]

    @property
    def is_served(self) -> bool:
        reached = all(self.needs.isdisjoint(link.opening.missing()) for link in self.links)
        return reached and not self.lacks


class Choice(NamedTuple):
    builds: list[Build]
    """The oldest first."""
    chosen: list[Build]
    """Those that this machine can serve best, or else the newest."""

    @property
    def unused(self) -> list[Link | DllLink]:
        return [link for each in self.builds if each not in self.chosen for link in each.links]


@fact
def choices_in(case: Case, package: Package) -> list[Choice]:
    """Files that differ in a number, and need different releases of one library."""
    named_alike: dict[str, list[Link | DllLink]] = {}
    for library in libraries_of(case, package):
        if (link := plugin_link(case, library)) and link.on_target:
            named_alike.setdefault(re.sub(r"\d[\d._]*", "#", library.location), []).append(link)
    found: dict[frozenset[str], dict[frozenset[str], list[Link | DllLink]]] = {}
    for links in (each for each in named_alike.values() if len(each) > 1):
        needs = [_needed_from_outside(package, link) for link in links]
        varying = _in_several_releases(needs)
        for link, own in zip(links, needs, strict=True):
            if any(_stem(name) in varying for name in own):
                apart = own - frozenset.intersection(*needs)
                found.setdefault(varying, {}).setdefault(apart, []).append(link)
    builds = ([Build(*each) for each in by_needs.items()] for by_needs in found.values())
    return [_choice(case, package, each) for each in builds if len(each) > 1]


def weigh_variants(case: Case, package: Package) -> Iterator[Outcome]:
    for choice in choices_in(case, package):
        if unused := [link.library for link in choice.unused]:
            scope = Scope([each.path for each in unused], at_least="note")
            yield Doubt(scope, None, None, settles=True)
            lacking = {name for each in choice.builds for name in each.lacks}
            names = some((each.name for each in unused), len(unused))
            reason = say("other-builds", names=names, needed=some(sorted(lacking), len(lacking)))
            yield Skip("judged-as-part", "load", reason, undecided=False, path=package.path)
        if (newest := choice.chosen[0]).lacks:
            from .wanted import none_is_installed

            finding = none_is_installed(case, package, choice)
            told = Scope(names=[finding.about.bundle or ""], at_least="note")
            each_one = Scope(newest.paths, [finding.id], names=newest.needs, at_least="note")
            dropped = Doubt(each_one._replace(but_not=[told]), None, None, settles=True)
            yield Contingent([each_one], beside=[finding, dropped])


def _choice(case: Case, package: Package, builds: Sequence[Build]) -> Choice:
    def release(build: Build) -> list[tuple[int, ...]]:
        return [numbers(each) for each in re.findall(r"\d[\d.]*", build.paths[0])]

    ordered, loaded = sorted(builds, key=release), loaded_by_import(case, package)
    in_use = [each for each in ordered if any(link.library in loaded for link in each.links)]
    served = [each for each in ordered if each.is_served]
    at_hand = [each for each in ordered if not each.lacks]
    return Choice(ordered, in_use or served or at_hand[-1:] or ordered[-1:])


def _needed_from_outside(package: Package, link: Link | DllLink) -> frozenset[str]:
    own = [each for each in link.repaired.closure if package.holds(each.path)]
    names = {each.name for each in own} | {each.image.soname for each in own}
    needed = (name for each in own for name in each.image.needed if name not in names)
    # A module for each Python has findings of its own.
    return frozenset(name for name in needed if not name.startswith("libpython"))


def _in_several_releases(needs: Sequence[frozenset[str]]) -> frozenset[str]:
    sonames = frozenset().union(*needs)
    files = Counter(_file_stem(name) for name in sonames)
    return frozenset(_stem(name) for name in sonames if files[_file_stem(name)] > 1)


def _stem(soname: str) -> str:
    product = product_of(soname)
    return product.name if product else _file_stem(soname)


def _file_stem(name: str) -> str:
    """Without the release, as in libfoo.so.2, foo-2.dll and foo64_2.dll."""
    return re.sub(r"\.so.*|(?i:[-_]?\d*\.dll)$", "", os.path.basename(name))
