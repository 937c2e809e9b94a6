"""Fixes that cannot both be followed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from ..diagnosis.actions import Rebuild, SetVariable
from ..diagnosis.findings import Finding
from ..text import Catalogue, Text

say = Catalogue(__file__, "messages.toml")


def conflicts(findings: Sequence[Finding]) -> Iterator[tuple[Finding, list[Text]]]:
    """Each finding, with a line for each setting to which another's fix gives another value."""
    wanted: dict[Hashable, dict[str, Finding]] = {}
    for finding in findings:
        for key, value in _settings(finding):
            wanted.setdefault(key, {}).setdefault(value, finding)
    for finding in findings:
        lines = [
            say("conflicts", ours=ours, theirs=theirs, subject=other.subject)
            for key, ours in _settings(finding)
            for theirs, other in wanted[key].items()
            if theirs != ours
        ]
        yield finding, lines


def without_rivals(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Of fixes that cannot both be followed, the first."""
    taken: dict[Hashable, str] = {}
    for finding in findings:
        if all(taken.setdefault(key, value) == value for key, value in _settings(finding)):
            yield finding


def _settings(finding: Finding) -> Iterator[tuple[Hashable, str]]:
    for action in finding.fix.actions if finding.severity != "note" else ():
        if isinstance(action, SetVariable) and not action.prepends:
            yield action.name, f"{action.name}={action.value or ''}"
        elif isinstance(action, Rebuild):
            flags = (flag for flag in action.flags if "=" in flag)
            yield from (((finding.path, flag.partition("=")[0]), flag) for flag in flags)
