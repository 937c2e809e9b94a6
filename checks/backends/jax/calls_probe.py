"""Probe: call each CPU handler through `ffi_call`, and start each PJRT plugin."""

from __future__ import annotations

import os
import re
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call
    from opdoctor.probe.child.harness import Probe

_COUNT = r"Wrong number of (arguments|results): expected (?:at least )?(\d+)"
_KINDS = {"F": "float", "S": "int", "U": "uint", "C": "complex", "BF": "bfloat", "PRED": "bool"}
_MOST_CORRECTIONS = 6


def _run(name: str, call: Call, results: list[Any], arrays: list[Any]) -> list[Any]:
    jax, numpy = import_module("jax"), import_module("numpy")
    ffi = getattr(jax, "ffi", None) or import_module("jax.extend.ffi")
    extras = {key: each[()] for key, each in call.extras.items()}
    given = [extras.pop(key) for key in sorted(extras) if re.fullmatch(r"out(put)?\d*", key)]
    like = arrays[0] if arrays else numpy.zeros(4, "float32")
    outputs = given or [like.astype(dtype or like.dtype) for dtype in results]
    if not given:
        call.doubt_inputs()
    extras = {key: str(x) if x.dtype.kind == "U" else x for key, x in extras.items()}
    return [numpy.array(each) for each in ffi.ffi_call(name, outputs)(*arrays, **extras)]


def _call_handler(name: str, call: Call) -> None:
    """Nothing lists a handler's operands, but each refusal tells more of them."""
    types: dict[str, list[Any]] = {
        "arguments": [None] * (call.count_given() or 1),
        "results": [None],
    }
    shapes: dict[int, list[int]] = {}
    for _ in range(_MOST_CORRECTIONS):
        inputs = types["arguments"]
        slots = [("", x or "float32", shapes.get(at, [4, 4])) for at, x in enumerate(inputs)]
        slots = [("", None, None)] * len(inputs) if call.count_given() else slots
        if call.tensors(partial(_run, name, call, types["results"]), slots) or call.has_real_inputs:
            return
        count, bad = (
            re.search(_COUNT, call.refusal),
            re.search(r"operands at: ([\d, ]+)", call.refusal),
        )
        wanted = re.findall(r"Wrong buffer (dtype|rank): expected ([A-Z]*)(\d*)", call.refusal)
        if count:
            types[count[1]] = [None] * int(count[2])
        elif not (bad and wanted):
            return
        for at, (what, kind, size) in zip(map(int, bad[1].split(",")) if bad else (), wanted):
            if what == "rank":
                shapes[at] = [4] * int(size)
            elif at < len(inputs) + len(types["results"]):
                side = inputs if at < len(inputs) else types["results"]
                side[at % len(inputs) if side is inputs else at - len(inputs)] = _KINDS[kind] + size


def _start_plugin(path: str, call: Call) -> None:
    client = import_module("jaxlib.xla_client")

    def start() -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        client.load_pjrt_plugin_dynamically(path, path)
        client.initialize_pjrt_plugin(path)
        client.make_c_api_client(path)

    if not call.attempt(start, {}) and "later version than the framework" in call.refusal:
        call.report("plugin-api-too-new", "pjrt-refuses", "fix-pjrt-newer", severity="error")


def calls(probe: Probe) -> Iterator[Any]:
    import_module("jax").config.update("jax_enable_x64", True)
    paths = {os.path.realpath(path): path for path in probe.request["plugins"]}
    for target in probe.kept["registry"].targets:
        name, path = target["name"], paths.get(target["file"])
        if path and "refusal" not in target:
            if (
                target["is_typed"]
                and target["platform"] in ("Host", "")
                and not target.get("is_gpu")
            ):
                yield name, path, partial(_call_handler, target["known_as"])
            else:
                yield name, path, lambda call: call.skip("not-callable")
    for path in probe.request["pjrt"]:
        yield "PJRT_Client_Create", path, partial(_start_plugin, path)
