"""Match the nodes of SavedModels and GraphDefs against TensorFlow's ops and kernels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Doubt, Finding, Outcome, Scope, Skip
from opdoctor.diagnosis.inputs import Artifact
from opdoctor.formats.files import MalformedError

from ...knowledge.versions import numbers
from ...stages.model.findings import model_finding
from ...stages.model.matcher import match_ops
from ...stages.model.required_ops import RequiredOp, node_of
from ...stages.model.unresolved import Registered
from ...stages.registration.matching import FrameworkOps, damaged_model, onnx_models_not_matched
from . import say
from .backend import BACKEND
from .graphs import Graph, GraphNode, graph_file, read_graph
from .installation import has_wrapper
from .tables import tables_of


def check_model_files(case: Case) -> Iterator[Finding]:
    for artifact in case.artifacts_of(BACKEND):
        if isinstance(error := _graph(case, artifact), MalformedError):
            yield damaged_model(artifact, graph_file(artifact.location), error)


class _Registry(FrameworkOps):
    def __init__(self, case: Case) -> None:
        super().__init__(case, BACKEND, required_ops_of(case))
        tables = tables_of(case)
        self.tables = tables if tables and tables.is_complete else None
        self.is_complete, self.how_to_load = self.tables is not None, say("how-to-load")
        owners = self.tables.owners if self.tables else {}
        self.registered = [Registered("", name, library) for name, library in owners.items()]

    def compare(self, required: RequiredOp) -> Iterable[Outcome] | None:
        op = required.label
        return (
            () if (self.tables.has(op) if self.tables else looks_built_in(self.case, op)) else None
        )

    def explain(self, required: RequiredOp) -> Outcome | None:
        op = required.label
        if not (self.tables and (kernels := self.tables.kernels_of(op))):
            return super().explain(required)
        message, fix = say("kernel-without-op", op=op), say("fix-kernel-without-op", op=op)
        path = kernels[0].library.path if kernels[0].library else None
        return model_finding(
            required, "registration-missing", message, fix, stage="registration", path=path
        )


def check_models(case: Case) -> Iterator[Outcome]:
    yield from onnx_models_not_matched(case, BACKEND)
    runtime = case.runtime(BACKEND)
    if required_ops_of(case) and runtime and runtime.is_python_package:
        yield from match_ops(_Registry(case))
        yield from _doubts(case, runtime.version or "")
    elif required_ops_of(case):
        yield Skip("runtime-not-found", "model", say("built-ins-unknown"))


def looks_built_in(case: Case, op: str) -> bool | None:
    """None without the package, whose wrappers show it."""
    runtime = case.runtime(BACKEND)
    if not (runtime and runtime.is_python_package):
        return None
    return op.startswith("_") or has_wrapper(case, runtime.location, op)


def _doubts(case: Case, installed: str) -> Iterator[Doubt]:
    for artifact, graph in graphs_of(case):
        missing = Scope([artifact.path], stages=["registration", "model"])
        used = {node.op for node in graph.nodes if node.function not in graph.unused}
        unused = missing._replace(names={node.op for node in graph.nodes} - used)
        yield Doubt(unused, say("in-unused-function"), confidence="confirmed")
        # An op that a newer TensorFlow has built in looks just like a custom one.
        if installed and numbers(graph.producer)[:2] > numbers(installed)[:2]:
            newer = say("saved-by-newer", saved=graph.producer, installed=installed)
            yield Doubt(
                missing._replace(but_not=[Scope(rules=["op-name-mismatch"])]),
                newer,
                "error",
                "likely",
            )


@fact
def _graph(case: Case, artifact: Artifact) -> Graph | MalformedError:
    try:
        return read_graph(graph_file(artifact.location))
    except MalformedError as error:
        return error


def graphs_of(case: Case) -> Iterator[tuple[Artifact, Graph]]:
    for artifact in case.artifacts_of(BACKEND):
        if isinstance(graph := _graph(case, artifact), Graph):
            yield artifact, graph


@fact
def required_ops_of(case: Case) -> list[RequiredOp]:
    required_ops = []
    for artifact, graph in graphs_of(case):
        by_op: dict[str, list[GraphNode]] = {}
        for node in graph.nodes:
            by_op.setdefault(node.op, []).append(node)
        required_ops += [required_by(artifact, nodes) for nodes in by_op.values()]
    tables = tables_of(case)
    added = (*(kernel.op for kernel in tables.kernels), *tables.signatures) if tables else ()
    by_function = {function_name(op): op for op in added}
    expected = (by_function.get(name, name) for name in case.options.expected_ops)
    return required_ops + [RequiredOp([node_of(name)], None) for name in expected]


def required_by(artifact: Artifact, nodes: list[GraphNode]) -> RequiredOp:
    places = [node_of(each.op, each.name, (each.function,) * bool(each.function)) for each in nodes]
    return RequiredOp(places, None, file=artifact.path)


def function_name(op: str) -> str:
    """Of its Python wrapper: `PassThrough` is `pass_through`, and `My>Op2D` is `my_op2d`."""
    return re.sub(r">|(?<=[a-z])(?=[A-Z])|(?<=[A-Z\d])(?=[A-Z][a-z])", "_", op).lower()
