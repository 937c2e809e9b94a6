"""What can be said of a model when no runtime is known."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome, Skip
from opdoctor.diagnosis.registry import backends
from opdoctor.formats.onnx_model import OnnxModel
from opdoctor.text import some

from . import say
from .demands import collect_demands, standard_since
from .unresolved import exporter_fallback, no_library


def check_without_backend(case: Case) -> Iterator[Outcome]:
    if case.backends or not (demands := collect_demands(case, OnnxModel.reachable_nodes)):
        return
    if not case.inputs.libraries or case.libraries:
        yield Skip(
            "backend-unknown", "model", say("backend-unknown", backends=some(backends(), 20))
        )
    else:
        yield Skip(
            "not-reached",
            "model",
            say(
                "plugin-not-loaded",
                ops=some(d.label for d in demands if not standard_since(d.node)),
            ),
        )
    for demand in demands:
        node, model = demand.node, demand.model
        if model is None or standard_since(node) or model.onnx.body_of(node) is not None:
            continue
        built_in_somewhere = any(backend.has_built_in(node) for backend in backends().values())
        if not case.inputs.libraries and not built_in_somewhere:
            finding = exporter_fallback(demand) or no_library(demand, say("fix-give-library"))
            yield replace(finding, confidence="likely")
