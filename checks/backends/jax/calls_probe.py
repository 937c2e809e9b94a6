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
_OUTPUT = r"out(put)?\d*"
_MOST_CORRECTIONS = 6


def _run(name: str, call: Call, results: list[Any], arrays: list[Any]) -> list[Any]:
    jax, numpy = import_module("jax"), import_module("numpy")
    ffi = getattr(jax, "ffi", None) or import_module("jax.extend.ffi")
    extras = {key: each[()] for key, each in call.extras.items()}
    given = [extras.pop(key) for key in sorted(extras) if re.fullmatch(_OUTPUT, key)]
    like = arrays[0] if arrays else numpy.zeros(4, "float32")
    if not given:
        call.doubt_outputs()
    outputs = given or [like.astype(dtype or like.dtype) for dtype in results]
    extras = {key: str(x) if x.dtype.kind == "U" else x for key, x in extras.items()}
    return [numpy.array(each) for each in ffi.ffi_call(name, outputs)(*arrays, **extras)]


def _call_handler(name: str, call: Call) -> None:
    """Nothing lists a handler's operands, but each refusal tells more of them."""
    types: dict[str, list[Any]] = {
        "arguments": [None] * (call.count_given() or 1),
        "results": [None],
    }
    ranks: dict[int, int] = {}
    for left in reversed(range(_MOST_CORRECTIONS)):
        run = partial(_run, name, call, types["results"])
        if call.count_given():
            has_returned = call.tensors(run, [("", None, None)] * call.count_given())
        else:
            wanted = enumerate(types["arguments"])
            arrays = [call.array(x or "float32", [4] * ranks.get(at, 2)) for at, x in wanted]
            has_returned = call.attempt(
                partial(run, arrays), {str(at): x for at, x in enumerate(arrays)}
            )
        before = repr((types, ranks))
        if not has_returned and left:
            _correct(call.refusal, types, ranks, bool(call.count_given()))
        if before == repr((types, ranks)):
            is_shaped = any(re.fullmatch(_OUTPUT, key) for key in call.extras)
            if not (is_shaped or re.search("Wrong (number of a|buffer)", call.refusal)):
                call.doubt_inputs()
            return
        call.withdraw()


def _correct(refusal: str, types: dict[str, list[Any]], ranks: dict[int, int], given: bool) -> None:
    """Where the arguments are `given`, only the results are open."""
    count, bad = re.search(_COUNT, refusal), re.search(r"operands at: ([\d, ]+)", refusal)
    if count and not (given and count[1] == "arguments"):
        types[count[1]] = [None] * int(count[2])
    wanted = re.findall(r"Wrong buffer (dtype|rank): expected ([A-Z]*)(\d*)", refusal)
    operands = [(side, at) for side in types for at in range(len(types[side]))]
    for place, (what, kind, size) in zip(map(int, bad[1].split(",")) if bad else (), wanted):
        side, at = operands[min(place, len(operands) - 1)]
        if given and side == "arguments":
            continue
        if what == "dtype":
            types[side][at] = _KINDS[kind] + size
        elif side == "arguments":
            ranks[at] = int(size)


def _list_devices(client: Any, call: Call) -> None:
    call.attempt(client.local_devices, {}, examine=False)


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
    for path, client in probe.kept.get("clients", {}).items():
        yield "PJRT_Client_Devices", path, partial(_list_devices, client)
