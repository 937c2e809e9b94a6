"""Probe: run each model once on the CPU, or else each op class as a model of one node."""

from __future__ import annotations

import contextlib
import re
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call, Slot
    from opdoctor.probe.child.harness import Probe

_NO_EVALUATE = r"(?s)Unsupported operation of type: (\S+).*evaluate\(\) is not impl"
# Nothing lists an op's inputs. One too many is ignored or refused, and one too few is a crash.
_COUNTS = (3, 2, 1)
# Not INFERENCE_NUM_THREADS=1, with which a kernel that fails goes unnoticed.
_SETTINGS = {"INFERENCE_PRECISION_HINT": "f32"}


def _api(name: str = "") -> Any:
    """Before 2025 all of it was below `openvino.runtime`."""
    try:
        return import_module(f"openvino{name}")
    except ImportError:
        return import_module(f"openvino.runtime{name}")


def _slot(port: Any, name: str) -> Slot:
    shape, kind = port.get_partial_shape(), port.get_element_type()
    sizes = None if shape.rank.is_dynamic else [len(x) if x.is_static else None for x in shape]
    is_plain = re.fullmatch(r"[fiu](16|32|64)|[iu]8|boolean", kind.get_type_name())
    dtype = (
        "str" if kind.get_type_name() == "string" else kind.to_dtype().name if is_plain else None
    )
    return name, dtype, sizes


@contextlib.contextmanager
def _in_few_words() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(re.sub(r"Exception from \S+:\d+:", "", str(error))) from error


def _compiled(probe: Probe, model: Any) -> Any:
    with _in_few_words():
        return probe.kept["core"].compile_model(model, "CPU", _SETTINGS)


def _run(compiled: Any, call: Call, arrays: list[Any]) -> list[Any]:
    arrays = [each.astype(str) if each.dtype.kind == "O" else each for each in arrays]
    request = compiled.create_infer_request()
    for port, tensor in zip(compiled.outputs, request.output_tensors):
        _leave_unwritten(port, tensor, call)
    try:
        with _in_few_words():
            return list(request.infer(arrays, share_inputs=True).to_tuple())
    except RuntimeError as error:
        grown = re.search(r"(?s)shape_size\(new_shape\) <=.*new shape: (\[.*?\])", str(error))
        if grown:
            call.report("output-contradicts-declaration", "output-grows", shape=grown[1])
        raise


def _evaluate(model: Any, call: Call, arrays: list[Any]) -> list[Any] | None:
    """The call that the CPU device would make, without the tens of milliseconds of compiling."""
    tensor, node = _api().Tensor, model.get_results()[0].input_value(0).get_node()
    inputs = [tensor(x.astype(str)) if x.dtype.kind in "OSU" else tensor(x, True) for x in arrays]
    outputs = [
        tensor(each.get_element_type(), each.get_partial_shape().get_min_shape())
        for each in node.outputs()
    ]
    for port, each in zip(node.outputs(), outputs):
        _leave_unwritten(port, each, call)
    with _in_few_words():
        if not node.evaluate(outputs, inputs):
            return None
    return [x.str_data if x.element_type.get_type_name() == "string" else x.data for x in outputs]


def _leave_unwritten(port: Any, tensor: Any, call: Call) -> None:
    if port.get_partial_shape().is_static and _slot(port, "")[1] not in (None, "str"):
        tensor.data[...] = call.unwritten(tensor.data)


def _call_op(probe: Probe, factory: Any, name: str, compiles: bool, call: Call) -> None:
    declared: list[Slot] = []

    def run(arrays: list[Any]) -> list[Any]:
        ov, parameter = _api(), _api(".op").Parameter
        types = [ov.Type.string if x.dtype.kind in "OSU" else ov.Type(x.dtype) for x in arrays]
        inputs = [parameter(kind, ov.Shape(x.shape)) for kind, x in zip(types, arrays)]
        attributes = {key: each.tolist() for key, each in call.extras.items()}
        node = factory.create(name, [each.output(0) for each in inputs], attributes)
        declared[:] = [_slot(each, "") for each in node.outputs()]
        model = ov.Model(node.outputs(), inputs)
        results = None if compiles else _evaluate(model.clone(), call, arrays)
        if results is not None:
            return results
        try:
            return _run(_compiled(probe, model), call, arrays)
        except RuntimeError as error:
            if re.search(_NO_EVALUATE, str(error)):  # A transformation may still replace it.
                call.report(
                    "no-kernel-for-device", "no-evaluate", "fix-evaluate", severity="warning"
                )
            raise

    for count in [call.count_given()] if call.count_given() else _COUNTS:
        if call.tensors(run, [("", None, None)] * count, declared) or call.has_reported:
            return


def _call_model(probe: Probe, path: str, ops: list[str], call: Call) -> None:
    def compiled_model() -> Any:
        model = probe.kept["core"].read_model(path)
        for node in model.get_ordered_ops():
            if node.get_type_name() in ops:  # So that what it leaves unwritten shows.
                with contextlib.suppress(RuntimeError):
                    model.add_outputs(node.outputs())
        return model, _compiled(probe, model)

    model, compiled = call.prepare(compiled_model, must_work=False)
    inputs, outputs = (
        [_slot(each, min(each.get_names(), default="")) for each in ports]
        for ports in (model.inputs, model.outputs)
    )
    call.tensors(partial(_run, compiled, call), inputs, outputs, is_model=True)


def calls(probe: Probe) -> Iterator[Any]:
    ops = probe.request["call_ops"]
    for label, path in probe.request["call_models"]:
        yield label, path, partial(_call_model, probe, path, list(ops))
    if ops and not probe.request["call_models"]:
        factory = _api(".utils.node_factory").NodeFactory()
        for library in dict.fromkeys(ops.values()):
            factory.add_extension(library)
        for name, library in ops.items():
            compiles = library in probe.request["may_lack_kernels"]
            yield name, library, partial(_call_op, probe, factory, name, compiles)
