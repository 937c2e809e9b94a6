"""Read the ops of a saved program, in either format, and see that its weights are whole."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from opdoctor.formats.files import MalformedError, TruncatedError
from opdoctor.formats.identify import identify
from opdoctor.formats.limits import listed, refuse_if_larger
from opdoctor.formats.protobuf import Field, WireFile

_LARGEST_JSON = 128 << 20
# PIR writes these dialects as numbers. The others hold its structure, and no op to register.
_DIALECTS = {"1": "pd_op", "3": "custom_op"}
# By the numbers of VarType in Paddle's framework.proto.
_ELEMENT_BYTES = {0: 1, 1: 2, 2: 4, 3: 8, 4: 2, 5: 4, 6: 8, 20: 1, 21: 1, 22: 2, 23: 8, 24: 16}
_PLAIN_TENSOR = bytes(16)
"""Two versions of 0, and no level of detail."""


class Op(NamedTuple):
    dialect: str
    """Empty in a .pdmodel, where a custom op looks like any other."""
    type: str


class Program(NamedTuple):
    ops: list[Op]
    pir_version: int | None = None
    saved_by: str = ""
    """The release, which only a .pdmodel names."""


def read_program(path: str) -> Program:
    program = _read_json(path) if path.endswith(".json") else _read_protobuf(path)
    if not program.ops and program.pir_version is None:
        raise MalformedError("no operator in it")
    return program


def check_weights(path: str) -> None:
    """Tensors follow one another, each with its size. What is laid out otherwise passes."""
    if (identity := identify(path)).is_placeholder and identity.size:
        raise MalformedError("no tensor in it")
    with open(path, "rb") as file:
        wire, at = WireFile(file), 0
        while at < wire.size and _PLAIN_TENSOR.startswith((head := wire.read(at, 20))[:16]):
            if len(head) < 20:
                raise TruncatedError(at + 20)
            start = at + 20
            if (at := start + struct.unpack("<I", head[16:])[0]) > wire.size:
                raise TruncatedError(at)
            fields = wire.listed(Field(0, 0, start, start, at)) if at - start < 1024 else []
            if not fields or fields[0].number != 1 or fields[0].value not in _ELEMENT_BYTES:
                return
            sides = (side for each in fields if each.number == 2 for side in wire.integers(each))
            at += math.prod(sides) * _ELEMENT_BYTES[fields[0].value]
        if at > wire.size:
            raise TruncatedError(at)


def _read_protobuf(path: str) -> Program:
    with open(path, "rb") as file:
        wire = WireFile(file)
        blocks = (each for each in wire.listed(wire.root) if each.number == 1)
        nodes = listed((x for block in blocks for x in wire.fields(block) if x.number == 4), path)
        ops = [Op("", wire.text(wire.find(each, 3))) for each in nodes]
        version = wire.find(wire.find(wire.root, 4), 1)
    if not all(op.type for op in ops):
        raise MalformedError("an operator without a type")
    number = version.value if version else 0
    return Program(ops, saved_by=f"{number // 10**6}.{number // 1000 % 1000}.{number % 1000}")


def _read_json(path: str) -> Program:
    refuse_if_larger(path, _LARGEST_JSON)
    try:
        with open(path, "rb") as file:
            whole = json.loads(file.read().decode(errors="replace"))
        return Program(listed(_ops_in(whole["program"]), path), int(whole["base_code"]["version"]))
    except (ValueError, OverflowError, RecursionError) as error:
        raise MalformedError(str(error)) from None
    except (KeyError, TypeError, AttributeError):
        raise MalformedError("not laid out as a PIR program") from None


def _ops_in(holder: Any) -> Iterator[Op]:
    for block in (each for region in holder.get("regions", ()) for each in region["blocks"]):
        for op in block["ops"]:
            number, _, name = op["#"].partition(".")
            if (dialect := _DIALECTS.get(number, number)) in _DIALECTS.values():
                yield Op(dialect, name)
            yield from _ops_in(op)
