"""Match the ops that exported models and `--expect-op` ask for against the dispatcher."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Doubt, Outcome, Passed, Scope, Skip
from opdoctor.formats.onnx_model import Node

from ...stages.load.attempts import plugins_of
from ...stages.model.findings import model_finding
from ...stages.model.matcher import match_ops, unlisted
from ...stages.model.required_ops import RequiredOp
from ...stages.model.unresolved import Registered
from ...stages.registration.matching import FrameworkOps, damaged_model, onnx_models_not_matched
from . import say
from .archives import MOST_CODE_BYTES, Calls, TooLargeError
from .backend import BACKEND
from .registration import is_python_side_known
from .required_ops import calls_of, is_own_namespace, namespace_of, required_ops_of
from .tables import tables_of, without_overload


def check_model_files(case: Case) -> Iterator[Outcome]:
    for artifact in case.artifacts_of(BACKEND):
        calls = calls_of(case, artifact)
        if isinstance(calls, TooLargeError):
            reason = say("too-much-code", name=artifact.name, limit=MOST_CODE_BYTES >> 20)
            yield Skip("input-not-examined", "model", reason)
        elif not isinstance(calls, Calls):
            yield damaged_model(artifact, artifact.location, calls)
        elif not calls.has_code:
            reason = say("weights-only", name=artifact.name)
            yield Skip("input-not-examined", "model", reason, undecided=False)
        else:
            yield Passed("model")


class _Dispatcher(FrameworkOps):
    def __init__(self, case: Case) -> None:
        super().__init__(case, BACKEND, required_ops_of(case))
        tables = tables_of(case)
        self.tables = tables if tables and tables.is_complete else None
        self.is_complete, self.how_to_load = self.tables is not None, say("how-to-load")
        defined = (op for op in (self.tables.ops if self.tables else ()) if op.has_schema)
        owners = {without_overload(op.name): op.library for op in defined if op.library}
        self.registered = [Registered("", name, library) for name, library in owners.items()]

    def compare(self, required: RequiredOp) -> Iterable[Outcome] | None:
        if self.tables:
            return () if self.tables.has(required.label) else None
        return () if required.path and is_own_namespace(required.label) else None

    def explain(self, required: RequiredOp) -> Outcome | None:
        case, name = self.case, required.label
        if namespace_of(name) == "aten" and required.path:
            message = say("aten-lacks", op=name, version=case.version_of(BACKEND) or "")
            fix = say("fix-same-release")
            return model_finding(
                required, "runtime-older-than-model", message, fix, confidence="likely"
            )
        if is_own_namespace(name):
            return Skip("ops-not-listed", "model", say("registered-on-import", op=name))
        if not (self.tables and self.tables.overloads(name)):
            return super().explain(required)
        if not is_python_side_known(case):
            return Skip("ops-not-listed", "model", say("needs-import", op=name))
        message, fix = say("impl-without-def", ops=name), say("fix-def")
        return model_finding(required, "registration-missing", message, fix, stage="registration")

    def unsettled(self, required_ops: Sequence[RequiredOp]) -> Iterable[Outcome]:
        if plugins := plugins_of(self.case, BACKEND):
            # A plugin holds the namespace and the name as two strings.
            bare = [each._replace(nodes=[_split(each)]) for each in required_ops]
            return unlisted(self.case, bare, plugins, with_domains=True)
        return super().unsettled(required_ops)


def check_models(case: Case) -> Iterator[Outcome]:
    yield from onnx_models_not_matched(case, BACKEND)
    if required_ops_of(case):
        yield from match_ops(_Dispatcher(case))
    if not is_python_side_known(case):
        absent = Scope(rules=["op-not-registered"], backends=[BACKEND.name])
        yield Doubt(absent, say("may-be-python-op"), "error", "likely")


def _split(required: RequiredOp) -> Node:
    space = namespace_of(required.label)
    name = required.label.removeprefix(space).lstrip(":.")
    return required.node._replace(domain=space, op_type=name.partition(".")[0])
