"""What Paddle adds to the general checks of a plugin's symbols."""

from __future__ import annotations

import os
from collections.abc import Sequence

from opdoctor.diagnosis.actions import Rebuild
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.files import decoded

from . import say
from .backend import BACKEND, DEVICE_WHEELS

_BY_RULE = {"cxx11-abi-mismatch": "old-toolset", "framework-version-skew": "clear-builds"}


def advise(case: Case, finding: Finding) -> Advice | None:
    key, library = _BY_RULE.get(finding.id), case.library_at(finding.path)
    is_theirs = library and (wheel := case.distribution_of(library)) and wheel.is_prebuilt
    if key is None or finding.stage != "symbols" or is_theirs:
        return None
    return Advice(evidence=[say(key)])


def advise_device_wheel(case: Case, finding: Finding) -> Advice | None:
    """These are not on PyPI, and their tags make them look as if pip had compiled them here."""
    library = case.library_at(finding.path)
    wheel = case.distribution_of(library) if library and finding.id in _BY_RULE else None
    is_one = wheel and wheel.name.startswith(DEVICE_WHEELS)
    return Advice(Fix(say("fix-device-release"))) if is_one else None


def not_linked(
    case: Case, library: Library, unbound: Sequence[Import]
) -> tuple[Finding, list[Import]] | None:
    """Preloading is no cure: Paddle looks for its own table of ops through the plugin."""
    runtime = case.runtime(BACKEND)
    if not (runtime and runtime.is_python_package and library.elf):
        return None
    images = list(filter(None, map(case.target.files.image, runtime.libraries)))
    own = [wanted for wanted in unbound if any(each.exports(wanted.name) for each in images)]
    if not own:
        return None
    folder, core = os.path.split(case.target.files.as_spelt(runtime.libraries[0]))
    flags = (f"-L{folder}", "-Wl,--no-as-needed", f"-l:{core}")
    fix = Fix(say("fix-not-linked", flags=" ".join(flags)), actions=(Rebuild(flags),))
    symbol, about = demangle(own[0].name), About(tuple(decoded(each.name) for each in own), core)
    message, evidence = (
        say("not-linked", name=library.name, core=core),
        say("stays-local", symbol=symbol),
    )
    rule = "missing-link-library"
    return Finding(
        rule, "symbols", message, fix, symbol, library.path, (evidence,), about=about
    ), own
