"""DLLs that are given on another system, with no word of the machine that they are for."""

from __future__ import annotations

from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.target.target import Target

from . import say


def judged_alone(case: Case) -> Case:
    """Nobody expects a `.dll` to load on Linux, unless it is installed, or used, or an option says so."""
    target, inputs = case.target, case.inputs
    is_named = target.named_python or target.named_host or target.files.sysroot
    is_used = inputs.scripts or inputs.texts or case.options.imports
    if (
        is_named
        or is_used
        or target.windows
        or not all(_is_for_windows(case, x) for x in case.libraries)
    ):
        return case
    sites = (
        [each for each in target.python.search_path if each.endswith("-packages")]
        if target.python
        else []
    )
    if any(target.files.real(each.location).startswith(tuple(sites)) for each in inputs.libraries):
        return case
    skipped = [*inputs.passed_over, Skip("other-platform", "load", say("judged-alone"))]
    nowhere = Target(target.files, {}, runs_code=False, exists=False)
    return Case(replace(inputs, passed_over=skipped), nowhere, case.options, case.cleanup)


def _is_for_windows(case: Case, library: Library) -> bool:
    """A DLL that is called `.so` was probably meant for here, but TensorFlow's wheels have such."""
    package = case.given_package_of(library)
    return library.name.lower().endswith((".dll", ".pyd")) or bool(package and package.is_wheel)
