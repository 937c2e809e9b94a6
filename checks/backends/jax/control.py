"""The control handler: built on jaxlib's headers, and called through `ffi_call`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome, Skip
from opdoctor.probe.children import Run
from opdoctor.probe.compiler import Recipe

from ...knowledge.versions import numbers
from ...stages.load.probing import run_probe
from ...stages.run.control import INPUT, climb
from ...stages.run.keeping import python_example
from . import say
from .backend import BACKEND
from .listing import PROBE


def run_control(case: Case, runtime: Runtime) -> Iterator[Outcome]:
    if () < numbers(runtime.version) < (0, 4, 35):
        yield Skip("control-not-built", "run", say("control-too-old"))
        return
    source = Path(__file__).with_name("control.cpp").read_text(encoding="utf-8")
    flags = ("-std=c++17", "-w", f"-I{runtime.location}/include")
    recipe = Recipe("control.cpp", source, "libcontrol.so", flags, (), runtime.version or "")

    def run_with(library: str) -> Run:
        targets = {library: [("add_one", "AddOne", "Host", 1, {"is_certain": True})]}
        request = {"plugins": [library], "targets": targets, "compute": INPUT}
        return run_probe(case, PROBE, [], request, say("starting"))

    yield from climb(case, BACKEND, recipe, run_with, python_example(case, __file__))
