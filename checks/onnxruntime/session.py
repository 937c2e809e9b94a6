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

from ..loading.attempts import run_probe
from . import say
from .backend import BACKEND, is_python_package
from .recording import asks_too_much, callable_plugins

_SCRIPT = Path(__file__).with_name("session_probe.py")
_TOO_NEW = 9999


class Sessions(NamedTuple):
    run: Run
    skeletons: dict[Model | None, str]
    """None stands for a model with no custom op, which tests the registration alone."""

    def was_tried(self, model: Model | None) -> bool:
        return model in self._refusals

    def refusal(self, model: Model | None) -> str | None:
        message = self._refusals.get(model)
        return message and _without_noise(message, self.skeletons[model])

    def opens(self, model: Model | None) -> bool:
        return self.was_tried(model) and self.refusal(model) is None

    @property
    def _refusals(self) -> dict[Model | None, str | None]:
        ended = {
            step.subject: step.result
            for step in self.run.steps
            if step.name == "session" and step.result
        }
        return {
            model: ended[path].get("refusal")
            for model, path in self.skeletons.items()
            if path in ended
        }


@fact
def sessions(case: Case) -> Sessions | None:
    if not (case.target.runs_code and is_python_package(case.runtime(BACKEND))):
        return None
    return open_sessions(case, {model: {} for model in case.inputs.models})


def open_sessions(case: Case, models: Mapping[Model, Renames]) -> Sessions:
    folder = Path(tempfile.mkdtemp(dir=case.scratch))
    skeletons: dict[Model | None, str] = {
        None: _write(folder / "plain.onnx", one_node_model("Identity", "", 1, 7, 13))
    }
    for index, (model, renames) in enumerate(models.items()):
        write_skeleton(model.location, folder / f"{index}.onnx", renames)
        skeletons[model] = str(folder / f"{index}.onnx")
    usable = [library for library in callable_plugins(case) if not asks_too_much(case, library)]
    return Sessions(run_session(case, usable, {"models": list(skeletons.values())}), skeletons)


def run_session(case: Case, libraries: Sequence[Library], request: Mapping[str, object]) -> Run:
    # The errors for these two name the runtime's limits.
    too_new = [
        _write(case.scratch / "ir.onnx", one_node_model("Identity", "", 1, _TOO_NEW, 13)),
        _write(case.scratch / "opset.onnx", one_node_model("Identity", "", 1, 7, _TOO_NEW)),
    ]
    return run_probe(
        case, _SCRIPT, libraries, {"too_new": too_new, "models": [], **request}, say("starting")
    )


def _write(path: Path, content: bytes) -> str:
    path.write_bytes(content)
    return str(path)


def _without_noise(message: str, skeleton: str) -> str:
    """Drop the temporary path, and the C++ source positions that come before the reason."""
    message = message.replace(f"Load model from {skeleton} failed:", "").replace(
        "[ONNXRuntimeError] : ", ""
    )
    message = re.sub(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)?(?: \[[^\]]*\])? (?=[A-Z])", "", message)
    return " ".join(message.split())
