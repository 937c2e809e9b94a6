"""A node against the plugin's ops of its name: version, signature and device."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix
from opdoctor.formats.onnx_model import Node
from opdoctor.text import some

from ...stages.model.findings import model_finding
from ...stages.model.required_ops import RequiredOp
from . import say
from .built_ins import not_imported, runtime_facts
from .recording import CustomOp
from .signatures import describe_node, describe_op, fits

_HIGHEST_PLUGIN_VERSION = 1000


def against_plugin(
    case: Case, required: RequiredOp, overloads: list[CustomOp], types: Mapping[str, int]
) -> Iterator[Finding]:
    def types_around(node: Node) -> Mapping[str, int]:
        return {} if node.inside else types  # Only the main graph's are known.

    since, version = overloads[0].since, required.node.version
    yield from not_imported(required)
    if version is not None and not since <= version <= _HIGHEST_PLUGIN_VERSION:
        message = say("outside-range", op=required.label, since=since, version=version)
        yield model_finding(
            required, "op-version-mismatch", message, say("fix-import", since=since)
        )
    nodes = required.nodes if required.model else []
    if misfits := [node for node in nodes if not fits(node, overloads, types_around(node))]:
        yield model_finding(
            required._replace(nodes=misfits),
            "op-signature-mismatch",
            say("signature-differs", op=required.label),
            say("fix-signature"),
            describe_node(misfits[0], types_around(misfits[0])),
            *(say("registered-as", op=describe_op(op)) for op in overloads[:4]),
        )
    if finding := _no_device(case, overloads, required):
        yield finding


def devices_not_here(case: Case, ops: list[CustomOp]) -> Iterator[Finding]:
    """For ops that nothing asks for: one note, since build machines have no GPU."""
    by_name: dict[tuple[str, str], list[CustomOp]] = {}
    for op in ops:
        by_name.setdefault(op.key, []).append(op)
    stranded = [found for overloads in by_name.values() if (found := _no_device(case, overloads))]
    if len(stranded) > 1:
        yield stranded[0].with_evidence(say("same-for", ops=some(f.subject for f in stranded[1:])))
    else:
        yield from stranded


def without_functions(ops: list[CustomOp], asked: Collection[str]) -> Iterator[Finding]:
    """The runtime calls each of them without a look, for an op that a model uses."""
    for op in ops:
        has_other = any(each.key == op.key and not each.lacks for each in ops)
        if op.lacks:
            registered = op.registered
            is_spared = has_other or (asked and registered.name not in asked)
            yield Finding(
                "no-kernel-for-device",
                "run",
                say("null-functions", op=registered.label, names=op.lacks),
                Fix(say("fix-null-functions")),
                registered.name,
                registered.library.path,
                (say("null-symptom"),),
                "warning" if is_spared else "error",
                about=About(op=registered.label),
            )


def _no_device(
    case: Case, overloads: list[CustomOp], required: RequiredOp | None = None
) -> Finding | None:
    available, op = runtime_facts(case).get("providers"), overloads[0].registered
    wanted = list(dict.fromkeys(each.provider for each in overloads))
    if available is None or set(wanted) & set(available):
        return None
    misspelt = not any(re.fullmatch(r"\w+ExecutionProvider", provider) for provider in wanted)
    return Finding(
        "no-kernel-for-device",
        "run",
        say("no-provider", op=op.label, providers=wanted),
        Fix(say("fix-provider-name" if misspelt else "fix-provider")),
        op.name,
        op.library.path,
        (*([required.origin] if required else []), say("providers-here", providers=available)),
        "error" if required else "warning" if misspelt else "note",
        about=About(op=op.label, model=required.path if required else None),
    )
