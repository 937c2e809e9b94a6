"""The control kernels, run in one import of the real MindSpore: aot and pyfunc."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Remark
from opdoctor.probe.children import Run
from opdoctor.probe.compiler import Recipe
from opdoctor.text import Text, some

from ...stages.load.probing import run_probe
from ...stages.run.control import INPUT, broken_runtime, climb
from ...stages.run.keeping import python_example
from . import say
from .backend import BACKEND, OLD_STRINGS

ANGLES = (0, 1, 0.2, 0.3, 0.4)
_SCRIPT = Path(__file__).with_name("control_probe.py")


def run_control(case: Case) -> Iterator[Outcome]:
    runs: list[Run] = []

    def run_with(*libraries: str) -> Run:
        request = {"plugins": libraries, "lazy": True, "input": INPUT, "angles": ANGLES}
        request["scratch"] = str(case.scratch)
        runs.append(run_probe(case, _SCRIPT, [], request, say("running-control")))
        return runs[0]

    source = Path(__file__).with_name("control.cpp").read_text(encoding="utf-8")
    recipe = Recipe("control.cpp", source, "libcontrol.so", (OLD_STRINGS,))
    yield from climb(case, BACKEND, recipe, run_with, python_example(case, __file__))
    # pyfunc needs no compiler.
    if not runs and not run_with().succeeded:
        yield broken_runtime(BACKEND, runs[0])
    yield from _judge_pyfunc(runs[0])


def _judge_pyfunc(run: Run) -> Iterator[Outcome]:
    if (result := run.result("pyfunc")) is None:
        return
    if "failure" in result:
        evidence = say("it-said", reason=result["failure"])
        yield _failure("runtime-broken", say("pyfunc-fails"), evidence)
        return
    got, expected = result["output"], list(map(math.sin, ANGLES))
    numbers = say("sines", angles=ANGLES, got=_rounded(got), expected=_rounded(expected))
    pairs = zip(got, expected, strict=False)
    if len(got) == len(expected) and all(math.isclose(*pair, abs_tol=1e-6) for pair in pairs):
        yield Remark(say("pyfunc-works"), [(0, numbers)])
    else:
        yield _failure("kernel-wrong-result", say("pyfunc-wrong"), numbers)


def _rounded(values: list[float]) -> Text:
    return some(f"{value:.6g}" for value in values)


def _failure(rule: str, message: Text, evidence: Text) -> Finding:
    fix = Fix(say("fix-reinstall"))
    return Finding(rule, "run", message, fix, "pyfunc", None, (evidence,), backend=BACKEND.name)
