"""Probe: run each model once, or else each of the plugins' ops as a model of one node."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Iterator, Sequence

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call, Slot
    from opdoctor.probe.child.harness import Probe

# By ONNX's number for each.
_TYPES = (
    None, "float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "str", "bool", "float16",
    "float64", "uint32", "uint64", "complex64", "complex128",
)  # fmt: skip
_SPELT = {"float": "float32", "double": "float64", "string": "str"}
_CPU = "CPUExecutionProvider"
_BOILERPLATE = (
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned while running "
    r"| node\. Name:'.*?' Status Message|Exception during initialization: "
    r"|/\S+\.(cc|h):\d+ .*?\)( const)?( \[[^\]]*\])? (?=[A-Z])"
)
_MOST_MODEL_BYTES = 256 << 20


def _field(number: int, value: Any) -> bytes:
    """In protobuf's wire format."""

    def varint(whole: int) -> bytes:
        whole %= 1 << 64
        return bytes([whole]) if whole < 128 else bytes([whole & 127 | 128]) + varint(whole >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    raw = value if isinstance(value, bytes) else os.fsencode(value)
    return varint(number << 3 | 2) + varint(len(raw)) + raw


def _attribute(name: str, array: Any) -> bytes:
    kind = {"f": 1, "U": 3, "S": 3}.get(array.dtype.kind, 2)
    number, kind = (kind + 6, kind + 5) if array.ndim else (kind + 1, kind)
    values = b"".join(_field(number, each) for each in array.ravel().tolist())
    return _field(1, name) + values + _field(20, kind)


def _one_node(op: dict[str, Any], arrays: list[Any], attributes: dict[str, Any]) -> bytes:
    inputs = [f"input{at}" for at in range(len(arrays))]
    outputs = [str(at) for at in range(len(op["outputs"]))]
    node = [_field(1, name) for name in inputs] + [_field(2, name) for name in outputs]
    node += [_field(4, op["name"]), _field(7, op["domain"])]
    node += [_field(5, _attribute(*pair)) for pair in attributes.items()]
    graph = [_field(1, b"".join(node)), _field(2, "call")]
    for name, array in zip(inputs, arrays):
        kind = _TYPES.index("str" if array.dtype.kind in "OSU" else array.dtype.name)
        shape = _field(2, b"".join(_field(1, _field(1, size)) for size in array.shape))
        graph.append(_field(11, _field(1, name) + _field(2, _field(1, _field(1, kind) + shape))))
    graph += [_field(12, _field(1, name)) for name in outputs]
    opsets = {"": 13, op["domain"]: op["since"] if op["domain"] else max(13, op["since"])}
    imports = b"".join(
        _field(8, _field(1, key) + _field(2, value)) for key, value in opsets.items()
    )
    return _field(1, 7) + _field(7, b"".join(graph)) + imports


def _session(probe: Probe, model: str | bytes, providers: list[str]) -> Any:
    ort = import_module("onnxruntime")
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    # So that each output is new memory, in which what is never written shows.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    for path in probe.request["plugins"]:
        options.register_custom_ops_library(path)
    here = [each for each in providers if each != _CPU and each in ort.get_available_providers()]
    with _in_few_words():
        return ort.InferenceSession(model, options, providers=[*here, _CPU], enable_fallback=0)


def _run(session: Any, outputs: Sequence[Slot], call: Call, arrays: list[Any]) -> Any:
    names, feed = [each[0] for each in outputs], zip(session.get_inputs(), arrays)
    try:
        with _in_few_words():
            results = session.run(names, {each.name: array for each, array in feed})
    except RuntimeError as error:
        _report_absent(call, re.findall(r"Missing Input: (\S+)", str(error)))
        raise
    tensors = (slot[0] for slot, each in zip(outputs, results) if each is None and slot[1])
    _report_absent(call, list(tensors))
    return results


def _report_absent(call: Call, outputs: list[str]) -> None:
    for name in outputs[:1]:
        call.report("output-not-written", "output-never-made", "fix-get-output", output=name)


@contextlib.contextmanager
def _in_few_words() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its exceptions share no base class
        raise RuntimeError(re.sub(_BOILERPLATE, "", str(error))) from error


def _call_op(probe: Probe, overloads: list[dict[str, Any]], call: Call) -> None:
    declared: list[Slot] = []

    def run(op: dict[str, Any], arrays: list[Any]) -> Any:
        session = _session(probe, _one_node(op, arrays, call.extras), [op["provider"]])
        declared[:] = map(_slot, session.get_outputs())
        return _run(session, declared, call, arrays)

    here = import_module("onnxruntime").get_available_providers()
    usable = [op for op in overloads if op["provider"] in here]
    typed = [
        op for op in usable if all(kind < len(_TYPES) for kind in op["inputs"] + op["outputs"])
    ]
    if not typed:
        call.skip("odd-types" if usable else "needs-provider", provider=overloads[0]["provider"])
    for op in typed:
        call.tensors(
            partial(run, op), [("", _TYPES[kind], None) for kind in op["inputs"]], declared
        )
        if call.has_real_inputs:
            return


def _slot(value: Any) -> Slot:
    """It shows a rank that is not known as it does a scalar's."""
    spelt = value.type[len("tensor(") : -1]
    dtype = _SPELT.get(spelt, spelt)
    return value.name, dtype if dtype in _TYPES else None, value.shape or None


def _call_model(probe: Probe, model: dict[str, Any], call: Call) -> None:
    path, providers = model["path"], model["providers"]

    def open_session() -> Any:
        """If it can be had, with the outputs of the plugins' nodes among the graph's."""
        plain = _session(probe, path, providers)
        inner = set(model["outputs"]) - {each.name for each in plain.get_outputs()}
        if not inner or os.path.getsize(path) > _MOST_MODEL_BYTES:
            return plain
        more = _field(7, b"".join(_field(12, _field(1, name)) for name in sorted(inner)))
        try:
            with open(path, "rb") as file:
                return _session(probe, file.read() + more, providers)
        except Exception:  # noqa: BLE001  its weights are in other files, say
            return plain

    # Another provider may have the kernels that the CPU lacks.
    here = import_module("onnxruntime").get_available_providers()
    session = call.prepare(open_session, set(here) <= {_CPU, "AzureExecutionProvider", *providers})
    if any(_slot(each)[1] is None for each in session.get_inputs()):
        call.skip("odd-types")
        return
    is_real = bool(probe.request["calls"]["inputs"])
    inputs = [
        (*slot[:2], slot[2] or (None if is_real else []))
        for slot in map(_slot, session.get_inputs())
    ]
    outputs = sorted(map(_slot, session.get_outputs()), key=lambda x: x[0] not in model["outputs"])
    call.tensors(partial(_run, session, outputs, call), inputs, outputs, is_model=True)


def calls(probe: Probe) -> Iterator[Any]:
    for model in probe.request["call_models"]:
        yield model["label"], model["path"], partial(_call_model, probe, model)
    for label, overloads in probe.request["call_ops"].items():
        yield label, overloads[0]["library"], partial(_call_op, probe, overloads)
