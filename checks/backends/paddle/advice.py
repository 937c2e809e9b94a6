"""What Paddle adds to the general checks of a plugin's symbols."""

from __future__ import annotations

from dataclasses import replace

from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding
from opdoctor.text import sentences

from . import say
from .backend import BACKEND


def advise(case: Case, finding: Finding) -> Advice | None:
    library = case.library_at(finding.path)
    if finding.stage != "symbols" or library is None or case.distribution_of(library):
        return None
    keys = {
        "cxx11-abi-mismatch": ["old-toolset"],
        "framework-version-skew": ["clear-builds"],
        "missing-link-library": ["use-cpp-extension"]
        * BACKEND.provides(finding.about.library or ""),
    }.get(finding.id, [])
    return (
        Advice(replace(finding.fix, text=sentences(finding.fix.text, *map(say, keys))))
        if keys
        else None
    )
