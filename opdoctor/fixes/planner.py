"""Turn each decided finding's proposed fix into the one that is shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from ..decide.state import Decided
from ..diagnosis.backend import ADVICE_ORDER, Advice, Adviser
from ..diagnosis.case import Case
from ..diagnosis.collecting import crash_reported, topics_of
from ..diagnosis.findings import Finding, Fix, Outcome, Skip
from ..diagnosis.registry import topics
from ..probe.parallel import in_parallel
from ..target.target import Target
from ..text import Text
from .changes import Changes, Settled
from .commands import Step, steps_of
from .conflicts import conflicts, say, without_rivals
from .plan import plan_of, to_cure


class _Planned(NamedTuple):
    finding: Finding
    installing: Settled | None = None
    steps: Sequence[str] = ()
    """Those of its other commands that belong in the plan."""


def plan_fixes(decided: Decided, cases: Sequence[Case], target: Target | None = None) -> None:
    """Only a finding's fix and evidence change. A log alone has a target, and no case."""
    advise(decided, cases)
    settle(decided, cases, target or cases[0].target)


def advise(decided: Decided, cases: Sequence[Case]) -> None:
    """Fit each fix to its reader."""
    case_of, advisers, crashes = _homes(cases), cache(_advisers), list[Outcome]()

    def advised(finding: Finding) -> Finding:
        case = case_of(finding)
        for backend, adviser in advisers(case) if case else ():
            with crash_reported(crashes, finding.stage, finding.id):
                if case and backend in (None, finding.backend):
                    finding = _following(finding, adviser.run(case, finding))
        return finding

    decided.findings = list(map(advised, decided.findings))
    decided.ignored = list(map(advised, decided.ignored))
    decided.skipped += [each for each in crashes if isinstance(each, Skip)]


def settle(decided: Decided, cases: Sequence[Case], machine: Target) -> None:
    """Make the fixes agree, spell their commands, and draw up the plan."""
    case_of, crashes = _homes(cases), list[Outcome]()

    def finished(finding: Finding) -> _Planned:
        with crash_reported(crashes, finding.stage, finding.id):
            return _spelt_out(machine, case_of(finding), finding, changes, temporary)
        return _Planned(finding)

    findings = [each.with_evidence(*found) for each, found in conflicts(decided.findings)]
    covered = to_cure(findings)
    changes = Changes(machine, cases[0] if cases else None, [each.fix for each in covered])
    temporary = [folder for case in cases for folder in case.temporary_folders]
    every = [*findings, *decided.ignored]
    has_trials = sum(len(case.libraries) for case in cases) > 1 and machine.runs_code
    planned = (
        in_parallel(finished, every, say("weighing-all")) if has_trials else [*map(finished, every)]
    )
    decided.findings = [each.finding for each in planned[: len(findings)]]
    decided.ignored = [each.finding for each in planned[len(findings) :]]
    decided.skipped += [each for each in crashes if isinstance(each, Skip)]

    outcome = dict(zip(every, planned, strict=True))
    parts = [outcome[each] for each in without_rivals(covered)]
    installing = [each.installing for each in parts if each.installing]
    commands = [command for each in installing for command in each.commands]
    commands += [command for each in parts for command in each.steps]
    steps = list(dict.fromkeys(step for each in installing for step in each.steps))
    cured = [each.finding for each in parts]
    decided.plan = plan_of(cured, commands, machine.shell.name, steps)


def _homes(cases: Sequence[Case]) -> Callable[[Finding], Case | None]:
    homes = {path: case for case in cases[::-1] for path in case.paths}
    return lambda finding: homes.get(finding.path or "", cases[0] if cases else None)


def _advisers(case: Case) -> list[tuple[str | None, Adviser]]:
    found = [
        (topic.backend.name if topic.backend else None, adviser)
        for topic in topics_of(case)
        for adviser in topic.advisers()
    ]
    return sorted(found, key=lambda pair: ADVICE_ORDER.index(pair[1].knows))


def _following(finding: Finding, advice: Advice | None) -> Finding:
    if advice is None:
        return finding
    return replace(finding.with_evidence(*advice.evidence), fix=advice.fix or finding.fix)


def _spelt_out(
    target: Target, case: Case | None, finding: Finding, changes: Changes, temporary: Sequence[str]
) -> _Planned:
    fix = finding.fix
    steps = [*map(Step, fix.commands), *steps_of(target, case, fix)]
    evidence: tuple[Text, ...] = ()
    verified = fix.verified
    if case and fix.symptoms and finding.severity != "note":
        steps, evidence, verified = _tried(case, finding, steps)
    # What was unpacked for the check is gone when the report is read.
    steps = [each for each in steps if not any(folder in each.command for folder in temporary)]
    installing = changes.settle(fix)
    commands = (*installing.commands, *(each.command for each in steps))
    done = _following(finding, Advice(Fix(installing.text, commands, verified), evidence))
    curing = [each.command for each in steps if each.cures]
    # Each way to steer the loader is a whole cure.
    return _Planned(done, installing, curing[:1] if fix.symptoms else curing)


def _tried(
    case: Case, finding: Finding, steps: list[Step]
) -> tuple[list[Step], tuple[Text, ...], bool]:
    """The alternatives that cure it, or else all; what the trial showed; and whether any cured."""
    tries = (topic.try_fix for topic in topics() if topic.try_fix)
    trials = [(step, each(case, finding, step.actions)) for each in tries for step in steps]
    made = [(step, trial) for step, trial in trials if trial]
    cured = [(step, trial) for step, trial in made if trial.cures]
    shown = tuple(trial.outcome for _, trial in (cured or made)[:1])
    return [step for step, _ in cured] or steps, shown, bool(cured)
