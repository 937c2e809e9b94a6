"""A report as it may be shown: without secrets, and for posting, without who and where."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from ..diagnosis.findings import Finding
from ..diagnosis.report import Report, TargetReport
from ..privacy import command_without_secrets, remember, without_secrets

if TYPE_CHECKING:
    from .anonymity import Anonymiser

T = TypeVar("T")


def redacted(report: Report, anonymous: Anonymiser | None = None) -> Report:
    """A copy to render. Ids, verdicts and versions stay, whatever they resemble."""
    remember(os.environ, ())
    hide = anonymous or without_secrets
    hide_in_command = anonymous.command if anonymous else command_without_secrets

    def texts(whole: T) -> T:
        """A `Text` hides secrets itself when it is rendered."""
        if anonymous is None:
            return whole
        from ..diagnosis.rewriting import rewritten

        return rewritten(whole, lambda value: hidden_in(value, hide))

    def finding(each: Finding) -> Finding:
        commands = tuple(map(hide_in_command, each.fix.commands))
        return replace(
            each,
            message=texts(each.message),
            evidence=texts(each.evidence),
            fix=replace(each.fix, text=texts(each.fix.text), commands=commands),
            subject=hide(each.subject),
            path=each.path and hide(each.path),
            targets=tuple(map(hide, each.targets)),
            reason=each.reason and hide(each.reason),
        )

    plan, inventory = report.plan, report.inventory
    plan = plan and plan._replace(
        text=texts(plan.text),
        commands=tuple(map(hide_in_command, plan.commands)),
        trial=texts(plan.trial),
        covers=tuple(map(finding, plan.covers)),
    )
    inventory = inventory and inventory._replace(
        heading=texts(inventory.heading),
        packages=[each._replace(name=hide(each.name)) for each in inventory.packages],
    )
    runtimes = [
        each._replace(location=hide(each.location), source=texts(each.source))
        for each in report.target.runtimes
    ]
    return replace(
        report,
        target=report.target._replace(runtimes=runtimes),
        findings=list(map(finding, report.findings)),
        ignored=list(map(finding, report.ignored)),
        skipped=[
            replace(
                skip,
                reason=texts(skip.reason),
                path=skip.path and hide(skip.path),
                targets=tuple(map(hide, skip.targets)),
            )
            for skip in report.skipped
        ],
        details=texts(report.details),
        plan=plan,
        inventory=inventory,
        policy=report.policy and hide(report.policy),
        libraries=list(map(hide, report.libraries)),
        subjects=[each._replace(path=hide(each.path)) for each in report.subjects],
        targets=[
            TargetReport(hide(name), redacted(each, anonymous)) for name, each in report.targets
        ],
    )


def hidden_in(value: Any, hide: Callable[[str], str] = without_secrets) -> Any:
    """For what goes into JSON. The keys stay."""
    if isinstance(value, dict):
        return {key: hidden_in(each, hide) for key, each in value.items()}
    if isinstance(value, list):
        return [hidden_in(each, hide) for each in value]
    return hide(os.fspath(value)) if isinstance(value, str | os.PathLike) else value
