"""The bare command: judge each runtime of an environment, and each package that is built on one."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from .decide import decide
from .decide.state import Decided
from .diagnosis.case import Case, Options
from .diagnosis.collecting import collect, crash_reported
from .diagnosis.concluding import describe_target
from .diagnosis.findings import Finding, Outcome, Skip
from .diagnosis.inputs import Inputs
from .diagnosis.members import Member, members
from .diagnosis.reading import read_inputs
from .diagnosis.registry import backends
from .diagnosis.report import CRASHED_CHECK, Installed, Inventory, Report, make_report, rank
from .diagnosis.survey import Section, survey
from .diagnosis.temporary import without_temporary_names
from .errors import InputError
from .fixes.planner import advise, settle
from .policy.request import Request
from .progress import activity
from .target.target import Target, choose_target
from .text import Text, say


class _Judged(NamedTuple):
    member: Member
    decided: Decided
    cases: Sequence[Case] = ()

    @property
    def is_in_doubt(self) -> bool:
        has_finding = any(each.reaches("warning") for each in self.decided.findings)
        return has_finding or any(each.undecided for each in self.decided.skipped)


def examine_environment(request: Request, to_import: Collection[str] = ()) -> Report:
    """Only what reading leaves in doubt is imported, and the packages named in `to_import`."""
    request.refuse_to_run_if_static()
    with ExitStack() as cleanup:
        whole, outcomes = _open(request, cleanup)
        python = whole.target.python
        # Only its own answer has the third number.
        if python and whole.target.runs_code and len(python.version) < 3:
            raise InputError(say("not-a-python", path=python.command))
        if not members(whole):
            reason = say("no-runtime-here", python=whole.target.python_command)
            outcomes.append(Skip("runtime-not-found", "dependencies", reason))
        report = _report(whole, outcomes, request, whole.target.runs_code, to_import)
    if not request.tries_plan:
        return report
    from .fixes.trying import tried

    listed = report.inventory.packages if report.inventory else ()
    doubted = [each.name for each in listed if each.status != "pass"]
    return tried(report, request, lambda again: examine_environment(again, doubted))


def describe_environment(request: Request) -> tuple[Report, list[Section]]:
    """`opdoctor env`, which imports no framework."""
    with ExitStack() as cleanup:
        whole, outcomes = _open(request, cleanup)
        sections = survey(whole, outcomes)
        return replace(_report(whole, outcomes, request, False), inventory=None), sections


def _open(request: Request, cleanup: ExitStack) -> tuple[Case, list[Outcome]]:
    static, python = request.static, request.python
    target = choose_target(static=static, target=None, python=python, host=None, sysroot=None)
    options = Options(timeout=request.timeout, verbose=request.verbose)
    whole, outcomes = Case(Inputs(), target, options, cleanup), list[Outcome]()
    whole.backends = []
    for backend in backends().values():
        with crash_reported(outcomes, "dependencies", backend.name):
            whole.runtime(backend)
            whole.backends.append(backend)
    return whole, outcomes


def _report(
    whole: Case,
    outcomes: list[Outcome],
    request: Request,
    may_import: bool,
    to_import: Collection[str] = (),
) -> Report:
    at_rest = replace(whole.target, runs_code=False)
    at_rest.python = whole.target.python
    judged: list[_Judged] = []
    for member in members(whole):
        with activity(say("examining-package", name=member.name)):
            found = _judge(whole, member, at_rest, request)
            failing = (e for e in judged if e.member.is_runtime and e.decided.has_error)
            if runtime := next((e for e in failing if e.member.backend is member.backend), None):
                _put_behind(found, runtime)
            elif may_import and (found.is_in_doubt or member.name in to_import):
                found = _judge(whole, member, whole.target, request)
            elif found.is_in_doubt:
                _leave_open(found, say("only-an-import-tells", name=member.name))
        if found.decided.has_error:  # What the fault kept from being examined goes without saying.
            found.decided.skipped = [e for e in found.decided.skipped if e.id == CRASHED_CHECK]
        advise(found.decided, found.cases)
        # Only a fix needs its case, and a framework's libraries weigh much.
        judged.append(found if found.is_in_doubt else found._replace(cases=()))

    decided = _together([decide(outcomes), *(each.decided for each in judged)])
    settle(decided, [whole, *(case for each in judged for case in each.cases)], whole.target)
    decided = without_temporary_names(whole, decided)
    report = make_report(decided, describe_target(whole), request.fail_on)
    inventory = Inventory(_heading(whole), list(map(_line, judged)))
    return replace(report, strict=request.strict, inventory=inventory)


def _judge(whole: Case, member: Member, target: Target, request: Request) -> _Judged:
    wheels = filter(None, [member.wheel])
    if not (member.paths or member.wheel):
        return _Judged(member, decide([]))
    inputs = read_inputs(member.paths, target.files, distributions=wheels)
    cases, outcomes = collect(Case(inputs, target, whole.options, whole.cleanup, whole))
    decided = decide(
        outcomes, lambda f: next((e for e in request.ignore if e.matches(f, None)), None)
    )
    # What the static mode leaves out was not asked for here.
    decided.skipped = [each for each in decided.skipped if each.undecided or target.runs_code]
    return _Judged(member, decided, cases)


def _leave_open(found: _Judged, why: Text) -> None:
    if not found.decided.has_error and not any(each.undecided for each in found.decided.skipped):
        found.decided.skipped.append(Skip("package-not-imported", "load", why))


def _put_behind(found: _Judged, runtime: _Judged) -> None:
    """Its import would only repeat the runtime's failure. What reading shows still counts."""
    if found.member.is_runtime:  # Another build, in the same files.
        found.decided.findings = list(runtime.decided.findings)
        return
    known = set(map(_fault, runtime.decided.findings))
    found.decided.findings = [each for each in found.decided.findings if _fault(each) not in known]
    found.decided.skipped = [each for each in found.decided.skipped if each.id == CRASHED_CHECK]
    _leave_open(
        found, say("behind-its-runtime", name=found.member.name, runtime=runtime.member.name)
    )


def _fault(finding: Finding) -> tuple[str, str, str | None]:
    return finding.id, finding.subject, finding.path


def _together(parts: Sequence[Decided]) -> Decided:
    return Decided(
        _each_once(each for part in parts for each in part.findings),
        [each for part in parts for each in part.skipped],
        [each for part in parts for each in part.passed],
        [each for part in parts for each in part.details],
        _each_once(each for part in parts for each in part.ignored),
    )


def _each_once(findings: Iterable[Finding]) -> list[Finding]:
    """Several packages can meet one fault, and the one that it breaks knows best."""
    worst: dict[tuple[str, str, str | None], Finding] = {}
    for finding in sorted(findings, key=rank):
        worst.setdefault(_fault(finding), finding)
    return list(worst.values())


def _line(judged: _Judged) -> Installed:
    member, decided = judged.member, judged.decided
    line = Installed(member.name, member.version, "pass")
    if decided.has_error:
        return line._replace(status="fail")
    if any(each.severity == "warning" for each in decided.findings):
        return line._replace(status="warning")
    if any(each.undecided for each in decided.skipped):
        return line._replace(status="undecided")
    return line if member.paths or member.wheel else line._replace(status="found")


def _heading(whole: Case) -> Text:
    from .fixes.installs import installer_of

    python, summary = whole.target.python, describe_target(whole)
    if python is None:
        return say("verbatim", text=summary.platform)
    place, installer = python.command, installer_of(whole)
    prefix = os.path.dirname(os.path.dirname(place))
    if installer == "conda" or os.path.isfile(os.path.join(prefix, "pyvenv.cfg")):
        place = prefix
    place = f"{place} ({installer})"
    return say("python-in", version=summary.python, place=place, platform=summary.platform)
