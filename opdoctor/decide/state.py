"""What the deciding rules work on, and the few ways in which they can change a finding."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from ..diagnosis.findings import (
    CONFIDENCES,
    SEVERITIES,
    Confidence,
    Detail,
    Finding,
    Outcome,
    Passed,
    Scope,
    Severity,
    Skip,
)
from ..diagnosis.report import Plan
from ..policy.limits import LIMIT_EXCEEDED
from ..text import Catalogue, Text

say = Catalogue(__file__, "messages.toml")

T = TypeVar("T")


@dataclass
class Decided:
    findings: list[Finding]
    skipped: list[Skip]
    passed: list[Passed]
    details: list[Detail]
    ignored: list[Finding] = field(default_factory=list)
    plan: Plan | None = None

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> Decided:
        findings = list(dict.fromkeys(of_kind(Finding, outcomes)))
        skipped, passed = of_kind(Skip, outcomes), of_kind(Passed, outcomes)
        return cls(findings, skipped, passed, of_kind(Detail, outcomes))

    def add(self, items: Sequence[Finding | Skip]) -> None:
        self.findings += of_kind(Finding, items)
        self.skipped += of_kind(Skip, items)

    @property
    def has_error(self) -> bool:
        return any(each.severity == "error" for each in self.findings)


def of_kind(kind: type[T], outcomes: Iterable[object]) -> list[T]:
    return [each for each in outcomes if isinstance(each, kind)]


def finder(findings: Sequence[Finding]) -> Callable[[Scope], list[int]]:
    """A function that gives the places of the findings in a scope, quickly among thousands.

    A breach of the project's own limits is in none: no run and no doubt can excuse it.
    """
    by_path: dict[str | None, list[int]] = {}
    for at, finding in enumerate(findings):
        if finding.id != LIMIT_EXCEEDED:
            by_path.setdefault(finding.path, []).append(at)

    def within(scope: Scope) -> list[int]:
        paths = by_path if scope.paths is None else dict.fromkeys(scope.paths)
        return [at for path in paths for at in by_path.get(path, ()) if scope.holds(findings[at])]

    return within


def lowered(
    finding: Finding, severity: Severity, confidence: Confidence, why: Text | None
) -> Finding:
    return replace(
        finding.with_evidence(*filter(None, [why])),
        severity=max(finding.severity, severity, key=SEVERITIES.index),
        confidence=max(finding.confidence, confidence, key=CONFIDENCES.index),
    )
