"""Read the ops of a .tflite model from its FlatBuffer. The weights are never touched."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Finding
from opdoctor.diagnosis.inputs import Artifact
from opdoctor.formats.files import MalformedError, TruncatedError, decoded, map_file
from opdoctor.formats.limits import LimitError, refuse_if_too_many
from opdoctor.formats.loadable import Defect, damage

from ...stages.file.defects import describe
from . import say
from .backend import BACKEND, IDENTIFIER
from .tiny_model import CUSTOM

_LONGEST_NAME, _MOST_OP_CODES = 1024, 2000


class Op(NamedTuple):
    code: int
    name: str
    version: int

    @property
    def is_custom(self) -> bool:
        return self.code == CUSTOM

    def highest_in(self, versions: Sequence[int]) -> int:
        """Of a table by built-in code; 0 if that lacks it."""
        return versions[self.code] if 0 <= self.code < len(versions) else 0


Uses = dict[Op, list[tuple[int, int]]]
"""Each op code with its nodes, as the numbers of their subgraphs and their own."""


class _Buffer:
    """A table is its position, and a field is its number in the schema."""

    def __init__(self, path: str) -> None:
        self.path, self.data, self._entries = path, map_file(path), 0

    def need(self, end: int) -> None:
        if end > len(self.data):
            raise TruncatedError(end)

    def at(self, position: int, form: str = "<I") -> Any:
        if position < 0:
            raise MalformedError("an offset leads out of the file")
        self.need(position + struct.calcsize(form))
        return struct.unpack_from(form, self.data, position)[0]

    def field(self, table: int, field: int) -> int | None:
        fields, slot = table - self.at(table, "<i"), 4 + 2 * field
        offset = self.at(fields + slot, "<H") if slot < self.at(fields, "<H") else 0
        return table + offset if offset else None

    def number(self, table: int, field: int, form: str, default: int = 0) -> int:
        return int(self.at(found, form)) if (found := self.field(table, field)) else default

    def vector(self, table: int, field: int, width: int = 1) -> range:
        if (found := self.field(table, field)) is None:
            return range(0)
        start = found + self.at(found) + 4
        self.need(end := start + width * self.at(start - 4))
        return range(start, end, width)

    def tables(self, table: int, field: int) -> Iterator[int]:
        slots = self.vector(table, field, 4)
        self._entries += len(slots)
        if self._entries > len(self.data) // 4:
            raise MalformedError("its lists overlap")
        refuse_if_too_many(self._entries, self.path)
        return (slot + self.at(slot) for slot in slots)


def read_ops(path: str) -> Uses:
    file = _Buffer(path)
    if file.data[4:8] != IDENTIFIER:
        raise MalformedError("it lacks the identifier")
    model = file.at(0)
    if len(file.vector(model, 1, 4)) > _MOST_OP_CODES:
        raise LimitError(say("too-many-ops", path=path, most=_MOST_OP_CODES))
    codes = [_op(file, each) for each in file.tables(model, 1)]
    uses: Uses = {op: [] for op in codes}
    graphs = list(file.tables(model, 2))
    for graph, table in enumerate(graphs):
        for node, each in enumerate(file.tables(table, 3)):
            if (index := file.number(each, 0, "<I")) >= len(codes):
                raise MalformedError("a node has no op")
            uses[codes[index]].append((graph, node))
    for weights in file.tables(model, 4):
        file.vector(weights, 0)
        # Past 2 GiB the weights follow the FlatBuffer, and are given by offset and size.
        if (offset := file.number(weights, 1, "<Q")) > 1:
            file.need(offset + file.number(weights, 2, "<Q"))
    if not graphs:
        raise MalformedError("it has no graph")
    return uses


@cache
def built_in_names() -> list[str]:
    return str(say.tables["built_in_ops"]).split()


def _op(file: _Buffer, table: int) -> Op:
    # The field of one byte ran out at 127, and old files have only that.
    code = max(file.number(table, 0, "<b"), file.number(table, 3, "<i"))
    text, names = file.vector(table, 1)[:_LONGEST_NAME], built_in_names()
    name = names[code] if 0 <= code < len(names) else f"#{code}"
    custom = decoded(file.data[text.start : text.stop])
    return Op(code, custom if code == CUSTOM else name, file.number(table, 2, "<i", 1))


@fact
def _read(case: Case, model: Artifact) -> Uses | Defect:
    if model.identity.kind not in ("unknown", "onnx"):
        return Defect("not-elf", model.path, model.identity)
    try:
        return read_ops(model.location)
    except MalformedError as error:
        return damage(model.path, model.identity, error)


def models(case: Case) -> dict[Artifact, Uses]:
    read = ((model, _read(case, model)) for model in case.artifacts_of(BACKEND))
    return {model: ops for model, ops in read if not isinstance(ops, Defect)}


def check_files(case: Case) -> Iterator[Finding]:
    for model in case.artifacts_of(BACKEND):
        if isinstance(defect := _read(case, model), Defect):
            yield not_a_model(model, defect)


def not_a_model(model: Artifact, defect: Defect) -> Finding:
    _, what, fix = describe(defect)
    message = say("not-a-model", name=model.name, what=what)
    return Finding("corrupt-or-placeholder-file", "file", message, fix, model.name, model.path)
