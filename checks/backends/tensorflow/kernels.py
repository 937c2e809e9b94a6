"""Which of an op's kernels TensorFlow can ever choose, and whether those serve the models."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Outcome, Scope
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching
from opdoctor.text import Text, some

from ...stages.model.required_ops import RequiredOp, mentions
from ...stages.registration.kernels import never_works, no_cpu_kernel, no_kernel
from . import say
from .backend import BACKEND
from .matching import graphs_of, required_by, required_ops_of
from .tables import Definition, Kernel, Tables, tables_of

_KERNEL_MARKS = (b"_ZN10tensorflow14kernel_factory", b"TF_RegisterKernelBuilder")
_MOST_NEIGHBOURS = 50


class _Flaw(NamedTuple):
    """Why a kernel can never run."""

    message: Text
    fix: Text
    is_slip: bool = True
    """False for what is often meant, such as a kernel for more types than the op takes."""
    stops_others: bool = False
    """The search among its device's kernels fails on it."""


def check_kernels(case: Case) -> Iterator[Outcome]:
    """Of custom ops only: hundreds of built-in ones have no CPU kernel, and need none."""
    tables = tables_of(case)
    if tables is None or not tables.is_complete:
        return
    by_name = {required.label: required for required in required_ops_of(case)}
    uncallable = set()
    for op in sorted(tables.signatures):
        library, required = tables.owners.get(op), by_name.get(op)
        if flawed := _flawed(case, tables, op, library, required):
            yield flawed
        if flawed and flawed.severity != "note":
            uncallable.add(op)
        elif library or required:
            yield from _unserved(case, tables, op, library, required)
    if case.inputs.scripts:
        from .script_calls import check_script_calls

        yield from check_script_calls(case, tables, uncallable)


def usable_kernels(case: Case, tables: Tables, op: str) -> list[Kernel]:
    runtime = case.runtime(BACKEND)
    lacks_gpu = bool(runtime and runtime.cpu_only)
    return [each for each in tables.kernels_of(op) if not (each.device == "GPU" and lacks_gpu)]


def kernels_line(tables: Tables, op: str) -> Text:
    return say("kernels", kernels=some(sorted(map(tables.describe, tables.kernels_of(op)))))


def _flawed(
    case: Case, tables: Tables, op: str, library: Library | None, required: RequiredOp | None
) -> Finding | None:
    kernels = usable_kernels(case, tables, op) or tables.kernels_of(op)
    flaws = [(each, _flaw(tables, each, tables.definitions[op])) for each in tables.kernels_of(op)]
    here = [flaw for kernel, flaw in flaws if kernel in kernels]
    fatal = [flaw for flaw in here if flaw and (flaw.stops_others or all(here))]
    slips = [flaw for _, flaw in flaws if flaw and flaw.is_slip]
    if not (fatal or slips):
        return None
    flaw = max(fatal or slips, key=lambda each: (each.stops_others, each.is_slip))
    evidence = [kernels_line(tables, op), say("no-call-works" if fatal else "others-work")]
    told = (flaw.message, flaw.fix, *evidence)
    return never_works(case, op, library, required, *told, others_work=not fatal)


def _flaw(tables: Tables, kernel: Kernel, definition: Definition) -> _Flaw | None:
    op, attrs = kernel.op, definition.attrs
    for index, (name, types) in enumerate(kernel.constraints):
        is_missing = name not in attrs and not name.startswith("_")
        if is_missing or (types and name in attrs and not attrs[name].holds_types):
            real = [each for each in attrs if attrs[each].holds_types]
            message = say("attr-missing" if is_missing else "attr-no-type", op=op, attr=name)
            fix = say("fix-attr-name" if real else "fix-no-attr", attr=name, real=real)
            return _Flaw(message, fix, stops_others=index == 0 and not kernel.label)
    for name, types in kernel.types.items():
        if not types:
            return _Flaw(say("constrained-twice", op=op, attr=name), say("fix-constrained-twice"))
        if name in attrs and attrs[name].allowed and not set(types) & set(attrs[name].allowed):
            ours, allowed = (
                [*map(tables.type_name, each)] for each in (types, attrs[name].allowed)
            )
            names = {"op": op, "attr": name, "types": ours, "allowed": some(allowed)}
            return _Flaw(say("types-forbidden", **names), say("fix-forbidden", **names), False)
    arguments = [each.name for each in (*definition.inputs, *definition.outputs)]
    if strange := [name for name in kernel.host_memory if name not in arguments]:
        message = say("host-memory-missing", op=op, name=strange[0])
        return _Flaw(message, say("fix-host-memory", names=some(arguments)))
    return None


def _unserved(
    case: Case, tables: Tables, op: str, library: Library | None, required: RequiredOp | None
) -> Iterator[Outcome]:
    kernels = tables.kernels_of(op)
    devices = sorted({kernel.device for kernel in kernels})
    if not kernels:
        misspelt = Scope(rules=["op-name-mismatch"], names=[op])
        yield Contingent([misspelt], [_without_kernel(case, op, library, required)])
    elif "CPU" in devices or "DEFAULT" in devices:
        yield from _types_without_kernel(case, tables, op)
    else:
        is_misspelt = all(each.upper() in ("CPU", "GPU") and not each.isupper() for each in devices)
        key = "fix-device-name" if is_misspelt else "fix-cpu-kernel"
        fix = say(key, wrong=devices[0], right=devices[0].upper())
        if finding := no_cpu_kernel(
            case, BACKEND, op, library, required, devices, fix, is_misspelt
        ):
            yield finding.with_evidence(kernels_line(tables, op))


def _without_kernel(
    case: Case, op: str, library: Library | None, required: RequiredOp | None
) -> Finding:
    fix = say("fix-no-kernel", op=op)
    if library is None or case.package_of(library):
        return no_kernel(op, library, required, fix)
    if neighbour := next(_neighbours_with_kernels(case, library, op), None):
        return no_kernel(op, library, required, say("fix-load-kernels", name=neighbour.name))
    # XLA's kernels are in no table until it compiles, and a graph pass may rewrite the op.
    rewriters = (b"_ZN10tensorflow14XlaOp", b"_ZN10tensorflow8grappler")
    is_rewritten = library.imports_any(*rewriters, b"_ZN10tensorflow24OptimizationPassRegistry")
    return no_kernel(op, library, required, fix, stands_alone=not is_rewritten)


def _neighbours_with_kernels(case: Case, library: Library, op: str) -> Iterator[Library]:
    """Definitions and kernels are often built as two libraries."""
    given = {each.location for each in case.libraries}
    for path in matching(os.path.dirname(library.location), "*.so")[:_MOST_NEIGHBOURS]:
        other = Library(path, path, case.target.files.image(path))
        if path not in given and other.imports_any(*_KERNEL_MARKS) and mentions(other, op):
            yield other


def _types_without_kernel(case: Case, tables: Tables, op: str) -> Iterator[Finding]:
    usable = usable_kernels(case, tables, op)
    constrained = {name for each in tables.kernels_of(op) for name in each.types}
    for artifact, graph in graphs_of(case):
        nodes = (node for node in graph.nodes if node.op == op)
        if unserved := [each for each in nodes if not any(k.accepts(each.types) for k in usable)]:
            types = [(name, number) for name, number in unserved[0].types if name in constrained]
            wanted = [f"{name}={tables.type_name(number)}" for name, number in types]
            yield Finding(
                "no-kernel-for-device",
                "run",
                say("no-kernel-for-types", op=op, types=wanted),
                Fix(say("fix-kernel-types", op=op, types=wanted)),
                op,
                artifact.path,
                (required_by(artifact, unserved).origin, kernels_line(tables, op)),
            )
