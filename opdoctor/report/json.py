"""The JSON report. Its keys are a contract: add to them, never change them."""

from __future__ import annotations

import json
from typing import Any

from .. import __version__
from ..diagnosis.findings import Finding
from ..diagnosis.report import Plan, Report, TargetSummary
from ..text import printable, sentences
from .redaction import redacted
from .table import columns

SCHEMA = 1


def as_dict(report: Report, lang: str) -> dict[str, Any]:
    report = redacted(report)
    return {
        "schema": SCHEMA,
        "tool_version": __version__,
        "verdict": report.verdict,
        "target": _machine(report.target),
        "stages": dict(report.stages),
        "findings": [_finding(finding, lang) for finding in report.findings],
        "ignored": [_finding(each, lang) | {"reason": each.reason} for each in report.ignored],
        "skipped": [
            {
                "id": skip.id,
                "stage": skip.stage,
                "reason": skip.reason.render(lang),
                "undecided": skip.undecided,
                "path": skip.path,
                **_holds_on(skip.targets),
            }
            for skip in report.skipped
        ],
        "details": [
            {
                "title": title.render(lang),
                "lines": ["  " * depth + line.render(lang) for depth, line in lines],
            }
            for title, lines in report.details
        ],
        "plan": _plan(report.plan, lang) if report.plan else None,
        **(
            {"packages": [e._asdict() for e in listed.packages]}
            if (listed := report.inventory)
            else {}
        ),
        "libraries": list(report.libraries),
        "policy": report.policy,
        "targets": target_entries(report),
    }


def target_entries(report: Report) -> list[dict[str, Any]]:
    table = columns(report)
    return [
        {
            "name": name,
            "verdict": each.verdict,
            "target": _machine(each.target),
            "stages": dict(each.stages),
            "plugins": [
                {"path": path, "verdict": row.verdict, "findings": row.ids}
                for path, row in table[name].items()
            ],
        }
        for name, each in report.targets
    ]


def dumps(document: dict[str, Any]) -> str:
    # `json` escapes only the C0 controls; a terminal also acts on the C1 ones.
    lines = json.dumps(document, indent=2, ensure_ascii=False).split("\n")
    return "".join(f"{_escaped(line)}\n" for line in lines)


def _escaped(line: str) -> str:
    if printable(line) == line:
        return line
    return "".join(char if printable(char) == char else f"\\u{ord(char):04x}" for char in line)


def _finding(finding: Finding, lang: str) -> dict[str, Any]:
    return {
        "id": finding.id,
        "stage": finding.stage,
        "backend": finding.backend,
        "severity": finding.severity,
        "confidence": finding.confidence,
        "path": finding.path,
        "subject": finding.subject,
        "message": finding.message.render(lang),
        "evidence": [line.render(lang) for line in finding.evidence],
        "fix": {
            "text": finding.fix.text.render(lang),
            "commands": list(finding.fix.commands),
            "verified": finding.fix.verified,
        },
        **_holds_on(finding.targets),
    }


def _plan(plan: Plan, lang: str) -> dict[str, Any]:
    return {
        "text": sentences(plan.text, plan.trial).render(lang),
        "commands": list(plan.commands),
        "verified": plan.verified,
        "shell": plan.shell,
    }


def _holds_on(targets: tuple[str, ...]) -> dict[str, list[str]]:
    return {"targets": list(targets)} if targets else {}


def _machine(target: TargetSummary) -> dict[str, Any]:
    return {
        "platform": target.platform,
        "python": target.python,
        "runtimes": [
            {key: value for key, value in each._asdict().items() if key != "source"}
            for each in target.runtimes
        ],
    }
