"""What a script's calls of custom ops need of the dispatcher."""

from __future__ import annotations

import os
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    SEVERITIES,
    Confidence,
    Contingent,
    Finding,
    Outcome,
    Scope,
    Severity,
)
from opdoctor.formats.python_values import Foreign, text_of
from opdoctor.text import Text, some

from ...inputs.scripts.events import may_precede, where
from ...inputs.scripts.script import scripts
from ...inputs.scripts.uses import Use, is_named, option, surest, unless_unseen, uses_of
from ...stages.model.unresolved import nearest_name
from . import say
from .backend import BACKEND
from .required_ops import namespace_of
from .schemas import misfit
from .script_kernels import Registration, ScriptKernels, kernels_in
from .script_tensors import NO_GRADIENTS, backward_through, dispatch_key
from .tables import COMPOSITE, Op, Tables

_RULE = "kernel-missing-for-mode"
_COMPILE, _EXPORT = r"torch\.compile", r"torch\.export\.export(_for_training)?"
_INFERENCE = r"torch\.(autograd\.(grad_mode\.)?)?inference_mode"
# Any other decorator or context may hide the call from a tracer, as `custom_op` does.
_TRACED_THROUGH = rf"{NO_GRADIENTS}|torch\.(enable_grad|(amp\.)?autocast)|(static|class)method"
_DATA_POINTERS = tuple(
    b"_ZNK2at10TensorBase" + name
    for name in (b"8data_ptr", b"14const_data_ptr", b"16mutable_data_ptr")
)
_NOT_OVERLOADS = ("overloads", "op")


def check_script_calls(case: Case, tables: Tables) -> Iterator[Outcome]:
    outcomes = [each for use in uses_of(case, BACKEND) for each in _of_use(case, tables, use)]
    for script in scripts(case):
        kernels = kernels_in(case, script)
        for added in kernels.added:
            outcomes += _refused(tables, kernels, added, Use(script, added.call, added.op))
    return surest(outcomes)


def is_only_traced(case: Case, name: str) -> bool:
    """Then no device's kernel is ever called."""
    uses = [use for use in uses_of(case, BACKEND) if use.op == name]
    return bool(uses) and all(use.inside(_EXPORT) or dispatch_key(use) == "Meta" for use in uses)


def _of_use(case: Case, tables: Tables, use: Use) -> Iterator[Outcome]:
    ops = [op for op in tables.overloads(use.op) if op.has_schema]
    overload = "".join(use.call.name.split(".")[4:])
    if not ops or overload in _NOT_OVERLOADS or overload.startswith("_"):
        return
    kernels = kernels_in(case, use.script)
    wanted = f"{use.op}.{overload}".removesuffix(".default")
    named = [op for op in ops if not overload or op.name == wanted]
    reasons = [op.parameters is not None and misfit(use, op.parameters) for op in named]
    fitting = [op for op, reason in zip(named, reasons, strict=True) if not reason]
    if not fitting and not kernels.defines_ops:
        reason = next(filter(None, reasons), None) or say("no-such-overload", name=overload)
        yield use.misfit(reason, *(say("declared-as", schema=op.schema) for op in ops))
    earlier = kernels._replace(added=[e for e in kernels.added if may_precede(e.call, use.call)])
    # The types of its arguments choose among the overloads, so each must have the fault.
    faults = [_fault(case, use, earlier.added_to(op)) for op in fitting]
    if faults and faults[0] and all(faults) and not _imports_its_module(use, fitting[0]):
        unseen = (each for each in kernels.unseen if may_precede(each, use.call))
        yield from unless_unseen(faults[0], next(unseen, None))
    elif len(fitting) == 1 and not kernels.unseen:
        yield from _reads_fake_data(tables, use, earlier.added_to(fitting[0]))


def _fault(case: Case, use: Use, op: Op) -> Finding | None:
    key, tracer = dispatch_key(use), _tracer(use)
    faults = (
        _cannot_be_traced(use, op, tracer) if tracer or key == "Meta" else None,
        None if key == "Meta" or use.inside(_EXPORT) else _no_kernel(case, use, op, key),
        _no_gradient(use, op),
    )
    return min(filter(None, faults), key=lambda each: SEVERITIES.index(each.severity), default=None)


def _tracer(use: Use) -> Foreign | None:
    found = None
    for each in use.call.within:
        if is_named(each, _EXPORT) or (is_named(each, _COMPILE) and not option(each, "disable")):
            found = found or each
        elif not is_named(each, _TRACED_THROUGH):
            found = None
    return found


def _cannot_be_traced(use: Use, op: Op, tracer: Foreign | None) -> Finding | None:
    is_compiled = tracer is not None and is_named(tracer, _COMPILE)
    place = [where(tracer.origin)] if tracer and tracer.origin else []
    if op.has_fake or op.autograd_keys_doing_the_work("CPU" if tracer else "Meta"):
        is_functionalized = tracer and option(tracer, "backend") in (None, "inductor", "aot_eager")
        is_opaque = op.has_fake and not {COMPOSITE, "Functionalize"}.intersection(op.keys)
        if is_compiled and is_functionalized and is_opaque and op.returns_alias:
            message, fix = say("returns-alias", op=op.name), say("fix-returns-alias")
            schema = say("declared-as", schema=op.schema)
            return use.finding("op-signature-mismatch", op.name, message, fix, *place, schema)
        return None
    if (tracer and not op.needs_fake) or namespace_of(op.name) in say.tables["faked_by_running"]:
        return None
    fix = say("fix-import-fake" if op.python_module else "fix-fake", **_about(op))
    if tracer and is_compiled and option(tracer, "fullgraph") is not True:
        message = say("breaks-graph", op=op.name)
        return use.finding(_RULE, op.name, message, fix, *place, severity="note")
    user = tracer.name.removesuffix("()") if tracer else say("meta-tensor")
    message = say("no-fake", op=op.name, user=user)
    sure: Confidence = "likely" if op.has_gradient else "confirmed"
    return use.finding(_RULE, op.name, message, fix, *place, _keys(op), confidence=sure)


def _reads_fake_data(tables: Tables, use: Use, op: Op) -> Iterator[Contingent]:
    """The tables cannot show what a kernel does. `--call` does, and reports it as a note."""
    tracer = _tracer(use)
    if not (tracer and op.has_fake and "Meta" not in op.keys):
        return
    if is_named(tracer, _COMPILE) and option(tracer, "fullgraph") is not True:
        return
    fix, hints = say("fix-reads-data", op=op.name), []
    if op.library and op.library.imports_any(*_DATA_POINTERS):
        is_only_op = [each.library for each in tables.ops].count(op.library) == 1
        severity: Severity = "warning" if is_only_op else "note"
        why = say("imports-data-ptr", name=op.library.name)
        message = say("may-read-data", op=op.name)
        hints.append(
            use.finding(_RULE, op.name, message, fix, why, severity=severity, confidence="possible")
        )
    seen = Scope(
        [op.library.path if op.library else None], [_RULE], names=[op.name], at_least="note"
    )
    yield Contingent(
        (seen,), hints, [use.finding(_RULE, op.name, say("reads-data", op=op.name), fix)]
    )


def _no_kernel(case: Case, use: Use, op: Op, key: str | None) -> Finding | None:
    device, mode = key or "CPU", use.inside(_INFERENCE)
    is_for_inference = mode is not None and option(mode, "mode", 0) in (None, True)
    above = [] if op.has_kernel_for(device) else op.autograd_keys_doing_the_work(device)
    if is_for_inference and above and (key or op.devices in ([], [device])):
        message = say("autograd-only", op=op.name, keys=above)
        fix = say("fix-autograd-only", device=device)
        return use.finding(_RULE, op.name, message, fix, say("in-inference-mode"))
    runtime = case.runtime(BACKEND)
    # Then no tensor would do, and that is told of the op.
    is_hopeless = runtime and runtime.cpu_only and not op.runs_on_cpu
    is_told = not op.devices or (is_hopeless and use.op in case.options.expected_ops)
    if key and not op.runs_on(key) and not is_told:
        message = say("no-kernel-for-tensors", op=op.name, key=key)
        fix = say("fix-kernel-for-tensors", key=key, devices=some(op.devices))
        return use.finding("no-kernel-for-device", op.name, message, fix, _keys(op))
    return None


def _no_gradient(use: Use, op: Op) -> Finding | None:
    if op.has_gradient or not op.in_dispatcher or not (backward := backward_through(use)):
        return None
    raises = "Autograd" in op.placeholders
    return use.finding(
        _RULE,
        op.name,
        say("no-gradient", op=op.name),
        say("fix-gradient", op=op.name),
        where(backward),
        say("backward-raises" if raises else "backward-is-silent"),
        severity="error" if raises and backward.doubts <= {"later"} else "warning",
        confidence="confirmed" if raises else "likely",
    )


def _imports_its_module(use: Use, op: Op) -> bool:
    """One that is installed is not read, and is trusted to do what the library says of it."""
    imports = [each.name for each in use.script.of_kind("import")]
    by_name = ("torch.ops.import_module", "importlib.import_module")
    imports += [text_of(call.argument(0)) for call in use.script.calls if call.name in by_name]
    return op.python_module in imports


def _refused(
    tables: Tables, kernels: ScriptKernels, added: Registration, use: Use
) -> Iterator[Finding]:
    """A fake kernel that PyTorch will not take, or will not use."""
    ops = {op.name: op for op in tables.ops if op.has_schema}
    if not added.is_fake or added.op in tables.built_in:
        return
    if (op := ops.get(added.op)) is None:
        if not (kernels.unseen or kernels.defines_ops) and (near := nearest_name(added.op, ops)):
            message, fix = say("fake-misspelt", op=added.op), say("fix-fake-name", op=near)
            yield use.finding("op-name-mismatch", added.op, message, fix)
    elif COMPOSITE in op.keys:
        message, fix = say("fake-on-composite", op=op.name), say("fix-fake-on-composite")
        yield use.finding("duplicate-registration", op.name, message, fix, _keys(op))
    elif op.python_module and not _is_module(use, op.python_module):
        case_uses = (Use(use.script, call, op.name) for call in use.script.calls)
        spelt = f"torch.ops.{op.name.replace('::', '.')}"
        is_used = any(_tracer(each) for each in case_uses if each.call.name.startswith(spelt))
        message, fix = (say(key, **_about(op)) for key in ("fake-elsewhere", "fix-fake-elsewhere"))
        yield use.finding(_RULE, op.name, message, fix, severity="error" if is_used else "note")


def _is_module(use: Use, module: str) -> bool:
    stem = os.path.abspath(use.call.path).removesuffix(".py").removesuffix(f"{os.sep}__init__")
    is_main = module == "__main__" and use.call.path == use.script.path
    return is_main or stem.endswith(os.sep + module.replace(".", os.sep))


def _about(op: Op) -> dict[str, str]:
    return {"op": op.name, "module": op.python_module}


def _keys(op: Op) -> Text:
    return say("keys", keys=some(op.keys, 20))
