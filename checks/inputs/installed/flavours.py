"""A companion's build for another device than its framework's: CPU, CUDA and ROCm mixed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Skip
from opdoctor.diagnosis.registry import backends
from opdoctor.target.distributions import Distribution
from opdoctor.text import Text

from ...knowledge.cures import Wheel, cure
from ...knowledge.releases.packages import package
from ...stages.dependencies.setup import setup_of
from . import say
from .suspects import asked_about, complaint, is_runtime

_TAG = re.compile(r"\+(cpu|cu\d+|rocm[\d.]*\d|xpu)\b")


class _Mixed(NamedTuple):
    wheel: Distribution
    tag: str
    message: Text
    fix: Fix


def check_flavours(case: Case) -> Iterator[Outcome]:
    """A GPU build that lacks its framework's libraries is found by the loader's checks."""
    for wheel, tag, message, fix in _mixed(case):
        if tag == "cpu":
            rule, evidence = "cpu-gpu-build-mismatch", (say("no-gpu-kernels", name=wheel.name),)
            yield Finding(rule, "file", message, fix, wheel.name, wheel.root, evidence, "warning")
        elif case.environment and not case.target.runs_code:
            yield Skip("package-not-imported", "load", say("may-fail", reason=message))


def advise_on_flavour(case: Case, finding: Finding) -> Advice | None:
    """Such a package compares the toolkits itself, and refuses to import."""
    if finding.severity != "error" or finding.fix.actions or not case.inputs.packages:
        return None
    mixed = next((each for each in _mixed(case) if each.tag != "cpu"), None)
    is_said = mixed and re.search(r"(?i)cuda|rocm|hip", complaint(case))
    return Advice(mixed.fix, [mixed.message]) if mixed and is_said else None


def _mixed(case: Case) -> Iterator[_Mixed]:
    for wheel in (each for each in asked_about(case) if not is_runtime(each)):
        files = (f"{wheel.root}/{module}/version.py" for module in wheel.modules)
        own = _TAG.search(" ".join([wheel.version, *map(case.target.files.text, files)]))
        known = package(wheel.name)
        served = (e for e in backends().values() if known and e.package_name == known.framework)
        for backend in served if own else ():
            version = case.version_of(backend) or ""
            theirs, setup = _TAG.search(version), setup_of(case, backend)
            if not (own and theirs and setup) or own[1] == theirs[1]:
                continue
            framework = f"{setup.framework} {version}"
            message = say("other-flavour", wheel=wheel.label, tag=own[1], framework=framework)
            fix = cure(Wheel(wheel.name, wheel.version), setup)
            if not (fix and any(isinstance(each, Install) for each in fix.actions)):
                fix = Fix(say("fix-flavour", name=wheel.name, framework=framework))
            yield _Mixed(wheel, own[1], message, fix)
