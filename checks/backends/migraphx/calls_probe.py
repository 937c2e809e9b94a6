"""Probe: run each model, or else each new op, on the `ref` target, through the C interface."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import stat
import tempfile
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Callable, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call, Slot
    from opdoctor.probe.child.harness import Probe

_TYPES = (
    "bool", "float16", "float32", "float64", "uint8", "int8", "uint16", "int16", "int32", "int64",
    "uint32", "uint64",
)  # fmt: skip
# Nothing lists an op's inputs. One too many is ignored or refused, and one too few is a crash.
_COUNTS = (3, 2, 1)


@contextlib.contextmanager
def _printed() -> Iterator[Callable[[], bytes]]:
    """A fork's stderr is a file, which stays so that a failed assertion reaches the report."""
    with contextlib.ExitStack() as cleanup:
        if not stat.S_ISREG(os.fstat(2).st_mode):
            before = os.dup(2)
            cleanup.callback(os.close, before)
            cleanup.callback(os.dup2, before, 2)
            os.dup2(cleanup.enter_context(tempfile.TemporaryFile()).fileno(), 2)
        yield partial(os.pread, 2, 4096, os.fstat(2).st_size)


class _Api:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        # Later releases have put other types before these.
        self._first_type = next(at for at in range(8) if self._size_of(at + 3) == 8)

    def do(self, function: str, *arguments: Any) -> None:
        """It prints the reason for a failure, and returns only a number."""
        with _printed() as said:
            if self._library["migraphx_" + function](*arguments):
                reason = said().decode(errors="replace").strip() or function
                raise RuntimeError(re.sub(r"^MIGraphX Error: (\S+:\d+: )?", "", reason))

    def get(self, function: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        result = kind()
        self.do(function, byref(result), *arguments)
        return result

    def shape_for(self, array: Any) -> Any:
        if array.dtype.name not in _TYPES:
            raise TypeError(f"unsupported type {array.dtype.name}")
        return self._shape(self._first_type + _TYPES.index(array.dtype.name), array.shape or [1])

    def slot(self, name: str, shape: Any) -> Slot:
        at = self.get("shape_type", shape, kind=c_int).value - self._first_type
        return name, _TYPES[at] if 0 <= at < len(_TYPES) else None, self._sizes("lengths", shape)

    def array(self, argument: Any) -> Any:
        numpy, shape = import_module("numpy"), self.get("argument_shape", argument)
        _, dtype, sizes = self.slot("", shape)
        start = self.get("argument_buffer", argument).value
        if not (dtype and start):
            return None
        raw = ctypes.string_at(start, self.get("shape_bytes", shape, kind=c_size_t).value)
        strides = [each * numpy.dtype(dtype).itemsize for each in self._sizes("strides", shape)]
        return numpy.ndarray(sizes, dtype, raw, 0, strides)

    def _sizes(self, which: str, shape: Any) -> list[int]:
        count = c_size_t()
        sizes = self.get("shape_" + which, byref(count), shape, kind=POINTER(c_size_t))
        return list(sizes[: count.value])

    def _shape(self, number: int, sizes: Any) -> Any:
        return self.get(
            "shape_create", number, (c_size_t * len(sizes))(*sizes), c_size_t(len(sizes))
        )

    def _size_of(self, number: int) -> int:
        return int(self.get("shape_bytes", self._shape(number, [1]), kind=c_size_t).value)


def _compiled(api: _Api, program: Any) -> list[Slot]:
    """Returns what it declares of its outputs."""
    api.do(
        "program_compile",
        program,
        api.get("target_create", b"ref"),
        api.get("compile_options_create"),
    )
    shapes = api.get("program_get_output_shapes", program)
    count = api.get("shapes_size", shapes, kind=c_size_t).value
    return [api.slot("", api.get("shapes_get", shapes, c_size_t(at))) for at in range(count)]


def _run(api: _Api, program: Any, names: list[bytes], call: Call, arrays: list[Any]) -> list[Any]:
    parameters = api.get("program_parameters_create")
    shapes = api.get("program_get_parameter_shapes", program)
    for name, array in zip(names, arrays):
        shape = api.get("program_parameter_shapes_get", shapes, name)
        argument = api.get("argument_create", shape, c_void_p(array.ctypes.data))
        api.do("program_parameters_add", parameters, name, argument)
    try:
        outputs = api.get("program_run", program, parameters)
    except RuntimeError as error:
        if re.search("(?i)not computable", str(error)):
            call.report("no-kernel-for-device", "not-computable", "fix-compute", severity="warning")
        raise
    count = api.get("arguments_size", outputs, kind=c_size_t).value
    return [api.array(api.get("arguments_get", outputs, c_size_t(at))) for at in range(count)]


def _call_op(api: _Api, name: str, call: Call) -> None:
    declared: list[Slot] = []

    def run(arrays: list[Any]) -> list[Any]:
        program, names = api.get("program_create"), [b"%d" % at for at in range(len(arrays))]
        module = api.get("program_get_main_module", program)
        inputs = [
            api.get("module_add_parameter", module, each, api.shape_for(array))
            for each, array in zip(names, arrays)
        ]
        attributes = json.dumps({key: each.tolist() for key, each in call.extras.items()})
        op = api.get("operation_create", os.fsencode(name), b"%s", attributes.encode())
        listed = api.get(
            "instructions_create", (c_void_p * len(inputs))(*inputs), c_size_t(len(inputs))
        )
        api.get("module_add_instruction", module, op, listed)
        declared[:] = _compiled(api, program)
        return _run(api, program, names, call, arrays)

    for count in [call.count_given()] if call.count_given() else _COUNTS:
        if call.tensors(run, [("", None, None)] * count, declared) or call.has_reported:
            return


def _call_model(api: _Api, path: str, call: Call) -> None:
    def prepared() -> Any:
        options = api.get("onnx_options_create")
        for name, sizes in call.shapes_given().items():  # It fixes every size when it parses.
            lengths = (c_size_t * len(sizes))(*sizes), c_size_t(len(sizes))
            api.do("onnx_options_set_input_parameter_shape", options, os.fsencode(name), *lengths)
        program = api.get("parse_onnx", os.fsencode(path), options)
        return program, _compiled(api, program)

    program, outputs = call.prepare(prepared, must_work=False)
    shapes = api.get("program_get_parameter_shapes", program)
    listed = (c_char_p * api.get("program_parameter_shapes_size", shapes, kind=c_size_t).value)()
    api.do("program_parameter_shapes_names", listed, shapes)
    names = list(listed)
    inputs = [
        api.slot(os.fsdecode(each), api.get("program_parameter_shapes_get", shapes, each))
        for each in names
    ]
    if all(dtype for _, dtype, _ in inputs):
        call.tensors(partial(_run, api, program, names, call), inputs, outputs, is_model=True)
    else:
        call.skip("odd-types")


def calls(probe: Probe) -> Iterator[Any]:
    request = probe.request
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # With more threads it could not fork.
    import_module("numpy")
    api = _Api(request["c_api"])
    for label, path in request["call_models"]:
        yield label, path, partial(_call_model, api, path)
    known = set(probe.result("runtime")["operations"])
    for path in () if request["call_models"] else request["plugins"]:
        added = set(probe.result("register", path)["operations"]) - known
        known |= added
        for name in sorted(added):
            yield name, path, partial(_call_op, api, name)
