"""Choose one release of each package so that all needs hold. resolvelib does the search."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version
from resolvelib import AbstractProvider, BaseReporter, ResolutionError, Resolver

_MOST_ROUNDS = 2000


class Need(NamedTuple):
    name: str
    versions: str = ""
    among: tuple[str, ...] | None = None
    """It must also be one of these releases."""
    tolerates_installed: bool = False
    """Whatever it says, since things work as they are."""

    def admits(self, candidate: Candidate) -> bool:
        if candidate.is_installed and self.tolerates_installed:
            return True
        if candidate.version is None:
            return self.among is None and (not self.versions or self.versions in candidate.ranges)
        try:
            version = Version(candidate.version)
        except InvalidVersion:
            return not self.versions and self.among is None
        is_among = self.among is None or Version(version.public) in map(Version, self.among)
        return is_among and SpecifierSet(self.versions).contains(version, prereleases=True)


class Candidate(NamedTuple):
    name: str
    version: str | None
    """None leaves the choice to the installer, where the releases are not known."""
    needs: tuple[Need, ...] = ()
    is_installed: bool = False
    ranges: tuple[str, ...] = ()
    """What the installer's choice must lie in."""


Choices = Mapping[str, Sequence[Candidate]]
"""For each package, the best first."""


def solve(
    choices: Choices, needs: Sequence[Need], keep: Sequence[str]
) -> dict[str, Candidate] | None:
    """Each package of `keep` gets its best choice that leaves a way for the rest."""
    choices, found = dict(choices), _search(choices, needs)
    for name in keep if found else ():
        for candidate in choices[name]:
            if narrowed := _search(choices | {name: [candidate]}, needs):
                choices[name], found = [candidate], narrowed
                break
    return found


def admits_a_release(versions: str) -> bool:
    """A range that is not empty holds one of its bounds, or a version just above one."""
    whole = SpecifierSet(versions)
    bounds = [each.version.removesuffix(".*") for each in whole if each.operator != "==="]
    above = [f"{each}.0.0.1" for each in bounds if each.replace(".", "").isdigit()]
    return any(whole.contains(each, prereleases=True) for each in ("0", *bounds, *above))


def tightest(ranges: Sequence[str]) -> str:
    """As one range, without the bounds that others imply."""
    parts = list(SpecifierSet(",".join(ranges)))
    floors = [each for each in parts if each.operator in (">", ">=")]
    ceilings = [each for each in parts if each.operator in ("<", "<=")]
    floors.sort(key=lambda each: (Version(each.version), each.operator == ">"), reverse=True)
    ceilings.sort(key=lambda each: (Version(each.version), each.operator == "<="))
    others = (each for each in parts if each.operator[0] not in "<>")
    return ",".join(sorted({*map(str, (*floors[:1], *ceilings[:1], *others))}))


def _search(choices: Choices, needs: Sequence[Need]) -> dict[str, Candidate] | None:
    resolver = Resolver(_Provider(choices), BaseReporter[Need, Candidate, str]())
    try:
        return resolver.resolve([*map(Need, choices), *needs], _MOST_ROUNDS).mapping
    except ResolutionError:
        return None


class _Provider(AbstractProvider[Need, Candidate, str]):
    def __init__(self, choices: Choices) -> None:
        self.choices = choices

    def identify(self, requirement_or_candidate: Need | Candidate) -> str:
        return requirement_or_candidate.name

    def get_preference(self, identifier: str, *_: Any, **__: Any) -> tuple[int, str]:
        return len(self.choices[identifier]), identifier

    def find_matches(
        self,
        identifier: str,
        requirements: Mapping[str, Iterator[Need]],
        incompatibilities: Mapping[str, Iterator[Candidate]],
    ) -> list[Candidate]:
        needs, failed = list(requirements[identifier]), list(incompatibilities[identifier])
        asked = tuple(sorted({each.versions for each in needs if each.versions}))
        offered = (
            each if each.version else each._replace(ranges=(*each.ranges, *asked))
            for each in self.choices[identifier]
        )
        return [
            each
            for each in offered
            if each not in failed
            and (each.version or admits_a_release(",".join(each.ranges)))
            and all(need.admits(each) for need in needs)
        ]

    def is_satisfied_by(self, requirement: Need, candidate: Candidate) -> bool:
        return requirement.admits(candidate)

    def get_dependencies(self, candidate: Candidate) -> list[Need]:
        return [each for each in candidate.needs if each.name in self.choices]
