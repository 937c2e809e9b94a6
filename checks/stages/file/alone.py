"""DLLs that are given on another system, with no word of the machine that they are for."""

from __future__ import annotations

from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.target.ownership import is_installed_file
from opdoctor.target.target import Target

from . import say


def judged_alone(case: Case) -> Case:
    """Nobody expects a `.dll` to load on Linux, unless a script, a log or an option says so."""
    target, inputs = case.target, case.inputs
    is_named = target.named_python or target.named_host or target.files.sysroot
    is_used = inputs.scripts or inputs.texts or case.options.imports
    if is_named or is_used or target.windows or not all(each.pe for each in case.libraries):
        return case
    if any(is_installed_file(x.location) for x in inputs.libraries if not case.given_package_of(x)):
        return case
    skipped = [*inputs.passed_over, Skip("other-platform", "load", say("judged-alone"))]
    nowhere = Target(target.files, {}, runs_code=False, exists=False)
    return Case(replace(inputs, passed_over=skipped), nowhere, case.options, case.cleanup)
