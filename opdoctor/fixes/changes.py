"""The installs of all the findings, settled together, and what that means for each fix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..diagnosis.actions import Change, Install, Uninstall
from ..diagnosis.case import Case
from ..diagnosis.declared import family_of
from ..diagnosis.findings import Fix
from ..target.target import Target
from ..text import Text, sentences
from .conflicts import say

if TYPE_CHECKING:
    from .resolving import Resolution


class Settled(NamedTuple):
    text: Text
    steps: Sequence[Change] = ()
    commands: Sequence[str] = ()


class Changes:
    """`planned` are the fixes of the plan, with which every other must agree."""

    def __init__(self, target: Target, case: Case | None, planned: Sequence[Fix]) -> None:
        self.target, self.case = target, case
        self.planned = tuple(dict.fromkeys(each for fix in planned for each in _changes_in(fix)))
        self._known: dict[tuple[Change, ...], Resolution] = {}

    def settle(self, fix: Fix) -> Settled:
        if not (own := _changes_in(fix)):
            return Settled(fix.text)
        from .installs import commands_for

        wanted = tuple(dict.fromkeys((*self.planned, *own)))
        steps, obstacles = self._resolved(wanted)
        if against := [obstacles[each] for each in own if each in obstacles]:
            return Settled(sentences(fix.text, against[0]))
        if wanted != self.planned:
            steps = [each for each in steps if each not in self._resolved(self.planned).steps]
        moves = [each for each in steps if isinstance(each, Install)]
        text = fix.text
        if not all(_is_among(each, moves) for each in own if isinstance(each, Install)):
            text = say("instead", wanted=_listed(moves)) if moves else say("follows-from-the-rest")
        elif extra := [each for each in moves if not _is_asked_for(each, wanted)]:
            text = sentences(text, say("moves-too", wanted=_listed(extra)))
        return Settled(text, steps, commands_for(self.target, self.case, steps))

    def _resolved(self, wanted: tuple[Change, ...]) -> Resolution:
        from .resolving import resolve

        if wanted not in self._known:
            self._known[wanted] = resolve(self.case, wanted)
        return self._known[wanted]


def _changes_in(fix: Fix) -> list[Change]:
    return [each for each in fix.actions if isinstance(each, Install | Uninstall)]


def _is_among(proposed: Install, moves: Sequence[Install]) -> bool:
    from .solver import admits_a_release

    alike = (each for each in moves if each.name in family_of(proposed.name))
    return any(
        each == proposed or admits_a_release(f"{each.versions},{proposed.versions}")
        for each in alike
    )


def _is_asked_for(move: Install, wanted: Sequence[Change]) -> bool:
    names = (name for each in wanted if isinstance(each, Install) for name in each.wanted)
    return not set(family_of(move.name)).isdisjoint(names)


def _listed(moves: Sequence[Install]) -> list[str]:
    return [each.name + each.versions for each in moves]
