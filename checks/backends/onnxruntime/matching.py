"""Resolve each node as ONNX Runtime does: a plugin's op, a built-in one, or a function."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Doubt, Outcome, Scope
from opdoctor.diagnosis.inputs import Model

from ...knowledge.ops import standard_since
from ...stages.model.findings import model_finding
from ...stages.model.matcher import OpTable, match_ops
from ...stages.model.required_ops import RequiredOp, ops_required_by
from ...stages.model.unresolved import exporter_fallback
from . import say
from .backend import BACKEND
from .built_ins import against_built_in, history_of, unreadable_by_runtime
from .confirmation import confirm
from .plugin_ops import against_plugin, devices_not_here, without_functions
from .recording import all_ops, plugins, record, usable_as_given
from .session import sessions
from .signatures import inferred_types


class SessionOps(OpTable):
    """For one model, or with None for the ops that `--expect-op` names."""

    how_to_load = say("fix-load")

    def __init__(self, case: Case, model: Model | None) -> None:
        super().__init__(case, BACKEND, [each for each in _required(case) if each.model is model])
        self.ops, real = all_ops(case), sessions(case)
        self.registered = [op.registered for op in self.ops]
        self.is_complete = usable_as_given(case) and all(
            record(case, library).ops for library in plugins(case)
        )
        self.opens = bool(model and real and real.opens(model))
        self.types = model.onnx.value_types if model else {}
        if model and real and self.ops and not self.opens:
            self.types = inferred_types(real.skeletons[model]) | self.types

    @property
    def missing(self) -> list[RequiredOp]:
        absent = (each for each in self.required_ops if self.compare(each) is None)
        return list(absent) if self.is_complete else []

    def compare(self, required: RequiredOp) -> Iterable[Outcome] | None:
        node, model = required.node, required.model
        named = [op for op in self.ops if op.registered.name == node.op_type]
        if overloads := [op for op in named if required.any_domain or op.key == node.key]:
            return against_plugin(self.case, required, overloads, self.types)
        if history := history_of(self.case, node):
            return against_built_in(required, history)
        is_function = model and model.onnx.body_of(node) is not None
        return [] if is_function or (self.opens and not self.is_complete) else None

    def explain(self, required: RequiredOp) -> Outcome | None:
        node = required.node
        is_built_in = standard_since(node) or node.domain in say.tables["own_domains"]
        if not is_built_in or exporter_fallback(required) or self.near(required):
            return super().explain(required)
        message, fix = say("not-in-release", op=required.label), say("fix-unsupported")
        return model_finding(required, "op-unsupported-by-runtime", message, fix)


@fact
def table_for(case: Case, model: Model | None) -> SessionOps:
    return SessionOps(case, model)


def check_models(case: Case) -> Iterator[Outcome]:
    for model in case.inputs.models:
        table = table_for(case, model)
        proposed = [*unreadable_by_runtime(case, model), *_matched(table)]
        yield from proposed
        yield from confirm(case, model, table.required_ops, proposed)
    if case.options.expected_ops:
        yield from _matched(table_for(case, None))
    asked = {required.node.op_type for required in _required(case)}
    yield from without_functions(all_ops(case), asked)
    yield from devices_not_here(
        case, [op for op in all_ops(case) if op.registered.name not in asked]
    )


@fact
def _required(case: Case) -> list[RequiredOp]:
    overridden = frozenset(op.key for op in all_ops(case))
    return ops_required_by(case, lambda onnx: onnx.reachable_nodes(overridden))


def _matched(table: SessionOps) -> Iterator[Outcome]:
    yield from match_ops(table)
    # Ops that are defined with `@onnx_op` exist only in the user's own process.
    open_domains = {op.domain for op in table.registered if op.library.is_python_module}
    for required in (each for each in table.missing if each.node.domain in open_domains):
        yield Doubt(Scope([required.path], names=[required.label]), say("maybe-python-op"))
