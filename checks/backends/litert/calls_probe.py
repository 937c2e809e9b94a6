"""Probe: run each model once, or else each registered op as a model of one node."""

from __future__ import annotations

import runpy
from functools import partial
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call, Slot
    from opdoctor.probe.child.harness import Probe


def _slot(tensor: dict[str, Any]) -> Slot:
    kind = tensor["dtype"].__name__.rstrip("_")
    shape = tensor.get("shape_signature", tensor["shape"]).tolist()
    return tensor["name"], {"bytes": "str"}.get(kind, kind), [None if x < 0 else x for x in shape]


def _run(make: Any, arrays: list[Any]) -> list[Any]:
    interpreter = make()
    inputs = [each["index"] for each in interpreter.get_input_details()]
    for index, array in zip(inputs, arrays):
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    for index, array in zip(inputs, arrays):
        interpreter.set_tensor(index, array.astype(bytes) if array.dtype.kind == "O" else array)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def _call_model(make: Any, call: Call) -> None:
    inputs = call.prepare(make, must_work=False).get_input_details()
    call.tensors(partial(_run, make), list(map(_slot, inputs)), is_model=True)


def _call_op(probe: Probe, name: str, version: int, call: Call) -> None:
    """Nothing lists an op's inputs. One too many is ignored or refused, and one too few crashes."""
    write = runpy.run_path(probe.request["writer"])["one_node_model"]

    def run(arrays: list[Any]) -> list[Any]:
        model = write(name, version, [each.dtype.name for each in arrays])
        return _run(partial(probe.kept["make"], model_content=model), arrays)

    for count in [call.count_given()] if call.count_given() else (3, 2, 1):
        if call.tensors(run, [("", None, None)] * count) or call.has_reported:
            return


def calls(probe: Probe) -> Iterator[Any]:
    for label, path in probe.request["call_models"]:
        yield label, path, partial(_call_model, partial(probe.kept["make"], model_path=path))
    for path, registerer in [] if probe.request["call_models"] else probe.request["registerers"]:
        for name, versions in probe.result("added", registerer).get("ops", {}).items():
            yield name, path, partial(_call_op, probe, name, versions[-1])
