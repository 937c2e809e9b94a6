"""One report from those of several targets."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from ..fixes.plan import plan_of, to_cure
from ..text import Text, say, some
from .findings import STAGES, Detail, Finding, Skip
from .report import Report, TargetReport, rank

_WORST_FIRST = ("fail", "incomplete", "skipped", "pass")


def merged(reports: Mapping[str, Report]) -> Report:
    """`reports` are by target. The first one describes the machine."""
    each = list(reports.values())
    findings = _findings({name: report.findings for name, report in reports.items()})
    plans = [report.plan for report in each if report.plan]
    # Commands for one machine may harm another.
    is_same = len(plans) == len(each) and len({plan.commands for plan in plans}) == 1
    commands, shell = plans[0].commands if is_same else (), plans[0].shell if plans else ""
    return replace(
        each[0],
        plan=plan_of(to_cure(findings), commands, shell),
        verdict=min((report.verdict for report in each), key=_WORST_FIRST.index),
        stages={
            stage: min((report.stages[stage] for report in each), key=_WORST_FIRST.index)
            for stage in STAGES
        },
        findings=findings,
        ignored=_findings({name: report.ignored for name, report in reports.items()}),
        skipped=_skips({name: report.skipped for name, report in reports.items()}),
        details=_details({name: report.details for name, report in reports.items()}),
        targets=[TargetReport(name, report) for name, report in reports.items()],
    )


def _findings(found: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Findings are the same if only their evidence differs."""
    alike: dict[Finding, dict[str, list[Text]]] = {}
    for name, findings in found.items():
        for finding in findings:
            bare = replace(finding, evidence=())
            alike.setdefault(bare, {}).setdefault(name, []).extend(finding.evidence)
    joined = (
        replace(finding, evidence=tuple(_evidence(lines)), targets=tuple(lines))
        for finding, lines in alike.items()
    )
    return sorted(joined, key=rank)


def _evidence(lines: Mapping[str, Sequence[Text]]) -> Iterable[Text]:
    for line in dict.fromkeys(line for some_lines in lines.values() for line in some_lines):
        yield _limited_to([name for name in lines if line in lines[name]], len(lines), line)


def _skips(skipped: Mapping[str, Sequence[Skip]]) -> list[Skip]:
    names: dict[Skip, list[str]] = {}
    for name, skips in skipped.items():
        for skip in skips:
            names.setdefault(skip, []).append(name)
    joined = (replace(skip, targets=tuple(on)) for skip, on in names.items())
    return sorted(joined, key=lambda skip: STAGES.index(skip.stage))


def _details(details: Mapping[str, Sequence[Detail]]) -> list[Detail]:
    names: dict[tuple[Text, tuple[tuple[int, Text], ...]], list[str]] = {}
    for name, listed in details.items():
        for title, lines in listed:
            names.setdefault((title, tuple(lines)), []).append(name)
    return [
        Detail(_limited_to(list(dict.fromkeys(on)), len(details), title), list(lines))
        for (title, lines), on in names.items()
    ]


def _limited_to(names: Sequence[str], total: int, text: Text) -> Text:
    return text if len(names) == total else say("only-on", targets=some(names), text=text)
