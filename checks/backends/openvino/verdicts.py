"""The real OpenVINO's word on the extensions and the models."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library, Model
from opdoctor.formats.onnx_skeleton import Renames, write_skeleton
from opdoctor.probe.children import Run
from opdoctor.text import Text

from ...stages.load.probing import run_probe
from ...stages.run.calls import model_label
from . import say
from .backend import BACKEND
from .extensions import FROM_ONNX, OP, callable_plugins, registered_as, usable_as_given
from .installation import core_of
from .ir import ir_models
from .virtual_tables import hides_a_kernel

MOST_WEIGHT_BYTES = 64 << 20
"""More take long to compile. An ONNX file that holds more is tried without them."""

_SCRIPT = Path(__file__).with_name("core_probe.py")
_BOILERPLATE = re.compile(
    r"(?m)(Exception from|Check '.*' failed at) \S+:\d+:"
    r"|^FrontEnd API failed with \w+:$|^Model wasn't fully converted.*|^Summary:$|^-- "
)


class Answer(NamedTuple):
    refusal: str
    """Empty if it was accepted. Lines are kept."""
    is_exact: bool
    """About the user's own file, and not a copy without weights."""

    @property
    def one_line(self) -> str:
        return " ".join(self.refusal.split())

    @property
    def quote(self) -> Text:
        return say("runtime-says", message=self.one_line)


class Verdicts(NamedTuple):
    run: Run
    subjects: dict[Model, str]

    def answer(self, step: str, model: Model) -> Answer | None:
        """To `read`, `compile` or `infer`; None if that was not tried."""
        result = self.run.result(step, self.subjects[model])
        if result is None:
            return None
        read = self.run.result("read", self.subjects[model]) or {}
        refusal = _BOILERPLATE.sub("", result.get("refusal", "")).strip()
        return Answer(refusal, read["path"] == model.location)


@fact
def verdicts(case: Case) -> Verdicts | None:
    if not (case.target.runs_code and has_python_api(case)):
        return None
    paths = {model: [model.location] for model in ir_models(case)}
    for model in case.inputs.models:
        is_small = os.path.getsize(model.location) <= MOST_WEIGHT_BYTES
        paths[model] = [*[model.location] * is_small, _skeleton(case, model, {})]
    job: dict[str, object] = {
        "models": list(paths.values()),
        "compile": bool(callable_plugins(case)),
    }
    job |= {} if paths else _calls_job(case, None)
    run = run_core(case, callable_plugins(case), job)
    return Verdicts(run, {model: each[0] for model, each in paths.items()})


def start_calls(case: Case, first: int | None) -> Run | None:
    if not ((real := verdicts(case)) and usable_as_given(case)):
        return None
    if first is None and not real.subjects:
        return real.run
    # The first probe may have died on its zeros.
    return run_core(case, callable_plugins(case), _calls_job(case, first))


def _calls_job(case: Case, first: int | None) -> dict[str, object]:
    if not case.options.call:
        return {}
    ops = {op.name: op.library.location for op in registered_as(case, OP)}
    mapped = {*ops, *(op.name for op in registered_as(case, FROM_ONNX))}
    models = []
    for model in (*case.inputs.models, *ir_models(case)):
        used = (node.op_type for node in model.onnx.graph_nodes if node.op_type in mapped)
        models.append((model_label(model.path, used), os.path.abspath(model.location)))
    unsure = [x.location for x in callable_plugins(case) if not x.elf or hides_a_kernel(x.elf)]
    job = {"call_models": models, "call_ops": ops, "may_lack_kernels": unsure}
    return {**job, **calls_request(case, BACKEND, first)}


def reads_when_renamed(case: Case, model: Model, renames: Renames) -> bool:
    path = _skeleton(case, model, renames)
    result = run_core(case, callable_plugins(case), {"models": [[path]]}).result("read")
    return result is not None and not result["refusal"]


def has_python_api(case: Case) -> bool:
    core = core_of(case)
    return core is not None and core.is_imported


def run_core(case: Case, libraries: Sequence[Library], job: Mapping[str, object]) -> Run:
    request = {"models": [], "compile": False, "most_weight_bytes": MOST_WEIGHT_BYTES, **job}
    return run_probe(case, _SCRIPT, libraries, request, say("starting"))


def _skeleton(case: Case, model: Model, renames: Renames) -> str:
    path = Path(tempfile.mkdtemp(dir=case.scratch), "model.onnx")
    write_skeleton(model.location, path, renames)
    return str(path)
