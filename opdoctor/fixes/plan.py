"""The one plan at the end of a report."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnosis.actions import Change
from ..diagnosis.findings import SEVERITIES, Finding
from ..diagnosis.report import Plan, rank
from ..text import sentences
from .conflicts import say

_MOST_TEXTS = 8


def to_cure(findings: Sequence[Finding]) -> list[Finding]:
    """The errors, or with none the warnings: a plan changes no more than it must."""
    worst = min((each.severity for each in findings), key=SEVERITIES.index, default="note")
    found = (each for each in findings if each.severity == worst != "note")
    return sorted(dict.fromkeys(found), key=rank)


def plan_of(
    findings: Sequence[Finding], commands: Sequence[str], shell: str, changes: Sequence[Change] = ()
) -> Plan | None:
    if not findings:
        return None
    texts = list(dict.fromkeys(each.fix.text for each in findings))
    more = say("more-fixes", count=len(texts) - _MOST_TEXTS) if texts[_MOST_TEXTS:] else None
    return Plan(
        sentences(*texts[:_MOST_TEXTS], more),
        tuple(dict.fromkeys(commands)),
        all(each.fix.verified for each in findings),
        shell,
        covers=tuple(findings),
        changes=tuple(changes),
    )
