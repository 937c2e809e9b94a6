"""ELF's fixed-size records, parsed by pyelftools within the file's bounds."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.structs import ELFStructs

from ..files import MalformedError, TruncatedError

_MOST_DYNAMIC_ENTRIES = 20_000
_CPU_NAMES = {"EM_386": "i386"}

Segment = Any
Section = Any


class Records:
    def __init__(self, data: mmap.mmap | bytes, order: str, bits: int) -> None:
        self._data, self._structs = data, _structs(order == "<", bits)
        self._dynamic_entry = struct.Struct(order + ("qQ" if bits == 64 else "iI"))
        self.header = self._parse(self._structs.Elf_Ehdr, 0)
        machine = str(self.header.e_machine)
        self.header.cpu = _CPU_NAMES.get(machine, machine.removeprefix("EM_").lower())

    def segments(self) -> list[Segment]:
        header, layout = self.header, self._structs.Elf_Phdr
        if header.e_phnum and header.e_phentsize != layout.sizeof():
            raise MalformedError("program headers of an unknown size")
        return self._table(layout, header.e_phoff, header.e_phentsize, header.e_phnum)

    def sections(self) -> list[Section]:
        header, layout = self.header, self._structs.Elf_Shdr
        return self._table(layout, header.e_shoff, header.e_shentsize, header.e_shnum)

    def dynamic_entries(self, start: int) -> Iterator[tuple[str, int]]:
        """An environment has thousands, so pyelftools only names each tag once."""
        layout = self._dynamic_entry
        for offset in range(start, start + _MOST_DYNAMIC_ENTRIES * layout.size, layout.size):
            if offset + layout.size > len(self._data):
                raise TruncatedError(offset + layout.size)
            tag, value = layout.unpack_from(self._data, offset)
            if not tag:
                return
            yield _tag_name(tag), value
        raise MalformedError("the dynamic section has no end")

    def _table(self, layout: Any, start: int, step: int, count: int) -> list[Any]:
        return [self._parse(layout, start + index * step) for index in range(count)]

    def _parse(self, layout: Any, offset: int) -> Any:
        if (end := offset + _size_of(layout)) > len(self._data):
            raise TruncatedError(end)
        try:
            return layout.parse(self._data[offset:end])
        except (ELFError, ConstructError) as error:
            raise MalformedError(str(error)) from error


@lru_cache(maxsize=256)
def _tag_name(tag: int) -> str:
    return str(_structs(True, 64).Elf_Dyn.parse(struct.pack("<qQ", tag, 0)).d_tag)


@cache
def _size_of(layout: Any) -> int:
    return int(layout.sizeof())


@cache
def _structs(little_endian: bool, bits: int) -> Any:
    structs = ELFStructs(little_endian, bits)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    return structs
