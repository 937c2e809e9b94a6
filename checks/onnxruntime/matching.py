"""Match each node by ONNX Runtime's rules, and let a real session confirm or overrule."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Passed
from opdoctor.diagnosis.inputs import Model
from opdoctor.text import some

from ..model import unresolved
from ..model.demands import Demand, collect_demands, standard_since
from ..model.unlisted import unlisted
from ..model.unresolved import model_finding
from . import say
from .backend import BACKEND
from .built_ins import History, history_of, runtime_facts, too_new
from .confirmation import confirm, try_renames
from .recording import CustomOp, callable_plugins, plugins, record
from .session import sessions
from .signatures import describe_node, describe_op, fits, inferred_types

_HIGHEST_PLUGIN_VERSION = 1000


def check_models(case: Case) -> Iterator[Outcome]:
    ops = [op for library in callable_plugins(case) for op in record(case, library).ops]
    overridden = frozenset(op.registered[:2] for op in ops)
    demands = collect_demands(case, lambda onnx: onnx.reachable_nodes(overridden))
    for model in (*case.inputs.models, None):
        if own := [demand for demand in demands if demand.model is model]:
            outcomes = list(_check(case, model, own, ops))
            yield from (
                replace(o, backend=BACKEND.name) if isinstance(o, Finding) else o for o in outcomes
            )
    asked = {demand.node.op_type for demand in demands}
    yield from _devices_not_here(case, [op for op in ops if op.registered.name not in asked])


def _check(
    case: Case, model: Model | None, demands: list[Demand], ops: list[CustomOp]
) -> Iterator[Outcome]:
    real, types = sessions(case), dict(model.onnx.value_types) if model else {}
    opens = bool(model and real and real.opens(model))
    if model and real and ops and not opens:
        types = inferred_types(real.skeletons[model]) | types
    findings = [*too_new(case, model), *_no_opset(model)] if model else []
    unknown: list[Demand] = []
    for demand in demands:
        node = demand.node
        named = [op for op in ops if op.registered.name == node.op_type]
        if overloads := [
            op for op in named if demand.any_domain or op.registered.domain == node.domain
        ]:
            findings += _against_plugin(case, demand, overloads, types)
        elif history := history_of(case, node):
            findings += _against_built_in(demand, history)
        elif model and model.onnx.body_of(node) is not None:
            continue
        elif finding := _unresolved(case, demand, ops):
            findings.append(finding)
        elif not opens:
            unknown.append(demand)
    yield from unlisted(case, unknown, plugins(case), with_domains=True)
    if not unknown:
        yield Passed("model")
    if model is None:
        yield from findings
    else:
        renames = {d.node.key: near[:2] for d in demands if (near := _renamed_to(d, ops, findings))}
        outcomes = list(confirm(case, model, demands, findings, unknown))
        yield from try_renames(case, model, renames, outcomes)


def _renamed_to(
    demand: Demand, ops: list[CustomOp], findings: list[Finding]
) -> unresolved.Registered | None:
    near_misses = ("op-name-mismatch", "op-domain-mismatch")
    is_near_miss = any(
        f.id in near_misses and f.severity == "error" and demand.origin in f.evidence
        for f in findings
    )
    return unresolved.nearest(demand.node, [op.registered for op in ops]) if is_near_miss else None


def _no_opset(model: Model) -> Iterator[Finding]:
    if not model.onnx.opsets:
        message, fix = say("no-opset", name=model.path), Fix(say("fix-no-opset"))
        yield Finding("corrupt-or-placeholder-file", "file", message, fix, model.path, model.path)


def _all_listed(case: Case) -> bool:
    usable = callable_plugins(case)
    complete = all(each in usable and record(case, each).ops for each in plugins(case))
    return complete and len(case.libraries) == len(case.inputs.libraries)


def _unresolved(case: Case, demand: Demand, ops: list[CustomOp]) -> Finding | None:
    """None while some plugin's ops are not known."""
    node, registered = demand.node, [op.registered for op in ops]
    if not _all_listed(case):
        return None
    if finding := unresolved.exporter_fallback(demand) or unresolved.near_miss(
        demand, registered, BACKEND.title
    ):
        return _unless_python_op(finding, demand, ops)
    if standard_since(node) or node.domain in say.tables["own_domains"]:
        message = say("not-in-release", op=demand.label)
        return model_finding(demand, "op-unsupported-by-runtime", message, say("fix-unsupported"))
    if not case.inputs.libraries:
        return unresolved.no_library(demand, say("fix-load"))
    return _unless_python_op(unresolved.not_registered(demand, registered), demand, ops)


def _unless_python_op(finding: Finding, demand: Demand, ops: list[CustomOp]) -> Finding:
    """Ops that are defined with `@onnx_op` exist only in the user's own process."""
    for op in ops:
        binary = op.registered.library.binary
        if (
            op.registered.domain == demand.node.domain
            and binary
            and any(binary.exports_containing(b"PyInit_"))
        ):
            return replace(
                finding.with_evidence(say("maybe-python-op")),
                severity="warning",
                confidence="possible",
            )
    return finding


def _against_built_in(demand: Demand, history: History) -> Iterator[Finding]:
    version = demand.node.version
    current = [entry for entry in history if version is None or entry[0] <= version]
    if not current:
        message = say("too-early", op=demand.label, since=history[0][0], version=version)
        yield model_finding(
            demand, "op-version-mismatch", message, say("fix-raise-opset", since=history[0][0])
        )
    elif current[-1][1] and version is not None:
        message = say("removed", op=demand.label, since=current[-1][0], version=version)
        yield model_finding(
            demand, "op-version-mismatch", message, say("fix-removed", since=current[-1][0])
        )
    elif version is None and demand.model and demand.node.domain:
        yield _not_imported(demand)


def _against_plugin(
    case: Case, demand: Demand, overloads: list[CustomOp], types: Mapping[str, int]
) -> Iterator[Finding]:
    first, version = overloads[0], demand.node.version
    registered = [say("registered-as", op=describe_op(op)) for op in overloads[:4]]
    if demand.model and version is None and demand.node.domain:
        yield _not_imported(demand)
    if version is not None and not first.since <= version <= _HIGHEST_PLUGIN_VERSION:
        message = say("outside-range", op=demand.label, since=first.since, version=version)
        yield model_finding(
            demand, "op-version-mismatch", message, say("fix-import", since=first.since)
        )
    misfits = [
        n
        for n in demand.nodes
        if demand.model and not fits(n, overloads, {} if n.inside else types)
    ]
    if misfits:
        has = describe_node(misfits[0], {} if misfits[0].inside else types)
        message = say("signature-differs", op=demand.label)
        yield model_finding(
            demand._replace(nodes=misfits),
            "op-signature-mismatch",
            message,
            say("fix-signature"),
            has,
            *registered,
        )
    if finding := _no_device(case, overloads):
        yield replace(finding, evidence=(demand.origin, *finding.evidence), severity="error")


def _not_imported(demand: Demand) -> Finding:
    domain = demand.node.domain
    finding = model_finding(
        demand,
        "op-domain-mismatch",
        say("not-imported", domain=domain),
        say("fix-not-imported", domain=domain),
    )
    return replace(finding, severity="warning")


def _devices_not_here(case: Case, ops: list[CustomOp]) -> Iterator[Finding]:
    by_name: dict[tuple[str, str], list[CustomOp]] = {}
    for op in ops:
        by_name.setdefault(op.registered[:2], []).append(op)
    stranded = [found for overloads in by_name.values() if (found := _no_device(case, overloads))]
    for finding in stranded[:1]:
        others = [say("same-for", ops=some(each.subject for each in stranded[1:]))] * (
            len(stranded) > 1
        )
        yield finding.with_evidence(*others)


def _no_device(case: Case, overloads: list[CustomOp]) -> Finding | None:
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
        (say("providers-here", providers=available),),
        severity="warning" if misspelt else "note",
    )
