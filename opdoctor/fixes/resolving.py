"""The smallest change that ends all the faults, and keeps every installed package satisfied."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..diagnosis.actions import Change, Install, Uninstall
from ..diagnosis.case import Case
from ..text import Text, some
from .conflicts import say
from .environment import Environment
from .problem import Problem


class Resolution(NamedTuple):
    steps: list[Change]
    obstacles: dict[Install, Text]
    """The installs that no set of releases allows, each with what stands against it."""


def resolve(case: Case | None, changes: Sequence[Change]) -> Resolution:
    removals = list(dict.fromkeys(each for each in changes if isinstance(each, Uninstall)))
    installs = list(dict.fromkeys(each for each in changes if isinstance(each, Install)))
    environment, obstacles = Environment(case, removals), dict[Install, Text]()
    while (steps := Problem(environment, installs).steps()) is None:
        parties = Problem(environment, installs).conflict()
        blocked = [each.install for each in parties if each.install] or installs
        if changed := next((each for each in blocked if each.otherwise), None):
            installs = [e.otherwise if e == changed and e.otherwise else e for e in installs]
            continue
        names = dict.fromkeys(each.name for each in parties if each.name)
        text = say("no-consistent-set", wants=[each.wants for each in parties], names=some(names))
        text = text if names else say("fixes-disagree", wants=[each.wants for each in parties])
        for each in changes:
            if isinstance(each, Install) and not {each, each.otherwise}.isdisjoint(blocked):
                obstacles[each] = text
        installs = [each for each in installs if each not in blocked]
    return Resolution([*removals, *steps], obstacles)
