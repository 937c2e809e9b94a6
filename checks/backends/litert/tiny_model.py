"""Write a .tflite model of one node, with which to ask an interpreter about one op."""

from __future__ import annotations

import struct
from collections.abc import Sequence

CUSTOM = 32
"""The built-in code of every custom op."""
_TYPES = "float32 float16 int32 uint8 int64 object bool int16 complex64 int8 float64"
_NO_OPTIONS = "\0\0\1\0\0$\1"  # An empty FlexBuffers map.


def one_node_model(op: int | str, version: int = 1, inputs: Sequence[str] = ("float32",)) -> bytes:
    """`op` is a built-in code or a custom op's name. The output is like the first input."""
    number = CUSTOM if isinstance(op, str) else op
    code = {0: min(number, 127), 2: version, 3: number, **({1: op} if op != number else {})}
    types = [_TYPES.split().index(each) for each in (*inputs, inputs[0])]
    tensors = [{0: [4], 1: kind, 3: f"t{at}"} for at, kind in enumerate(types)]
    ends = {1: list(range(len(inputs))), 2: [len(inputs)]}
    node = {**ends, 5: _NO_OPTIONS}
    data = bytearray(b"\0\0\0\0TFL3")
    _append(data, 0, {0: 3, 1: [code], 2: [{0: tensors, **ends, 3: [node]}], 4: [{}]})
    return bytes(data)


def standard_model() -> bytes:
    """An ADD, which every interpreter opens."""
    return one_node_model(0, 1, ["float32"] * 2)


def _append(data: bytearray, slot: int, value: object) -> None:
    """Fill a slot of four bytes. A table is a dictionary by field number."""
    if isinstance(value, int):
        struct.pack_into("<i", data, slot, value)
        return
    children: list[object] = []
    if isinstance(value, dict):
        count = (max(value, default=0) + 2) // 2 * 2  # An even number keeps the table aligned.
        places = [4 + 4 * list(value).index(at) if at in value else 0 for at in range(count)]
        data += struct.pack(f"<{count + 2}H", 4 + 2 * count, 4 + 4 * len(value), *places)
        head, children = struct.pack("<i", 4 + 2 * count), list(value.values())
    elif isinstance(value, list):
        head, children = struct.pack("<I", len(value)), value
    else:
        raw = str(value).encode(errors="surrogateescape")
        head = struct.pack("<I", len(raw)) + raw + bytes(4 - len(raw) % 4)
    start = len(data)
    struct.pack_into("<I", data, slot, start - slot)
    data += head + bytes(4 * len(children))
    for at, child in enumerate(children, 1):
        _append(data, start + 4 * at, child)
