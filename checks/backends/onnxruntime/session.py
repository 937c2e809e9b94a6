"""The real ONNX Runtime's word on the plugins and on weightless copies of the models."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library, Model
from opdoctor.formats.onnx_skeleton import Renames, one_node_model, write_skeleton
from opdoctor.probe.children import Run

from ...stages.load.probing import run_probe
from . import say
from .backend import BACKEND
from .calls import calls_job
from .recording import asks_too_much, callable_plugins, usable_as_given

_SCRIPT = Path(__file__).with_name("session_probe.py")
_TOO_NEW = 9999
# As in "/onnxruntime_src/.../model.cc:181 onnxruntime::Model::Model(...) ".
_SOURCE_POSITION = re.compile(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[[^\]]*\])? (?=[A-Z])")


class Sessions(NamedTuple):
    run: Run
    skeletons: dict[Model | None, str]
    """None stands for a model with no custom op, which tests the registration alone."""

    def refusal(self, model: Model | None) -> str | None:
        """Empty if the model opens, and None if that was not tried."""
        skeleton = self.skeletons[model]
        if (result := self.run.result("session", skeleton)) is None:
            return None
        message = (result["refusal"] or "").replace(f"Load model from {skeleton} failed:", "")
        message = _SOURCE_POSITION.sub("", message).removeprefix("[ONNXRuntimeError] : ")
        # It lists every type there is, in an order that changes from run to run.
        message = re.sub(r",? inferred types: index=\d+,\S*", "", message)
        return " ".join(message.split())

    def opens(self, model: Model | None) -> bool:
        return self.refusal(model) == ""


@fact
def sessions(case: Case, first_call: int | None = None) -> Sessions | None:
    runtime = case.runtime(BACKEND)
    if not (case.target.runs_code and runtime and runtime.is_python_package):
        return None
    models: dict[Model, Renames] = {model: {} for model in case.inputs.models}
    return open_sessions(case, models, **calls_job(case, first_call))


def start_calls(case: Case, first: int | None) -> Run | None:
    real = sessions(case) if first is None else sessions(case, first)
    return real.run if real and usable_as_given(case) else None


def open_sessions(case: Case, models: Mapping[Model, Renames], **job: object) -> Sessions:
    folder = Path(tempfile.mkdtemp(dir=case.scratch))
    skeletons: dict[Model | None, str] = {None: _identity_model(folder / "plain.onnx")}
    for index, (model, renames) in enumerate(models.items()):
        write_skeleton(model.location, path := folder / f"{index}.onnx", renames)
        skeletons[model] = str(path)
    usable = [library for library in callable_plugins(case) if not asks_too_much(case, library)]
    return Sessions(run_session(case, usable, {"models": [*skeletons.values()], **job}), skeletons)


def run_session(case: Case, libraries: Sequence[Library], job: Mapping[str, object]) -> Run:
    # The errors for these two name the runtime's limits.
    too_new = [
        _identity_model(case.scratch / "ir.onnx", ir=_TOO_NEW),
        _identity_model(case.scratch / "opset.onnx", opset=_TOO_NEW),
    ]
    request = {"too_new": too_new, "models": [], **job}
    return run_probe(case, _SCRIPT, libraries, request, say("starting"))


def _identity_model(path: Path, **versions: int) -> str:
    path.write_bytes(one_node_model("Identity", "", 1, **versions))
    return str(path)
