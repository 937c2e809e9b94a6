"""Ops that work in a plain call, and lack what training or a static graph needs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Severity
from opdoctor.target.files import Files
from opdoctor.text import some

from . import say
from .backend import OP_MARKS
from .matching import programs_of
from .tables import CustomOp, custom_ops

_BUILDER = OP_MARKS[0]
_TRAINS = r"\.backward\(|paddle\.grad\("
_MAKES_GRAPH = r"jit\.save\(|to_static\b|enable_static\("


def check_modes(case: Case) -> Iterator[Finding]:
    scripts = [Files().text(path) for path in case.inputs.scripts]
    in_models = {op.type for _, program in programs_of(case) for op in program.ops}

    def is_used(op: CustomOp, mode: str) -> bool:
        return any(
            re.search(mode, text) and op.name in re.findall(r"\w+", text) for text in scripts
        )

    ops = custom_ops(case).values()
    eager_only = [op for op in ops if _lacks_inference(op)]
    if needed := [op for op in eager_only if op.name in in_models]:
        yield _finding("no-inference", needed, "error")
    elif needed := [op for op in eager_only if is_used(op, _MAKES_GRAPH)]:
        yield _finding("no-inference", needed, "warning")
    elif eager_only:
        yield _finding("no-inference", eager_only, "note")
    if trained := [op for op in ops if not op.has_gradient and is_used(op, _TRAINS)]:
        yield _finding("no-gradient", trained, "warning")


def _lacks_inference(op: CustomOp) -> bool:
    """Paddle does not tell, but a library that sets none for any op imports no setter."""
    is_implied = op.in_place == len(op.outputs) if op.in_place else len(op.inputs + op.outputs) == 2
    setters = (b"15SetInferShapeFn", b"15SetInferDtypeFn")
    if is_implied or not (op.library and op.library.elf and op.library.imports_any(_BUILDER)):
        return False
    return not all(op.library.imports_any(_BUILDER + each) for each in setters)


def _finding(key: str, ops: list[CustomOp], severity: Severity) -> Finding:
    first = ops[0]
    message, fix = say(key, ops=some(op.name for op in ops)), Fix(say(f"fix-{key}", op=first.name))
    path, evidence = first.library.path if first.library else None, (say(f"why-{key}"),)
    return Finding(
        "kernel-missing-for-mode", "run", message, fix, first.name, path, evidence, severity
    )
