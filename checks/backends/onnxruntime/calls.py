"""What `calls_probe.py` is to call: the models, or else the ops that the recording host listed."""

from __future__ import annotations

import os

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case

from ...stages.run.calls import model_label
from .backend import BACKEND
from .recording import all_ops


def calls_job(case: Case, first: int | None) -> dict[str, object]:
    if not case.options.call:
        return {}
    keys, models = {op.key for op in all_ops(case)}, []
    for model in case.inputs.models:
        nodes = [node for node in model.onnx.reachable_nodes(frozenset(keys)) if node.key in keys]
        outer = (node for node in model.onnx.graph_nodes if node.key in keys and not node.inside)
        job = {
            "label": model_label(model.path, (node.op_type for node in nodes)),
            "path": os.path.abspath(model.location),
            "outputs": [name for node in outer for name in node.outputs if name],
            "providers": list(dict.fromkeys(op.provider for op in all_ops(case))),
        }
        models.append(job)
    ops: dict[str, list[object]] = {}
    for op in () if models else all_ops(case):
        described = {
            "domain": op.registered.domain,
            "name": op.registered.name,
            "library": op.registered.library.location,
            "provider": op.provider,
            "since": op.since,
            "inputs": [each.element_type for each in op.inputs],
            "outputs": [each.element_type for each in op.outputs],
        }
        ops.setdefault(op.registered.label, []).append(described)
    return {"call_models": models, "call_ops": ops, **calls_request(case, BACKEND, first)}
