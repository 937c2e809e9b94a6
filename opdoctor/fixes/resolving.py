"""The smallest change that ends all the faults, and keeps every installed package satisfied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..diagnosis.actions import Change, Install, Uninstall
from ..diagnosis.case import Case
from ..text import Text, some
from .conflicts import say
from .environment import Environment
from .problem import Party, Problem


class Resolution(NamedTuple):
    steps: list[Change]
    obstacles: dict[Change, Text]
    """The changes that no set of releases allows, each with what stands against it."""


def resolve(case: Case | None, changes: Sequence[Change]) -> Resolution:
    """What conflicts is left out, so that the other faults are still cured."""
    wanted, obstacles = {each: each for each in changes}, dict[Change, Text]()
    while wanted:
        removals = [each for each in wanted.values() if isinstance(each, Uninstall)]
        installs = [each for each in wanted.values() if isinstance(each, Install)]
        problem = Problem(Environment(case, removals), installs)
        if (steps := problem.steps()) is not None:
            return Resolution([*removals, *steps], obstacles)
        parties = problem.conflict()
        blocked = [each.install for each in parties if each.install]
        if changed := next((each for each in blocked if each.otherwise), None):
            wanted = {k: changed.otherwise or v if v == changed else v for k, v in wanted.items()}
            continue
        given_up = blocked or _with_what_follows(removals, installs) or installs
        obstacles |= {k: _in_words(parties) for k, v in wanted.items() if v in given_up}
        wanted = {k: v for k, v in wanted.items() if v not in given_up}
    return Resolution([], obstacles)


def _with_what_follows(removals: Sequence[Uninstall], installs: Sequence[Install]) -> list[Change]:
    names = {each.name for each in removals}
    return [*removals, *(each for each in installs if each.name in names)]


def _in_words(parties: Sequence[Party]) -> Text:
    wants, names = [e.wants for e in parties], dict.fromkeys(e.name for e in parties if e.name)
    return say("no-consistent-set" if names else "fixes-disagree", wants=wants, names=some(names))
