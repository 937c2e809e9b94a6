"""What a script's calls of custom ops need: their arguments, types, gradients and XLA kernels."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Outcome
from opdoctor.formats.python_values import HOLE, Event, Foreign, text_of
from opdoctor.text import Text, some

from ...inputs.scripts.events import values_in, where
from ...inputs.scripts.files import library_for
from ...inputs.scripts.uses import (
    Use,
    call_behind,
    is_named,
    option,
    sources,
    surest,
    unless_unseen,
    uses_of,
)
from . import say
from .backend import BACKEND
from .kernels import kernels_line, usable_kernels
from .matching import function_name
from .tables import Definition, Tables

_MODE = "kernel-missing-for-mode"
_TAPE, _FUNCTION = r"tensorflow\.GradientTape", r"tensorflow\.function"
_CUTS_GRADIENT = r".*\.(stop_gradient|numpy|shape|size|rank|cast|arg\w+|round|\w+_like)"
_SETS_GRADIENT = r".*\.(RegisterGradient|no_gradient|NotDifferentiable|NoGradient)"
# For each maker of a tensor: the position of its dtype, and what that is if left out.
_MAKERS = {
    r"tensorflow\.(ones|zeros)": (1, "float32"),
    r"tensorflow\.random\.(normal|uniform)": (3, "float32"),
    r"tensorflow\.(constant|convert_to_tensor|cast)": (1, ""),
    r"tensorflow\.Variable": (99, ""),
    r"numpy\.(ones|zeros)": (1, "float64"),
    r"numpy\.random\.(rand|randn|random|normal|uniform)": (99, "float64"),
}
_SPELLINGS = {"float32": "float", "float64": "double", "float16": "half"}


def check_script_calls(
    case: Case, tables: Tables, uncallable: Collection[str]
) -> Iterator[Outcome]:
    by_function = {function_name(op): op for op in tables.owners if op not in uncallable}
    outcomes: list[Outcome] = []
    for use in uses_of(case, BACKEND):
        op = by_function.get(use.op)
        loads = (each for each in use.script.libraries if each.event is use.call.origin)
        library = next((library_for(case, use.script, each) for each in loads), None)
        if op and library in (None, tables.owners[op]):
            outcomes += _of_use(case, tables, use._replace(op=op), tables.definitions[op])
    return surest(outcomes)


def _of_use(case: Case, tables: Tables, use: Use, definition: Definition) -> Iterator[Outcome]:
    op, parameters = use.op, definition.parameters
    given = use.arguments([(name, False, has_default) for name, has_default in parameters])
    types = given if isinstance(given, Text) else _types(tables, definition, given)
    if parameters and isinstance(types, Text):
        spelt = f"{function_name(op)}({', '.join(name for name, _ in parameters)})"
        declared = say("declared-as", function=spelt, op=tables.signatures[op])
        yield use.misfit(types, declared)
        return
    unseen = [each for each in use.script.unseen_code if each.name not in case.options.imports]
    known = () if isinstance(types, Text) else tuple(types.items())
    for finding in filter(None, (_no_kernel(case, tables, use, known), _no_gradient(tables, use))):
        yield from unless_unseen(finding, next(iter(unseen), None))
    jitted = (each for each in use.call.within if is_named(each, _FUNCTION))
    is_jitted = any(option(each, "jit_compile") is True for each in jitted)
    has_xla = any(each.imports_any(b"_ZN10tensorflow14XlaOp") for each in case.libraries)
    if is_jitted and not has_xla:
        yield use.finding(_MODE, op, say("no-xla-kernel", op=op), say("fix-xla", op=op))


def _types(
    tables: Tables, definition: Definition, given: Mapping[str, Any]
) -> dict[str, int] | Text:
    """The attributes that the inputs settle, or why an input is refused."""
    numbers = {name: int(number) for number, name in tables.type_names.items()}
    settled: dict[str, int] = {}
    for argument in definition.inputs:
        maker, spelt = _dtype_of(given.get(argument.name))
        number = numbers.get(f"DT_{_SPELLINGS.get(spelt, spelt).upper()}")
        attr = definition.attrs.get(argument.type_attr)
        is_alone = [each.type_attr for each in definition.inputs].count(argument.type_attr) == 1
        # An array is converted wherever something else tells the type.
        is_converted = maker == "numpy" and not (attr and is_alone and not attr.has_default)
        if number is None or is_converted or argument.is_list:
            continue
        allowed = attr.allowed if attr else [argument.type]
        allowed = [settled[argument.type_attr]] if argument.type_attr in settled else allowed
        if allowed and number not in allowed:
            names = some(map(tables.type_name, allowed))
            return say(
                "input-type", name=argument.name, given=tables.type_name(number), types=names
            )
        settled |= {argument.type_attr: number} if attr else {}
    return settled


def _dtype_of(value: Any) -> tuple[str, str]:
    """The package that made it, and its type; empty if that is not known."""
    call = call_behind(value)
    for pattern, (position, default) in _MAKERS.items():
        if call and re.fullmatch(pattern, call.name):
            dtype = call.argument(position, "dtype")
            if dtype is None:
                spelt = default or _dtype_of_literal(call.argument(0, "value"))
            else:
                spelt = dtype.name.rpartition(".")[2] if isinstance(dtype, Foreign) else dtype
            return call.name.partition(".")[0], text_of(spelt)
    return "", ""


def _dtype_of_literal(value: Any) -> str:
    kinds = set(map(_dtype_of_literal, value)) if isinstance(value, list) else {""}
    if kinds <= {"float32", "int32"}:
        return min(kinds, default="")
    if type(value) is int:
        return "int32" if abs(value) < 2**31 else ""
    return "float32" if isinstance(value, float) else ""


def _no_kernel(
    case: Case, tables: Tables, use: Use, types: tuple[tuple[str, int], ...]
) -> Finding | None:
    op, usable = use.op, usable_kernels(case, tables, use.op)
    sets_labels = any(call.name.endswith("_kernel_label_map") for call in use.script.calls)
    if usable and not sets_labels and all(each.label for each in usable):
        message, fix = say("only-labelled", op=op), say("fix-label")
    elif usable and not any(each.accepts(types) for each in usable) and types:
        wanted = [f"{name}={tables.type_name(number)}" for name, number in types]
        message = say("no-kernel-for-types", op=op, types=wanted)
        fix = say("fix-kernel-types", op=op, types=wanted)
    else:
        return None
    return use.finding("no-kernel-for-device", op, message, fix, kernels_line(tables, op))


def _no_gradient(tables: Tables, use: Use) -> Finding | None:
    op, definition, calls = use.op, tables.definitions[use.op], use.script.calls
    named = {text_of(call.argument(0)) for call in calls if re.fullmatch(_SETS_GRADIENT, call.name)}
    kinds = [each.type_attr or tables.type_name(each.type) for each in definition.outputs]
    is_discrete = all(re.match("DT_(U?INT|BOOL|STRING)", each) for each in kinds)
    # Any other decorator may be `custom_gradient`.
    is_plain = all(is_named(each, f"{_TAPE}|{_FUNCTION}") for each in use.call.within)
    if definition.has_gradient or named & {op, HOLE} or is_discrete or not is_plain:
        return None
    if not (asking := next((call for call in calls if _differentiates(call, use)), None)):
        return None
    message, fix = say("no-gradient", op=op), say("fix-gradient", op=op)
    return use.finding(_MODE, op, message, fix, where(asking), confidence="likely")


def _differentiates(call: Event, use: Use) -> bool:
    tape = use.inside(_TAPE)
    if not (tape and call.origin is tape.origin and call.name.endswith(".gradient")):
        return False
    wanted = call.argument(1, "sources")
    leaves = map(call_behind, wanted if isinstance(wanted, list) else [wanted])
    is_watched = any(each.name.endswith(".watch") for each in use.script.calls)
    inputs = sources(values_in(use.call), _CUTS_GRADIENT)
    return (
        call.doubts <= {"later"}
        and use.call in sources([call.argument(0, "target")], _CUTS_GRADIENT)
        and any(
            leaf in inputs and (is_watched or "Variable" in leaf.name) for leaf in leaves if leaf
        )
    )
