"""An op that is registered, and has no kernel that can run here."""

from __future__ import annotations

from collections.abc import Sequence

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix, Severity
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import Text, some

from ..model.required_ops import RequiredOp
from . import say

_Weight = tuple[Severity, Confidence]


def no_kernel(
    op: str,
    library: Library | None,
    required: RequiredOp | None,
    fix: Text,
    stands_alone: bool = False,
) -> Finding:
    """Unless it is asked for, its kernels may be in a library or module that was not given."""
    evidence = required.origin if required else say("kernels-may-be-elsewhere")
    unasked: _Weight = ("error" if stands_alone else "warning", "likely")
    weight: _Weight = ("error", "confirmed") if required else unasked
    return _finding(op, library, required, say("no-kernel", op=op), fix, [evidence], weight)


def never_works(
    case: Case,
    op: str,
    library: Library | None,
    required: RequiredOp | None,
    message: Text,
    fix: Text,
    *evidence: Text,
    others_work: bool = False,
) -> Finding:
    """No call reaches this kernel. A package still works for those who never make one."""
    is_needed = required or (library and not case.package_of(library))
    lines = [*evidence, *([required.origin] if required else [])]
    severity: Severity = "note" if others_work else "error" if is_needed else "warning"
    return _finding(op, library, required, message, fix, lines, (severity, "confirmed"))


def no_cpu_kernel(
    case: Case,
    backend: Backend,
    op: str,
    library: Library | None,
    required: RequiredOp | None,
    devices: Sequence[str],
    fix: Text,
    is_misspelt: bool = False,
) -> Finding | None:
    runtime = case.runtime(backend)
    for_gpu = all(device in say.tables["gpu_devices"] for device in devices)
    cannot_run = bool(runtime and runtime.cpu_only and for_gpu)
    if for_gpu and not cannot_run and _has_gpu(case):
        return None
    evidence = [required.origin] if required else []
    evidence += [say("cpu-only-build", title=backend.title)] if cannot_run else []
    message = say("no-cpu-kernel", op=op, devices=some(devices))
    severity: Severity = "error" if is_misspelt or (required and cannot_run) else "note"
    return _finding(op, library, required, message, fix, evidence, (severity, "confirmed"))


def _has_gpu(case: Case) -> bool:
    from ...machine.gpu.devices import devices

    return bool(devices(case))


def _finding(
    op: str,
    library: Library | None,
    required: RequiredOp | None,
    message: Text,
    fix: Text,
    evidence: Sequence[Text],
    weight: _Weight,
) -> Finding:
    path = library.path if library else required.path if required else None
    return Finding(
        "no-kernel-for-device", "run", message, Fix(fix), op, path, (*evidence,), *weight
    )
