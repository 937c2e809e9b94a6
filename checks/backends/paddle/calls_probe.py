"""`--call`: each op forward and backward in the dynamic graph, or the model in a predictor."""

from __future__ import annotations

import os
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call, Slot
    from opdoctor.probe.child.harness import Probe

_TOOLS = "paddle.utils.cpp_extension.extension_utils"
# By the numbers of AttrType in Paddle's framework.proto.
_ATTRIBUTES = {0: 1, 1: 0.5, 2: "a", 3: [1], 4: [0.5], 5: ["a"], 6: False, 7: [False], 9: 1}
_ATTRIBUTES.update({11: [1], 12: [0.5], 15: 0.5})
_DATA_TYPES = {"FP16": "float16", "FP32": "float32", "FP64": "float64"}


def calls(probe: Probe) -> Iterator[Any]:
    sys.modules["paddle"].set_device("cpu")
    models = [x for x in probe.request["calls"]["artifacts"] if not x.endswith(".pdiparams")]
    for path in models:  # Several often have one name, each in its folder.
        name = os.path.relpath(path, os.path.commonpath([*map(os.path.dirname, models)]))
        yield name, path, partial(_model, path)
    files = {path: Path(path).read_bytes() for path in probe.request["plugins"]}
    # Such a kernel may take any tensor for the device's, and then fails without a word.
    for_gpu = {path for path, content in files.items() if b"RegisterFatBinary" in content}
    for op, path in () if models else probe.kept.items():
        is_for_gpu = path in for_gpu if path else bool(for_gpu)
        facts = (probe.result("register", path) if path else probe.result("host"))["ops"][op]
        if is_for_gpu:
            yield op, path, lambda call: call.skip("gpu-not-called")
        else:
            yield op, path, partial(_op, facts["has_gradient"] and "bad_gradient" not in facts)


class _Backward(str):
    """Marks an argument in the report."""

    __slots__ = ()
    __repr__ = str.__str__


def _op(has_gradient: bool, call: Call) -> None:
    paddle, tools = sys.modules["paddle"], import_module(_TOOLS)
    names: dict[str, Any] = {}
    exec(tools._custom_api_content(call.op), names)
    inputs, attrs, outputs = tools.parse_op_info(call.op)
    kinds = {x.name: x.type for x in tools.OpProtoHolder.instance().get_op_proto(call.op).attrs}
    shapes = call.shapes_given()
    # An optional input is left out if the user's arrays name others and not it.
    is_named = any(name.partition("@")[0] in shapes for name in inputs)
    fed = [
        x for x in inputs if not is_named or "@OPTIONAL" not in x or x.partition("@")[0] in shapes
    ]
    accepted: list[Any] = []

    def forward(arrays: list[Any], for_gradient: bool = False) -> list[Any]:
        tensors = {}
        for name, array in zip(fed, arrays):
            is_learnt = for_gradient and array.dtype.kind == "f"
            tensor = paddle.to_tensor(array, stop_gradient=not is_learnt)
            tensor = tensor.clone() if is_learnt else tensor  # A leaf cannot be changed in place.
            tensors[name] = [tensor] if "@VECTOR" in name else tensor
        if call.has_real_inputs and set(attrs) - set(call.extras):
            call.doubt_inputs()
        given = {name: call.extras[name].tolist() for name in attrs if name in call.extras}
        values = [given[name] if name in given else _ATTRIBUTES[kinds[name]] for name in attrs]
        result = names[call.op](*map(tensors.get, inputs), *values)
        accepted[:] = accepted or arrays
        results = result if len(outputs) > 1 else [result]
        flat = (x for each in results for x in (each if isinstance(each, list) else [each]))
        return [each for each in flat if each is not None and each._is_initialized()]

    def backward() -> None:
        ends = [x for x in forward(accepted, True) if not x.stop_gradient]
        if ends:
            paddle.autograd.backward(ends)

    slots: list[Slot] = [(name.partition("@")[0], None, None) for name in fed]
    promised: list[Slot] = [(name, None, None) for name in outputs]
    works = call.tensors(lambda arrays: [x.numpy() for x in forward(arrays)], slots, promised)
    if works and has_gradient:
        marked = (_Backward(f"backward {x.dtype}{list(x.shape)}") for x in accepted)
        shown = dict(zip((slot[0] for slot in slots), marked))
        if not call.attempt(backward, shown, examine=False):
            why = " ".join(call.refusal.split())[:300]
            call.report(
                "call-rejected", "gradient-fails", "fix-gradient-fails", op=call.op, why=why
            )


def _inputs_of(path: str) -> list[Slot]:
    paddle, core = sys.modules["paddle"], import_module(_TOOLS).core
    if path.endswith(".json"):
        program = paddle.static.Program()
        core.deserialize_pir_program(path, program)
        feeds = [x for x in program.global_block().ops if x.name() in ("pd_op.data", "pd_op.feed")]
        found = [(x.attrs()["name"], x.result(0).dtype, x.result(0).shape) for x in feeds]
    else:
        description = core.ProgramDesc(Path(path).read_bytes())
        block = description.block(0)
        feeds = [x for x in map(block.op, range(block.op_size())) if x.type() == "feed"]
        variables = (block.find_var(x.output("Out")[0].encode()) for x in feeds)
        found = [(x.name(), x.dtype(), x.shape()) for x in variables]
    return [(name, _DATA_TYPES.get(x.name, x.name.lower()), list(dims)) for name, x, dims in found]


def _model(path: str, call: Call) -> None:
    inference, file = import_module("paddle.inference"), Path(path)
    weights = (
        file.with_name("__params__") if file.name == "__model__" else file.with_suffix(".pdiparams")
    )
    config = inference.Config()
    config.set_prog_file(path)
    config.set_params_file(str(weights) if weights.exists() else "")
    config.disable_glog_info()
    predictor = call.prepare(lambda: inference.create_predictor(config))
    slots = _inputs_of(path)

    def run(arrays: list[Any]) -> list[Any]:
        for (name, _, _), array in zip(slots, arrays):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        return [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]

    call.tensors(run, slots, is_model=True)
