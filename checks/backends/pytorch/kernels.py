"""Which calls an op's dispatch keys can serve."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Outcome, Scope
from opdoctor.text import Text, some

from ...stages.model.required_ops import RequiredOp
from ...stages.registration.kernels import never_works, no_cpu_kernel, no_kernel
from ...stages.registration.listing import is_part_of_runtime
from . import say
from .backend import BACKEND
from .registration import misspelt_impl
from .required_ops import required_ops_of
from .tables import Op, Tables, tables_of, without_overload


def check_kernels(case: Case) -> Iterator[Outcome]:
    tables = tables_of(case)
    if tables is None or not tables.is_complete:
        return
    ops = [op for op in tables.ops if op.has_schema]
    required_ops = {each.label: each for each in required_ops_of(case)}
    if case.inputs.scripts:
        from .script_calls import check_script_calls, is_only_traced
        from .script_kernels import with_kernels_of_scripts

        yield from check_script_calls(case, tables)
        ops = [with_kernels_of_scripts(case, op) for op in ops]
        required_ops = {
            name: each
            for name, each in required_ops.items()
            if each.path or not is_only_traced(case, name)
        }
    own = [op for op in ops if op.library and not is_part_of_runtime(case, op.library)]
    working = {without_overload(op.name) for op in ops if op.runs_on_cpu and op.can_be_dispatched}
    for op in ops:
        packet = without_overload(op.name)
        required = required_ops.get(op.name) or required_ops.get(packet)
        if required and required.label == packet and packet in working:
            required = None
        if (op in own or required) and (finding := _cannot_run(case, tables, op, required)):
            yield finding
    yield from _notes(own)


def _cannot_run(case: Case, tables: Tables, op: Op, required: RequiredOp | None) -> Finding | None:
    if op.devices and not op.can_be_dispatched:
        message, fix = say("no-tensor-argument", op=op.name), say("fix-no-tensor-argument")
        evidence = say("declared-as", schema=op.schema), say("keys", keys=op.keys)
        return never_works(case, op.name, op.library, required, message, fix, *evidence)
    if op.runs_on_cpu:
        return None
    if op.devices:
        fix = say("fix-cpu-kernel")
        finding = no_cpu_kernel(case, BACKEND, op.name, op.library, required, op.devices, fix)
        return finding.with_evidence(say("keys", keys=op.keys)) if finding else None
    impl = misspelt_impl(op, tables)
    if impl is None:
        finding = no_kernel(op.name, op.library, required, say("fix-no-kernel", op=op.name))
        return finding.with_evidence(say("keys", keys=op.keys)) if op.keys else finding
    if required is None:
        return None
    message, fix = (
        say("impl-misspelt", op=op.name, impl=impl.name),
        say("fix-impl-name", op=op.name),
    )
    lines = (required.origin, say("no-kernel-error", op=op.name))
    path = op.library.path if op.library else required.path
    return Finding(
        "op-name-mismatch", "run", message, Fix(fix), op.name, path, lines, confidence="likely"
    )


def _notes(ops: list[Op]) -> Iterator[Outcome]:
    """What the author most likely did not mean, although plain calls work."""
    if above := [op for op in ops if op.runs_on("CPU") and not op.has_kernel_for("CPU")]:
        keys = above[0].autograd_keys_doing_the_work("CPU")
        message = say("autograd-only", op=some(op.name for op in above), keys=keys)
        yield _note(above, message, say("fix-autograd-only", device="CPU"))
    waiting = [op for op in ops if op.python_module and op.needs_fake and not op.has_fake]
    for module in dict.fromkeys(op.python_module for op in waiting):
        named = [op for op in waiting if op.python_module == module]
        about = {"op": some(op.name for op in named), "module": module}
        yield _note(named, say("fake-not-imported", **about), say("fix-import-fake", **about))


def _note(ops: list[Op], message: Text, fix: Text) -> Contingent:
    """Unless a script's call shows the same."""
    rule, path = "kernel-missing-for-mode", ops[0].library.path if ops[0].library else None
    note = Finding(rule, "run", message, Fix(fix), ops[0].name, path, severity="note")
    return Contingent([Scope(rules=[rule], names=[op.name for op in ops])], [note])
