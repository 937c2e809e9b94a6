"""What each op library adds to Paddle, and the mistakes that show there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Contingent, Detail, Doubt, Finding, Outcome, Passed, Scope
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching
from opdoctor.probe.children import Run
from opdoctor.text import some

from ...knowledge.versions import numbers
from ...stages.model.findings import registration_finding
from ...stages.model.unresolved import ops_title
from ...stages.registration.listing import (
    Listing,
    is_asked_for_ops,
    is_meant_to_register,
    listing_of,
    no_op_added,
    report_progress,
)
from . import say
from .backend import BACKEND, OP_MARKS
from .devices import is_for_a_device, is_loaded_on_import
from .tables import CustomOp, custom_ops, paddle_says

_TWICE = "duplicate-registration"
_OUT_OF_ORDER = (
    r"(?s)The operator (\w+)'s meta info register failed.*?size\(\):(\d+) != index_:(\d+)"
)


def check_registration(case: Case) -> Iterator[Outcome]:
    on_import = Scope([each.path for each in case.libraries if is_loaded_on_import(case, each)])
    for outcome in report_progress(case, BACKEND):
        if isinstance(outcome, Finding) and outcome.id == "runtime-broken":
            yield Contingent([on_import], [replace(outcome, message=say("import-fails"))])
        else:
            yield outcome
    yield from filter(None, (_without_module(case, each) for each in case.libraries))
    packed = [each.path for each in case.libraries if case.given_package_of(each)]
    yield Doubt(Scope(packed, [_TWICE], ["registration"]), say("package-may-choose"), "note")
    if (listing := listing_of(case, BACKEND)) is None:
        return
    ops = custom_ops(case).values()
    yield from [Passed("registration")] * bool(ops)
    for library in (each for each in listing.loaded if listing.added_by(each) is not None):
        own = [op for op in ops if op.library is library]
        taken = list(_named_like_built_ins(listing, library, own))
        yield from taken
        if own:
            lines = ((f"op-{'with' if x.has_gradient else 'without'}-gradient", x) for x in own)
            yield Detail(ops_title(library), [(0, say(key, op=x.signature)) for key, x in lines])
            yield from _misdeclared(library, own)
        elif not (taken or listing.was_loaded_before(library) or is_for_a_device(library)):
            yield from _adds_nothing(case, library, bool(ops))


def read_refusal(library: Library, run: Run) -> Finding | None:
    text = run.error or run.output
    if found := re.search(_OUT_OF_ORDER, text):
        is_twice = int(found[2]) > int(found[3])
        rule, key = (_TWICE, "op-twice") if is_twice else ("registration-missing", "gradient-first")
    elif found := re.search(r"undefined symbol: PD_(\w+)_raw_op_kernel_func", text):
        rule, key = "no-kernel-for-device", "no-kernel-fn"
    elif found := re.search(
        r"Unsupported `(.*?)` type value as custom attr|Invalid attribute string", text
    ):
        rule, key = "op-signature-mismatch", "bad-attribute"
    else:
        return None
    op = found[1] or library.name
    message, fix = say(key, name=library.name, op=op), say(f"fix-{key}", op=op)
    return registration_finding(library, rule, op, message, fix, paddle_says(text))


def _without_module(case: Case, library: Library) -> Finding | None:
    """Before 3.3, cpp_extension writes the Python module only into an egg."""
    folder, name = os.path.dirname(library.location), library.name.removesuffix(".so")
    is_installed = any(matching(folder, f"{name}-*.{kind}-info") for kind in ("egg", "dist"))
    if not (is_installed and library.imports_any(*OP_MARKS)) or library.is_python_module:
        return None
    key = "old" if numbers(case.version_of(BACKEND))[:2] < (3, 3) else "new"
    message, fix = say("no-module", module=name), say(f"fix-no-module-{key}", path=library.location)
    evidence = say("import-finds-library", module=name)
    return registration_finding(library, "entry-point-missing", name, message, fix, evidence)


def _named_like_built_ins(
    listing: Listing, library: Library, own: list[CustomOp]
) -> Iterator[Finding]:
    """Paddle only warns. From 3.2 on the new op wins, and before that it is dropped."""
    step, started = listing.run.step("register", library.location), listing.run.result("runtime")
    built_in, kept = set(started["ops"] if started else ()), {op.name for op in own}
    warned = set(re.findall(r"Operator \((\w+)\) has been registered", step.output if step else ""))
    earlier = "".join(x.output for x in takewhile(lambda x: x is not step, listing.run.steps))
    for op in sorted((warned | kept) & built_in):
        if f"Operator ({op}) " not in earlier:  # It warns again with each later library.
            message = say("replaces-built-in" if op in kept else "built-in-stays", op=op)
            yield registration_finding(
                library,
                _TWICE,
                op,
                message,
                say("fix-rename", op=op),
                severity="warning" if op in kept else "error",
            )


def _misdeclared(library: Library, own: list[CustomOp]) -> Iterator[Finding]:
    finding = partial(registration_finding, library, "op-signature-mismatch")
    for op in own:
        if op.bad_function:
            message, written = say("bad-function", op=op.name), say("written", line=op.bad_function)
            yield finding(op.name, message, say("fix-bad-function"), written)
        if name := re.search(r"(?:put name for|tensor name) `?([\w@]+)", op.bad_gradient):
            message = say("bad-gradient", op=op.name, tensor=name[1])
            fix = say("fix-bad-gradient", op=op.name, names=some(op.inputs + op.outputs, 12))
            yield finding(op.name, message, fix, say("backward-aborts"), severity="warning")


def _adds_nothing(case: Case, library: Library, others_do: bool) -> Iterator[Outcome]:
    is_asked = is_asked_for_ops(case, BACKEND) and not (others_do or case.package_of(library))
    if not (is_meant_to_register(case, BACKEND, library) or is_asked):
        return
    tries = library.imports_any(*OP_MARKS)
    # One with only passes for the compiler, or with helpers, links Paddle too.
    if others_do or not is_asked:
        yield no_op_added(library, undecided=True)
    if not others_do:
        evidence = say("registration-never-ran" if tries else "no-registration-code")
        message, fix = say("adds-nothing", name=library.name), say("fix-adds-nothing")
        yield registration_finding(
            library,
            "registration-missing",
            library.name,
            message,
            fix,
            evidence,
            confidence="confirmed" if is_asked else "possible",
        )
