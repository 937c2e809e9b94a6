"""What a report says around its findings, in whichever format."""

from __future__ import annotations

from collections import Counter
from typing import cast

from ..diagnosis.findings import SEVERITIES, Finding, Skip
from ..diagnosis.report import NOT_REACHED, Installed, Plan, Report, RuntimeSummary
from ..text import Catalogue, Text, say, some

phrase = Catalogue(__file__, "messages.toml")

_MANY_LIBRARIES = 3
"""A plugin and one companion need no count."""


def runtime_title(runtime: RuntimeSummary) -> Text:
    name = f"{runtime.title} {runtime.version or ''}".strip()
    if runtime.distribution:
        name += f" ({runtime.distribution})"
    return say("runtime-in", name=name, location=runtime.source or runtime.location)


def machine(report: Report) -> Text:
    target = report.target
    if target.platform is None:
        return say("files-alone")
    return say(
        "all-of", items=[target.platform, *[f"Python {target.python}"] * bool(target.python)]
    )


def hosts(report: Report) -> list[Text]:
    return [*map(runtime_title, report.target.runtimes), machine(report)]


def package_title(package: Installed) -> Text:
    name = say("verbatim", text=f"{package.name} {package.version or ''}".strip())
    return phrase("not-judged", name=name) if package.status == "found" else name


def plan_label(plan: Plan) -> Text:
    return phrase("plan-verified" if plan.verified else "plan")


def plan_parts(plan: Plan) -> list[Text]:
    """Its text, with the fix of each of several faults on its own."""
    fixes = {each.fix.text for each in plan.covers}

    def parts(text: Text) -> list[Text]:
        if text in fixes or text.templates != say.tables["text"]["two-sentences"]:
            return [text]
        return [part for each in text.parameters.values() for part in parts(cast("Text", each))]

    found = parts(plan.text)
    return found if len(fixes.intersection(found)) > 1 else [plan.text]


def planned_findings(plan: Plan | None) -> set[Finding]:
    """Those that it speaks for. A plan for very many faults spells out only the first."""
    if plan is None:
        return set()
    return {each for each in plan.covers if len(plan.covers) == 1 or each.fix.text in plan.text}


def own_commands(finding: Finding, plan: Plan | None) -> list[str]:
    """Those that the plan does not print: alternatives and look-ups."""
    return [each for each in finding.fix.commands if not (plan and each in plan.commands)]


def shown_skips(report: Report) -> list[Skip]:
    # After an error, the ladder already shows where the climb stopped.
    failed = {name for name, each in report.targets if each.verdict == "fail"}
    return [
        skip
        for skip in report.skipped
        if skip.id != NOT_REACHED or report.verdict != "fail" or not failed.issuperset(skip.targets)
    ]


def skip_label(skip: Skip) -> Text:
    return say("undecided" if skip.undecided else "skipped", stage=say(f"stage-{skip.stage}"))


def skip_reason(skip: Skip, target_count: int) -> Text:
    if len(skip.targets) == target_count:
        return skip.reason
    return say("only-on", targets=some(skip.targets, 20), text=skip.reason)


def excuses(report: Report) -> list[Text]:
    """One for each reason that the policy gave."""
    counts = Counter((each.id, each.reason) for each in report.ignored if each.reason)
    return [
        say("ignored-because", id=id, count=count, reason=reason)
        for (id, reason), count in counts.items()
    ]


def holds_on(finding: Finding, target_count: int) -> Text:
    if len(finding.targets) == target_count:
        return say("on-every-target")
    return say("on-targets", targets=some(finding.targets, 20))


def verdict(report: Report) -> Text:
    counts = Counter(finding.severity for finding in report.findings)
    tally = [
        say(f"count-{severity}" + ("s" if counts[severity] > 1 else ""), count=counts[severity])
        for severity in SEVERITIES
        if counts[severity]
    ]
    tally += [say("count-ignored", count=len(report.ignored))] * bool(report.ignored)
    word = say(f"verdict-{report.verdict}")
    summary = say("verdict-with-tally", verdict=word, tally=tally) if tally else word
    if (total := len(report.libraries)) < _MANY_LIBRARIES:
        return summary
    errors = {finding.path for finding in report.findings if finding.severity == "error"}
    if count := len(errors.intersection(report.libraries)):
        return say("libraries-with-errors", summary=summary, count=count, total=total)
    return say("libraries-checked", summary=summary, total=total)
