"""The `Report`: ranked findings, the ladder and the verdict."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..text import Text
from .actions import Change
from .findings import (
    CONFIDENCES,
    SEVERITIES,
    STAGES,
    Detail,
    Finding,
    Severity,
    Skip,
    Stage,
)

if TYPE_CHECKING:
    from ..decide.state import Decided

Verdict = Literal["pass", "fail", "incomplete"]
StageStatus = Literal["pass", "fail", "skipped"]

CRASHED_CHECK = "check-crashed"
NOT_REACHED = "not-reached"
NOTHING_INSIDE = "nothing-inside"
_PLATFORM_MISMATCHES = ("wrong-architecture", "wrong-platform")


class RuntimeSummary(NamedTuple):
    backend: str
    title: str
    version: str | None
    distribution: str | None
    location: str
    source: Text | None = None
    """The location in the reader's language, where that is no path."""


class TargetSummary(NamedTuple):
    platform: str | None
    python: str | None
    runtimes: list[RuntimeSummary]


class Subject(NamedTuple):
    """A plugin, package, model or script that was checked."""

    path: str
    backends: frozenset[str] = frozenset()
    is_model: bool = False
    """Also for a file in a backend's own format, which may be one."""


class Plan(NamedTuple):
    """All that the report's faults need, at once."""

    text: Text
    commands: tuple[str, ...] = ()
    """Steps, to be pasted whole."""
    verified: bool = False
    shell: str = "posix"
    trial: Text | None = None
    """What `--try` showed."""
    covers: tuple[Finding, ...] = ()
    """The findings whose fixes it is made of."""
    changes: tuple[Change, ...] = ()
    """What its commands install and uninstall."""


class Installed(NamedTuple):
    """A runtime, or a distribution whose native code depends on one."""

    name: str
    version: str | None
    status: Literal["pass", "warning", "fail", "undecided", "found"]
    """`found` is a runtime that is no Python package, and that only `probe` can judge."""


class Inventory(NamedTuple):
    heading: Text
    packages: list[Installed]


class TargetReport(NamedTuple):
    name: str
    report: Report


@dataclass(frozen=True)
class Report:
    verdict: Verdict
    target: TargetSummary
    stages: dict[Stage, StageStatus]
    findings: list[Finding]
    ignored: list[Finding]
    skipped: list[Skip]
    details: list[Detail]
    fail_on: Severity = "error"
    strict: bool = False
    policy: str | None = None
    given: tuple[str, ...] = ()
    """The paths, the targets and the policy, which no output may overwrite."""
    libraries: list[str] = field(default_factory=list)
    subjects: list[Subject] = field(default_factory=list)
    targets: list[TargetReport] = field(default_factory=list)
    """Empty unless there were several."""
    plan: Plan | None = None
    inventory: Inventory | None = None
    """Only where a whole environment was examined."""

    def exit_status(self, strict: bool | None = None) -> int:
        """By default as strict as the check was asked to be."""
        ids = {skip.id for skip in self.skipped}
        if CRASHED_CHECK in ids:
            return 2
        is_open = self.verdict == "incomplete" or NOTHING_INSIDE in ids
        return int(
            self.verdict == "fail" or (is_open and (self.strict if strict is None else strict))
        )

    def fails_for(self, finding: Finding) -> bool:
        return finding.reaches(self.fail_on)

    def to_dict(self, lang: str = "en") -> dict[str, Any]:
        """The JSON report."""
        from ..report.json import as_dict

        return as_dict(self, lang)

    def to_text(self, lang: str = "en", verbose: bool = False) -> str:
        """The report as the command prints it."""
        from ..report.terminal import plain_text
        from ..report.text import report_lines

        return plain_text(report_lines(self, lang, verbose=verbose))


def make_report(decided: Decided, target: TargetSummary, fail_on: Severity = "error") -> Report:
    findings, ignored = (
        sorted(dict.fromkeys(each), key=rank) for each in (decided.findings, decided.ignored)
    )
    skipped = sorted(dict.fromkeys(decided.skipped), key=lambda skip: STAGES.index(skip.stage))

    stages: dict[Stage, StageStatus] = dict.fromkeys(STAGES, "skipped")
    stages |= {item.stage: "pass" for item in decided.passed}
    stages |= {skip.stage: "skipped" for skip in skipped if skip.undecided}
    for finding in findings:
        if finding.severity == "error":
            stages |= dict.fromkeys((finding.stage, *finding.also_fails), "fail")

    verdict: Verdict = "incomplete" if any(skip.undecided for skip in skipped) else "pass"
    if any(finding.reaches(fail_on) for finding in findings):
        verdict = "fail"
    details, plan = decided.details, decided.plan
    return Report(verdict, target, stages, findings, ignored, skipped, details, fail_on, plan=plan)


def rank(finding: Finding) -> tuple[float, int, bool, int, int, str, str, str]:
    return (
        float("inf") if finding.log_rank is None else finding.log_rank,
        SEVERITIES.index(finding.severity),
        finding.id in _PLATFORM_MISMATCHES,
        STAGES.index(finding.stage),
        CONFIDENCES.index(finding.confidence),
        finding.id,
        finding.subject,
        finding.path or "",
    )
