"""Libraries that are given on another system, with no word of the machine that they are for."""

from __future__ import annotations

from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.target.target import Target

from . import say


def judged_alone(case: Case) -> Case:
    """Nobody expects a DLL to load on Linux, or a .so on Windows, unless it is in use there."""
    target, inputs = case.target, case.inputs
    is_named = target.named_python or target.named_host or target.files.sysroot
    is_used = (inputs.scripts or inputs.texts) and not target.windows
    if is_named or is_used or case.options.imports:
        return case
    if any(_is_meant_for_here(case, library) for library in case.libraries):
        return case
    reason = say("judged-alone-on-windows" if target.windows else "judged-alone")
    skipped = [*inputs.passed_over, Skip("other-platform", "load", reason)]
    nowhere = Target(target.files, {}, runs_code=False, exists=False)
    return Case(replace(inputs, passed_over=skipped), nowhere, case.options, case.cleanup)


def _is_meant_for_here(case: Case, library: Library) -> bool:
    python, real = case.target.python, case.target.files.real
    sites = (each for each in (python.search_path if python else ()) if each.endswith("-packages"))
    if real(library.location).startswith(tuple(map(real, sites))):
        return True
    is_named_as_dll = library.name.lower().endswith((".dll", ".pyd"))
    if case.target.windows:
        return is_named_as_dll
    # Only in a wheel, as in TensorFlow's, is a DLL that is called `.so` no mistake.
    package = case.given_package_of(library)
    return not (is_named_as_dll or (package and package.is_wheel))
