"""What each plugin adds to PyTorch's dispatcher, and the mistakes that show there."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Detail, Finding, Outcome, Passed, Stage
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import Text, some

from ...stages.model.findings import registration_finding
from ...stages.model.unresolved import nearest_name, ops_title
from ...stages.registration.listing import (
    is_meant_to_register,
    listing_of,
    no_op_added,
    report_progress,
)
from . import say
from .backend import BACKEND
from .required_ops import missing_ops
from .tables import Op, Tables, tables_of


def check_registration(case: Case) -> Iterator[Outcome]:
    yield from report_progress(case, BACKEND)
    listing, tables = listing_of(case, BACKEND), tables_of(case)
    if listing is None or tables is None:
        return
    if tables.ops:
        yield Passed("registration")
    for library in listing.loaded:
        if ops := [op for op in tables.ops if op.library is library]:
            yield _listed(library, ops)
            yield from _dangling(case, library, [op for op in ops if not op.has_schema], tables)
            yield from _overridden(library, [op for op in ops if op.overridden])
        elif not tables.ops:
            yield from _adds_nothing(case, library)
        elif not listing.was_loaded_before(library):
            yield from _seems_to_add_nothing(case, library)


def is_python_side_known(case: Case) -> bool:
    """A package may define its schemas in Python, where loading its library does not show them."""
    return bool(case.options.imports or case.inputs.packages)


def misspelt_impl(op: Op, tables: Tables) -> Op | None:
    """The schemaless impl that was probably meant for this op."""
    dangling = {other.name: other for other in tables.ops if not other.has_schema}
    near = None if op.keys else nearest_name(op.name, dangling)
    return dangling[near] if near else None


def _listed(library: Library, ops: list[Op]) -> Detail:
    lines = []
    for op in ops:
        title = say("op-line", op=op.schema) if op.has_schema else say("impl-line", op=op.name)
        lines += [(0, title), *[(1, say("keys", keys=some(op.keys, 20)))] * op.in_dispatcher]
        lines += [(1, _modes(op))] if op.in_dispatcher and op.parameters is not None else []
    return Detail(ops_title(library), lines)


def _modes(op: Op) -> Text:
    devices = [] if not op.can_be_dispatched else op.devices or ["CPU"]
    served = {
        say("plain-call"): any(map(op.runs_on, devices)),
        "inference_mode": any(map(op.has_kernel_for, devices)),
        "autograd": op.has_gradient,
        "torch.compile, torch.export": op.has_fake or not op.needs_fake,
    }
    has, lacks = ([mode for mode in served if served[mode] is each] for each in (True, False))
    return say("modes", has=some(has), lacks=some(lacks))


def _dangling(case: Case, library: Library, impls: list[Op], tables: Tables) -> Iterator[Finding]:
    meant = {op.name: misspelt_impl(op, tables) for op in tables.ops if op.has_schema}
    # A package may have more modules, and works if nobody calls this op.
    is_known = is_python_side_known(case)
    doubt = [] if is_known else [say("schema-may-be-in-python")]
    found = partial(
        registration_finding,
        library,
        severity="warning",
        confidence="likely" if is_known else "possible",
    )
    for name, impl in meant.items():
        if impl in impls:
            message, fix = (
                say("impl-misspelt", op=name, impl=impl.name),
                say("fix-impl-name", op=name),
            )
            yield found(
                "op-name-mismatch", name, message, fix, say("no-kernel-error", op=name), *doubt
            )
    if rest := [impl.name for impl in impls if impl not in meant.values()]:
        message = say("impl-without-def", ops=some(rest))
        yield found("registration-missing", rest[0], message, say("fix-def"), *doubt)


def _overridden(library: Library, ops: list[Op]) -> Iterator[Finding]:
    if ops:
        message = say("kernel-overridden", ops=some(op.name for op in ops), keys=ops[0].overridden)
        rule, fix = "duplicate-registration", say("fix-overridden")
        yield registration_finding(library, rule, ops[0].name, message, fix, severity="warning")


def _adds_nothing(case: Case, library: Library) -> Iterator[Outcome]:
    """No plugin added an op. With registration code it may add kernels to existing ones."""
    if library.imports_any(*BACKEND.registration_marks):
        yield no_op_added(library, undecided=False)
    elif missing_ops(case):
        yield _no_registration(library, also_fails=("model",))
    elif case.options.backend and not library.is_python_module:
        yield _no_registration(library)
    else:
        yield from _seems_to_add_nothing(case, library)


def _seems_to_add_nothing(case: Case, library: Library) -> Iterator[Outcome]:
    """A library may link PyTorch only to be called directly."""
    has_code = library.imports_any(*BACKEND.registration_marks)
    if not has_code and is_meant_to_register(case, BACKEND, library):
        yield _no_registration(library, "possible")
        yield no_op_added(library, undecided=True)


def _no_registration(
    library: Library, confidence: Confidence = "confirmed", also_fails: tuple[Stage, ...] = ()
) -> Finding:
    fix = say("fix-pybind-only" if library.is_python_module else "fix-adds-nothing")
    message, evidence = say("adds-nothing", name=library.name), say("no-registration-code")
    rule = "registration-missing"
    return registration_finding(
        library,
        rule,
        library.name,
        message,
        fix,
        evidence,
        confidence=confidence,
        also_fails=also_fails,
    )
