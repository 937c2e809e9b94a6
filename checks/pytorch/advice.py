"""Findings of the general checks that mean something more specific in PyTorch."""

from __future__ import annotations

import re
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run

from ..loading.attempts import real_load
from . import say
from .aborts import read_abort
from .backend import BACKEND

_DEVICE_SYMBOL = re.compile(
    r"(?:\w+ for )?(?:c10|at)::(cuda|hip|xpu)::|(?:aoti_)?torch_\w*?(cuda|xpu)"
)


def for_load_crash(case: Case, library: Library, finding: Finding) -> Finding:
    run = real_load(case, library)
    return (read_abort(library, run) if isinstance(run, Run) else None) or finding


def for_device_symbols(case: Case, finding: Finding) -> Finding:
    """A plugin that uses the GPU part without linking it looks like one for another release."""
    runtime, found = case.runtime(BACKEND), _DEVICE_SYMBOL.match(finding.subject)
    if not (found and runtime and runtime.cpu_only and finding.id == "framework-version-skew"):
        return finding
    message, fix = say("needs-gpu-build", symbol=finding.subject), Fix(say("fix-gpu-build"))
    return replace(finding, id="cpu-gpu-build-mismatch", message=message, fix=fix)
