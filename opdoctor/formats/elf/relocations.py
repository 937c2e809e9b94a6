"""Which symbols the dynamic relocations really use."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ..files import MalformedError

if TYPE_CHECKING:
    from .image import ElfImage

_DT_RELA = 7
_INITIAL_EXEC_TYPES = {
    "x86_64": {18}, "i386": {14, 37}, "aarch64": {1030}, "arm": {19}, "riscv": {10, 11},
    "loongarch": {10, 11}, "ppc64": {73},
}  # fmt: skip


class _Table(NamedTuple):
    start: int
    end: int
    layout: struct.Struct


class Relocations:
    def __init__(self, image: ElfImage) -> None:
        self._image = image
        self._shift = 32 if image.bits == 64 else 8
        plt_has_addends = image.dynamic.get("DT_PLTREL") == _DT_RELA
        self._plt = self._locate("DT_JMPREL", "DT_PLTRELSZ", plt_has_addends)
        self._data = self._locate("DT_RELA", "DT_RELASZ", True, "DT_RELACOUNT")
        self._data += self._locate("DT_REL", "DT_RELSZ", False, "DT_RELCOUNT")

    @cached_property
    def readable(self) -> bool:
        """False where references are recorded some other way: Android's packing, MIPS's GOT."""
        packed = any(str(tag).startswith("DT_ANDROID_REL") for tag in self._image.dynamic)
        return not packed and self._image.machine.cpu != "mips"

    @cached_property
    def eager(self) -> frozenset[int]:
        """Slots of the symbols that bind at load even under RTLD_LAZY."""
        return frozenset(info >> self._shift for _, info in self._entries(self._data))

    @cached_property
    def used(self) -> frozenset[int]:
        return self.eager | {info >> self._shift for _, info in self._entries(self._plt)}

    def addresses_for(self, slot: int) -> list[int]:
        entries = self._entries(self._data + self._plt)
        return [address for address, info in entries if info >> self._shift == slot]

    def initial_exec_slots(self) -> set[int]:
        """Thread-local variables reached through static TLS; 0 stands for the file's own."""
        types, mask = _INITIAL_EXEC_TYPES.get(self._image.machine.cpu, ()), (1 << self._shift) - 1
        infos = (info for _, info in self._entries(self._data))
        return {info >> self._shift for info in infos if info & mask in types}

    def _entries(self, tables: list[_Table]) -> Iterator[tuple[int, int]]:
        for start, end, layout in tables:
            yield from layout.iter_unpack(self._image.data[start:end])

    def _locate(self, tag: str, size_tag: str, addends: bool, relative: str = "") -> list[_Table]:
        image = self._image
        size = image.dynamic.get(size_tag, 0)
        if not size or (start := image.table(tag)) is None:
            return []
        word = "Q" if image.bits == 64 else "I"
        layout = struct.Struct(image.order + word * 2 + (f"{image.bits // 8}x" if addends else ""))
        end = start + size - size % layout.size
        if end > len(image.data):
            raise MalformedError("the relocations run past the end")
        # Relative relocations come first, name no symbol and are most of the table.
        return [_Table(start + image.dynamic.get(relative, 0) * layout.size, end, layout)]
