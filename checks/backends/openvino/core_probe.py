"""Probe: add the extensions to a real `Core`, read each model, and try it on the CPU."""

from __future__ import annotations

import re
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe

_WEIGHTS_ABSENT = re.compile("externally stored data|external data", re.IGNORECASE)


def _read(probe: Probe, core: Any, paths: list[str]) -> Any:
    """A later path is a copy without weights, which serves if those are absent."""
    with probe.step("read", paths[0]) as result:
        for path in paths:
            result.update(path=path, refusal="")
            try:
                return core.read_model(path)
            except Exception as error:  # noqa: BLE001  the frontends' exceptions share no base
                result["refusal"] = str(error)
            if not _WEIGHTS_ABSENT.search(result["refusal"]):
                break
    return None


def _has_custom_op(model: Any) -> bool:
    for op in model.get_ops():
        opset = op.get_type_info().version_id
        has_bodies = op.get_type_name() in ("If", "Loop", "TensorIterator")
        if has_bodies or not re.fullmatch(r"opset\d+", opset):
            return True
    return False


def _compile(probe: Probe, core: Any, model: Any, subject: str) -> Any:
    with probe.step("compile", subject) as result:
        weights = (op for op in model.get_ops() if op.get_type_name() == "Constant")
        if sum(op.get_output_tensor(0).size for op in weights) > probe.request["most_weight_bytes"]:
            result["too_large"] = True
            return None
        try:
            return core.compile_model(model, "CPU")
        except RuntimeError as error:
            result.update(refusal=str(error), devices=core.available_devices)
    return None


def _infer_on_zeros(probe: Probe, compiled: Any, subject: str) -> None:
    with probe.step("infer", subject, plugin=True) as result:
        request = compiled.create_infer_request()
        try:
            for tensor in request.input_tensors:
                tensor.data.fill(0)
            request.infer()
        except RuntimeError as error:
            result["refusal"] = str(error)


def main(probe: Probe) -> None:
    request = probe.request
    with probe.step("runtime"):
        openvino = import_module("openvino")
        openvino = openvino if hasattr(openvino, "Core") else import_module("openvino.runtime")
    probe.prepare_host()
    with probe.step("core"):  # Only now: openvino_tokenizers adds itself to each new one.
        core = probe.kept["core"] = openvino.Core()
    for path in request["plugins"]:
        probe.load_plugin(path)
        with probe.step("register", path, plugin=True):
            core.add_extension(path)
    models = {paths[0]: _read(probe, core, paths) for paths in request["models"]}
    # Only after every model is read, since a kernel may crash.
    for path, model in models.items():
        if request["compile"] and model is not None and _has_custom_op(model):
            compiled = _compile(probe, core, model, path)
            if compiled is not None and not model.is_dynamic():
                _infer_on_zeros(probe, compiled, path)
    if "compute" in request:
        with probe.step("model"):
            control = core.compile_model(request["compute"]["model"], "CPU")
        with probe.step("compute") as result:
            values = import_module("numpy").array(request["compute"]["input"], "float32")
            result["output"] = control([values])[0].tolist()
