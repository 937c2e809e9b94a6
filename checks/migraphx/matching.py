"""Match each node against the ONNX parser table. MIGraphX ignores domains and functions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Detail, Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import some

from ..kernel.control import broken_runtime
from ..loading import say as say_loading
from ..loading.attempts import link_of, plugins_of
from ..model import say as say_model
from ..model import unresolved
from ..model.demands import Demand, collect_demands, mentions, standard_since
from ..model.unlisted import unlisted
from ..model.unresolved import model_finding
from . import say
from .backend import BACKEND
from .bridge import bridge_recipe
from .built_ins import is_built_in, unsupported_standard_op
from .installation import core_of_python_module, find_installation
from .missing_parser import Unbridged, bridge_fix, init_hint, report_missing_parsers
from .tables import Tables, calls, live_tables, loadable_plugins


def check_second_copy(case: Case) -> Iterator[Finding]:
    """Two releases in one process each keep their own tables."""
    core = core_of_python_module(case)
    for library in plugins_of(case, BACKEND) if core else ():
        link = link_of(case, library)
        for other in (
            each
            for each in (link.opening.fresh if link else ())
            if each.name.startswith("libmigraphx.so")
        ):
            message = say(
                "two-copies",
                name=library.name,
                ours=other.name,
                theirs=os.path.basename(core or ""),
            )
            evidence = (say("copies-are", ours=other.path, theirs=core),)
            yield Finding(
                "framework-version-skew",
                "registration",
                message,
                Fix(say("fix-two-copies")),
                other.name,
                library.path,
                evidence,
                confidence="likely",
            )


def check_ops(case: Case) -> Iterator[Outcome]:
    for outcome in _check(case):
        yield replace(outcome, backend=BACKEND.name) if isinstance(outcome, Finding) else outcome


def _check(case: Case) -> Iterator[Outcome]:
    plugins, tables = plugins_of(case, BACKEND), live_tables(case)
    if tables and tables.run.result("runtime") is None:
        yield broken_runtime(BACKEND, tables.run)
        tables = None
    demands = collect_demands(case, lambda onnx: onnx.graph_nodes)
    parsers = {op.name for op in tables.parsers} if tables else set()
    open_ = [
        d
        for d in demands
        if d.node.op_type not in parsers and not is_built_in(case, tables, d.node.op_type)
    ]

    judged = [(demand, _judge(case, tables, demand, open_)) for demand in open_]
    unbridged = [result for _, result in judged if isinstance(result, Unbridged)]
    unknown = [demand for demand, result in judged if result is None]
    yield from (result for _, result in judged if isinstance(result, Finding))
    yield from report_missing_parsers(case, unbridged)
    yield from _undecided(case, tables, unknown)
    if demands and not unknown:
        yield Passed("model")
    for library in plugins:
        yield from _registration(
            case, tables, library, is_blamed=any(each.library is library for each in unbridged)
        )
    if tables and not open_:
        yield from _real_parse(case, tables, demands)
    elif not open_ and demands and case.target.runs_code and find_installation(case):
        yield Skip("ops-not-listed", "model", say("tables-not-listed"))


def _judge(
    case: Case, tables: Tables | None, demand: Demand, open_: list[Demand]
) -> Finding | Unbridged | None:
    """None if the plugins may yet provide the op."""
    node, plugins = demand.node, plugins_of(case, BACKEND)
    operations, parsers = (tables.operations, tables.parsers) if tables else ([], [])
    if finding := unresolved.near_miss(
        _without_domain(demand), [p for p in parsers if _is_spare(p.name, case)], BACKEND.title
    ):
        return finding
    near = unresolved.nearest(node, operations)
    if near and (
        near.name == node.op_type or not any(near.name == other.node.op_type for other in open_)
    ):
        if not _may_add_parsers_later(case, tables):
            return Unbridged(demand, near.library, near.name)
    if (
        demand.model
        and demand.model.onnx.body_of(node) is not None
        and not any(mentions(each, node.op_type) for each in plugins)
    ):
        return model_finding(
            demand,
            "op-unsupported-by-runtime",
            say("function-not-expanded", op=node.op_type),
            say("fix-inline"),
        )
    if _may_add_parsers_later(case, tables):
        named = any(mentions(each, node.op_type) for each in plugins)
        if named or not standard_since(node):
            return None

    # What these would register is not known, but it is no parser.
    silent = [
        each
        for each in plugins
        if calls(case, each).register_op and not any(op.library is each for op in operations)
    ]
    if library := next((each for each in silent if mentions(each, node.op_type)), None):
        return Unbridged(demand, library, None)
    if finding := unresolved.exporter_fallback(demand) or unsupported_standard_op(
        case, tables, demand
    ):
        return finding
    if not case.inputs.libraries:
        return replace(
            unresolved.no_library(demand, say("fix-load")),
            confidence="confirmed" if tables else "likely",
        )
    for library in silent:
        if not any(mentions(library, other.node.op_type) for other in open_):
            return Unbridged(demand, library, None)
    if not any(any(calls(case, each)) for each in plugins) and not operations:
        return _registers_nothing(plugins, demand) if plugins else None
    finding = unresolved.not_registered(_without_domain(demand), [*parsers, *operations])
    return replace(finding, confidence="confirmed" if tables and not silent else "likely")


def _without_domain(demand: Demand) -> Demand:
    return demand._replace(nodes=[node._replace(domain="") for node in demand.nodes])


def _is_spare(parser: str, case: Case) -> bool:
    """A parser that serves one node is no misspelling of another."""
    used = (node.op_type for model in case.inputs.models for node in model.onnx.graph_nodes)
    return parser not in case.options.expected_ops and parser not in used


def _may_add_parsers_later(case: Case, tables: Tables | None) -> bool:
    """An empty table after loading does not overrule the plugin's imports."""
    if len(case.libraries) < len(case.inputs.libraries):
        return True
    listed = loadable_plugins(case) if tables else []
    return any(
        calls(case, each).register_op_parser
        and (
            each not in listed
            or (
                not (tables and any(op.library is each for op in tables.parsers))
                and init_hint(case, each)
            )
        )
        for each in plugins_of(case, BACKEND)
    )


def _registers_nothing(plugins: list[Library], demand: Demand) -> Finding:
    library = next((each for each in plugins if mentions(each, demand.node.op_type)), plugins[0])
    message = say("registers-nothing", name=library.name, op=demand.node.op_type)
    evidence = (say("calls-neither", name=library.name), demand.origin)
    fix = Fix(say("fix-register"))
    return Finding(
        "registration-missing",
        "registration",
        message,
        fix,
        demand.node.op_type,
        library.path,
        evidence,
        also_fails=("model",),
    )


def _undecided(case: Case, tables: Tables | None, demands: list[Demand]) -> Iterator[Outcome]:
    hints = [
        hint
        for each in (loadable_plugins(case) if tables else ())
        if (hint := init_hint(case, each))
    ]
    if demands and hints:
        yield Skip(
            "needs-init",
            "model",
            say("not-in-table-yet", ops=some(d.node.op_type for d in demands), hint=hints[0]),
        )
    else:
        yield from unlisted(case, demands, plugins_of(case, BACKEND), with_domains=False)


def _registration(
    case: Case, tables: Tables | None, library: Library, is_blamed: bool
) -> Iterator[Outcome]:
    imported = calls(case, library)
    operations, parsers = (
        (
            [op.name for op in table if op.library is library]
            for table in (tables.operations, tables.parsers)
        )
        if tables
        else ([], [])
    )
    if tables and library not in loadable_plugins(case):
        yield Skip("not-reached", "registration", say_loading("not-reached", name=library.name))
    elif any(imported) or operations:
        yield Passed("registration")
    if case.options.verbose and (operations or parsers):
        lines = [
            (0, say("table-line", operations=some(operations, 100), parsers=some(parsers, 100)))
        ]
        yield Detail(say_model("ops-title", name=library.name), lines)
    bridged = any(calls(case, each).register_op_parser for each in plugins_of(case, BACKEND))
    asked = case.inputs.models or case.options.expected_ops
    if imported.register_op and not (bridged or is_blamed or asked):
        # A program that builds its graph through the API needs no parser.
        recipe = bridge_recipe(
            find_installation(case), {name: name for name in operations or ["YourOp"]}
        )
        evidence = (
            say("calls-only", name=library.name, function=imported.register_op),
            say("give-the-model"),
        )
        message, subject = (
            say("no-parser-at-all", name=library.name),
            next(iter(operations), library.name),
        )
        yield Finding(
            "op-parser-missing",
            "registration",
            message,
            bridge_fix(case, recipe, False),
            subject,
            library.path,
            evidence,
            "warning",
            "possible",
        )


def _real_parse(case: Case, tables: Tables, demands: list[Demand]) -> Iterator[Outcome]:
    for model in case.inputs.models:
        error = tables.parse_error(model)
        absent = re.search(r"Operator not found: (.+)", error or "")
        if absent:
            custom = [
                d
                for d in demands
                if d.model is model and any(op.name == d.node.op_type for op in tables.parsers)
            ]
            yield from _operation_absent(case, tables, absent[1], custom or demands, error or "")
        elif error:
            yield Skip("parse-inconclusive", "model", say("inconclusive", message=error))
        elif error is None:
            yield Skip(
                "parse-not-tried", "model", say("not-parsed"), undecided=not tables.run.succeeded
            )


def _operation_absent(
    case: Case, tables: Tables, name: str, demands: list[Demand], error: str
) -> Iterator[Outcome]:
    """The parser is there, and asks the registry for an op that is not."""
    demand = max(demands, key=lambda each: unresolved.likeness(each.node.op_type, name))
    plugins = plugins_of(case, BACKEND)
    silent = [
        each
        for each in plugins
        if calls(case, each).register_op and not any(op.library is each for op in tables.operations)
    ]
    for library in silent:
        if library not in loadable_plugins(case):
            return
        if hint := init_hint(case, library):
            reason = say("operation-not-yet", op=name, hint=hint)
            yield Skip("needs-init", "model", reason, undecided=not mentions(library, name))
            return
    evidence = (say("parse-says", message=error), unresolved.listing(tables.operations))
    if tables.operations:
        near = max(tables.operations, key=lambda op: unresolved.likeness(op.name, name))
        message, fix = (
            say("bridge-names-other", wanted=name, registered=near.name),
            say("fix-bridge-name", registered=near.name),
        )
        yield model_finding(demand, "op-name-mismatch", message, fix, *evidence)
    else:
        finding = model_finding(
            demand,
            "registration-missing",
            say("parser-only", op=name),
            say("fix-register"),
            *evidence,
        )
        yield replace(finding, stage="registration", also_fails=("model",))
