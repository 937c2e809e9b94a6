"""Lower the findings that something unseen may cure. Of several doubts, the strongest counts."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnosis.findings import CONFIDENCES, SEVERITIES, Doubt, Finding, Skip
from .state import Decided, finder, lowered


def apply_doubts(state: Decided, doubts: Sequence[Doubt]) -> None:
    within = finder(state.findings)
    strongest: dict[int, Doubt] = {}
    added: list[Finding | Skip] = []
    for doubt in doubts:
        places = within(doubt.scope)
        added += doubt.adds if places else ()
        for at in places:
            strongest[at] = max(strongest.get(at, doubt), doubt, key=_strength)
    kept = []
    for at, finding in enumerate(state.findings):
        if (found := strongest.get(at)) is None:
            kept.append(finding)
        elif found.severity:
            kept.append(lowered(finding, found.severity, found.confidence, found.why))
    state.findings = kept
    state.add(added)
    settled = {path for each in doubts if each.settles for path in each.scope.paths or ()}
    state.skipped = [
        each for each in state.skipped if not (each.undecided and each.path in settled)
    ]


def _strength(doubt: Doubt) -> tuple[int, int]:
    return (*SEVERITIES, None).index(doubt.severity), CONFIDENCES.index(doubt.confidence)
