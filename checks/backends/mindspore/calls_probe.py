"""Probe: call aot kernels as MindSpore does, and through MindSpore those that have helpers."""

from __future__ import annotations

import ctypes
import os
import re
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call
    from opdoctor.probe.child.harness import Probe

# A kernel declares neither its number of parameters nor its outputs' sizes. So that a wrong
# guess is no crash, there are more parameters than it is told of, and each has room to spare.
_PARAMETERS, _SPARE_BYTES = 8, 1 << 20
_OUTPUT = r"out(put)?\d*"


def _invoke(function: Any, arrays: list[Any], count: int, call: Call) -> list[Any]:
    """Returns each parameter's bytes afterwards, with the spare ones."""
    numpy = import_module("numpy")

    def needs_mindspore() -> None:
        call.skip("reads-attributes")
        call.stop()

    buffers = [numpy.zeros(each.nbytes + _SPARE_BYTES, "uint8") for each in arrays]
    for buffer, array in zip(buffers, arrays):
        buffer[: array.nbytes] = numpy.frombuffer(array.tobytes(), "uint8")
    shapes = [(ctypes.c_int64 * 64)(*each.shape) for each in arrays]
    method = ctypes.CFUNCTYPE(None)(needs_mindspore)
    methods = (ctypes.c_void_p * 32)(*[ctypes.cast(method, ctypes.c_void_p)] * 32)
    pointers = ctypes.c_void_p * len(arrays)
    status = function(
        count,
        pointers(*(each.ctypes.data for each in buffers)),
        (ctypes.c_int * len(arrays))(*(each.ndim for each in arrays)),
        pointers(*map(ctypes.addressof, shapes)),
        (ctypes.c_char_p * len(arrays))(*(each.dtype.name.encode() for each in arrays)),
        None,
        (ctypes.c_void_p * 32)(ctypes.addressof(methods)),
    )
    if status:
        raise RuntimeError(f"return {status}")
    return buffers


def _on_made_up(function: Any, call: Call) -> None:
    def run(arrays: list[Any], count: int) -> None:
        after = _invoke(function, arrays, count, call)
        if all(x[: y.nbytes].tobytes() == y.tobytes() for x, y in zip(after, arrays)):
            call.report("output-not-written", "writes-nothing")

    for dtype in ("float32", "int32"):
        for shape in ([4, 4], [4], [4, 4, 4, 4]):
            arrays = [call.array(dtype, shape) for _ in range(_PARAMETERS)]
            for count in range(2, 6):
                shown = {str(at): each for at, each in enumerate(arrays[: count - 1])}
                if call.attempt(partial(run, arrays, count), shown):
                    return


def _on_real(function: Any, inputs: dict[str, Any], outputs: dict[str, Any], call: Call) -> None:
    is_guessed = call.extras.keys().isdisjoint(outputs)

    def run() -> list[Any]:
        fresh = [call.unwritten(each) for each in outputs.values()]
        arrays = [*inputs.values(), *fresh]
        after = _invoke(function, arrays, len(arrays), call)[len(inputs) :]
        for name, buffer, array in zip(outputs, after, fresh):
            if buffer[array.nbytes :].any() and not is_guessed:
                call.report("output-contradicts-declaration", "writes-beyond", output=name)
        return [x[: y.nbytes].view(y.dtype).reshape(y.shape) for x, y in zip(after, fresh)]

    call.attempt(run, inputs, [(name, None, None) for name in outputs], examine=not is_guessed)


def _in_mindspore(reference: str, arrays: list[Any], outputs: list[Any], call: Call) -> list[Any]:
    mindspore, ops = import_module("mindspore"), import_module("mindspore.ops")
    info = ops.CustomRegOp().target("CPU")
    for at in range(len(arrays)):
        info.input(at, f"input{at}")
    for at in range(len(outputs)):
        info.output(at, f"output{at}")
    info.dtype_format(*((each.dtype.name, "DefaultFormat") for each in (*arrays, *outputs)))
    for name, value in call.extras.items():
        if not re.fullmatch(_OUTPUT, name):
            kind = {"f": "float", "b": "bool", "U": "str"}.get(value.dtype.kind, "int")
            kind = "list" * value.ndim + (kind.capitalize() if value.ndim else kind)
            info.attr(name, "required", kind, value=value.tolist())
    shapes = tuple(each.shape for each in outputs)
    types = tuple(mindspore.Tensor(each).dtype for each in outputs)
    is_one = len(outputs) == 1
    described = (shapes[0], types[0]) if is_one else (shapes, types)
    op = ops.Custom(reference, *described, "aot", reg_info=info.get_op_info())
    try:
        results = op(*map(mindspore.Tensor, arrays))
        return [each.asnumpy() for each in ([results] if is_one else results)]
    except RuntimeError as error:
        raise RuntimeError(re.sub(r"(?s)-{20,}.*", "", str(error)).strip() or str(error)) from error


def _call(library: str, name: str, has_helpers: bool, call: Call) -> None:
    given = call.given([""] * call.count_given()) if call.count_given() else None
    outputs = {key: each for key, each in call.extras.items() if re.fullmatch(_OUTPUT, key)}
    inputs = {key: each for key, each in (given or {}).items() if key not in call.extras}
    if inputs and not outputs:
        outputs = {"out": next(iter(inputs.values()))}
        call.doubt_inputs()
    run = partial(_in_mindspore, f"{library}:{name}")
    if has_helpers and inputs:
        call.attempt(
            partial(run, [*inputs.values()], [*outputs.values()], call),
            inputs,
            examine=bool(call.extras.keys() & outputs.keys()),
        )
    elif has_helpers:
        for count in (3, 2, 1):  # With one too few it would write through no pointer.
            arrays = [call.array("float32", [4, 4]) for _ in range(count)]
            shown = {str(at): each for at, each in enumerate(arrays)}
            if call.attempt(partial(run, arrays, arrays[:1], call), shown, examine=False):
                return
    elif inputs:
        _on_real(ctypes.CDLL(library, os.RTLD_LAZY)[name], inputs, outputs, call)
    else:
        _on_made_up(ctypes.CDLL(library, os.RTLD_LAZY)[name], call)


def calls(probe: Probe) -> Iterator[Any]:
    kernels = probe.request["call_kernels"]
    if any(has_helpers for _, _, has_helpers in kernels):
        os.chdir(probe.request["calls"]["folder"])  # MindSpore writes caches where it runs.
        mindspore = import_module("mindspore")
        mindspore.set_context(mode=mindspore.GRAPH_MODE, device_target="CPU")
    for library, name, has_helpers in kernels:
        yield name, library, partial(_call, library, name, has_helpers)


def main(probe: Probe) -> None:
    with probe.step("runtime"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin as they start.
        import_module("numpy")
    probe.prepare_host()
    for path in probe.request["plugins"]:
        probe.load_plugin(path)
