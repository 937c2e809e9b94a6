"""The control kernel: an external delegate that takes over the custom op AddOne."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome
from opdoctor.probe.children import Run
from opdoctor.probe.compiler import Recipe

from ...stages.run.control import INPUT, climb
from ...stages.run.keeping import python_example
from .backend import BACKEND
from .installation import module_of
from .interpreter import run_interpreter
from .tiny_model import one_node_model


def run_control(case: Case) -> Iterator[Outcome]:
    runtime, model = case.runtime(BACKEND), case.scratch / "control.tflite"
    assert runtime is not None
    model.write_bytes(one_node_model("AddOne"))

    def run_with(library: str) -> Run:
        job = {"ops": [], "registerers": [], "delegates": [(library, {})], "applies": True}
        job |= {"plugins": [library], "models": [str(model)], "compute": INPUT}
        return run_interpreter(case, [], job)

    source = Path(__file__).with_name("control.c").read_text(encoding="utf-8")
    example = python_example(case, __file__, {model.name: model.read_bytes()}, module_of(runtime))
    yield from climb(case, BACKEND, Recipe("control.c", source, "libcontrol.so"), run_with, example)
