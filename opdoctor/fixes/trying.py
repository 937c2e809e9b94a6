"""`--try`: follow the plan in an overlay, and examine that as the target was examined."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..diagnosis.actions import Install, Uninstall
from ..diagnosis.case import Case, Options
from ..diagnosis.declared import declared, installed_wheels
from ..diagnosis.inputs import Inputs
from ..diagnosis.report import Plan, Report
from ..diagnosis.rewriting import rewritten
from ..policy.request import Request
from ..privacy import excerpt
from ..progress import activity
from ..target.target import choose_target
from ..text import Text, sentences, some
from .conflicts import say
from .installs import commands_for, is_for_conda
from .overlay import InstallerError, Overlay

_LONGEST_COMPLAINT = 300


def tried(report: Report, request: Request, examine: Callable[[Request], Report]) -> Report:
    if (plan := report.plan) is None or plan.verified:
        return report
    python = request.python
    target = choose_target(static=False, target=None, python=python, host=None, sysroot=None)
    with ExitStack() as cleanup:
        case = Case(Inputs(), target, Options(), cleanup)
        if refusal := _why_not(case, plan):
            return replace(report, plan=plan._replace(trial=refusal))
        overlay = Overlay(case, Path(case.scratch, "overlay"))
        try:
            with activity(say("trying")):
                overlay.build(plan.changes)
        except (InstallerError, OSError) as error:
            cures, trial = False, say("install-failed", reason=_complaint(str(error)))
        else:
            paths = tuple(map(overlay.place_of, request.paths))
            after = examine(request._replace(python=overlay.python, paths=paths, tries_plan=False))
            cures, trial = _outcome(plan, after)
            if broken := _newly_unmet(case, overlay.python):
                cures, trial = False, say("trial-breaks", wants=some(broken, 3))
        if not cures and len(plan.commands) > len(commands_for(target, case, plan.changes)):
            trial = sentences(trial, say("only-installs"))
        trial = rewritten(trial, lambda value: _without(value, str(overlay.folder)))
    return replace(report, plan=plan._replace(verified=cures, trial=trial))


def _why_not(case: Case, plan: Plan) -> Text | None:
    installs = [each for each in plan.changes if isinstance(each, Install)]
    removals = [e for e in plan.changes if isinstance(e, Uninstall) and not e.stays_on_disk]
    if not ((installs or removals) and case.target.python):
        return say("nothing-to-try")
    if any(is_for_conda(case, each) for each in installs):
        return say("conda-not-tried")
    if any(
        (each.source and not each.again) or "--no-build-isolation" in each.options
        for each in installs
    ):
        return say("build-not-tried")
    return None


def _outcome(plan: Plan, after: Report) -> tuple[bool, Text]:
    rules = {each.id for each in plan.covers}
    left = (
        e
        for e in after.findings
        if e.severity == "error" or (e.reaches("warning") and e.id in rules)
    )
    if fault := next(left, None):
        return False, say("still-fails", fault=fault.message)
    stages = {"load", *(each.stage for each in plan.covers)}
    if skip := next((e for e in after.skipped if e.undecided and e.stage in stages), None):
        return False, say("trial-undecided", reason=skip.reason)
    return True, say("trial-cures")


def _newly_unmet(before: Case, python: str) -> list[Text]:
    """An installer heeds only what it is asked to install, and may break what else is there."""

    def unmet(case: Case) -> dict[tuple[str, str], Text]:
        return {
            (wheel.name, each.name): say(
                "declares", wheel=wheel.label, wanted=each.name + each.versions
            )
            for wheel in installed_wheels(case).values()
            for each in declared(case, wheel)
            if not (each.is_met or each.is_optional)
        }

    target = choose_target(static=False, target=None, python=python, host=None, sysroot=None)
    after, earlier = unmet(Case(Inputs(), target, Options(), before.cleanup)), unmet(before)
    return [words for pair, words in after.items() if pair not in earlier]


def _complaint(printed: str) -> str:
    """From the installer's first error on, or else its last words."""
    start = re.search(r"(?mi)^\s*(error\b|×)", printed)
    words = printed[start.start() :] if start else printed.strip().rpartition("\n")[2]
    return excerpt(" ".join(words.split()), _LONGEST_COMPLAINT)


def _without(value: object, folder: str) -> object:
    return value.replace(folder, "OVERLAY") if isinstance(value, str) else value
