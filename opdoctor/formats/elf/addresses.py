"""The function and the source line at an address in an ELF file."""

from __future__ import annotations

import posixpath
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from ..files import c_string, decoded
from .image import ElfImage

_STT_FUNC = 2
_MOST_DEBUG_BYTES = 256 << 20
_MOST_UNINDEXED_BYTES = 4 << 20


class Function(NamedTuple):
    name: bytes
    start: int


class Line(NamedTuple):
    file: str
    number: int
    is_exact: bool = True


def function_at(image: ElfImage, address: int) -> Function | None:
    """Only one that spans it: in a stripped file, the nearest export is some other function."""
    found: list[Function] = []
    for table, strings in ((".symtab", ".strtab"), (".dynsym", ".dynstr")):
        if not found and table in image.sections and strings in image.sections:
            span, names = image.sections[table], image.sections[strings].start
            raw = image.data[span.start : span.stop - len(span) % 24]
            found = [
                Function(c_string(image.data, names + name).partition(b"@")[0], start)
                for name, info, start, size in struct.iter_unpack("<IB3xQQ", raw)
                if start <= address < start + size and info & 15 == _STT_FUNC
            ]
    # Of aliases, `free` rather than `__libc_free` or `cfree`.
    return min(found, key=lambda each: (len(each.name), each.name), default=None)


def line_at(
    image: ElfImage, address: int, start: int, is_header: Callable[[str], bool]
) -> Line | None:
    """Where code was inlined from another's header, the last line before it, from `start` on."""
    debug = (len(span) for name, span in image.sections.items() if name.startswith(".debug"))
    if sum(debug) > _MOST_DEBUG_BYTES:
        return None
    try:
        rows = next(
            rows
            for rows in _sequences(image, address)
            if rows and rows[0][0] <= address < rows[-1][0]
        )
    except Exception:  # noqa: BLE001  also none at all; pyelftools raises anything
        return None
    lines = [line for at, line in rows if at <= address]
    if not (lines[-1].number and lines[-1].file):
        return None
    own = [line for at, line in rows if start <= at <= address and not is_header(line.file)]
    own = [line for line in own if line.number]
    return own[-1]._replace(is_exact=False) if own and is_header(lines[-1].file) else lines[-1]


def _sequences(image: ElfImage, address: int) -> Iterator[list[tuple[int, Line]]]:
    with ELFFile.load_from_path(image.path) as file:
        dwarf: Any = file.get_dwarf_info(relocate_dwarf_sections=False)
        ranges = dwarf.get_aranges()
        if ranges and (offset := ranges.cu_offset_at_addr(address)) is not None:
            units = [dwarf.get_CU_at(offset)]
        else:  # Clang writes no index.
            units = dwarf.iter_CUs() if dwarf.debug_line_sec.size < _MOST_UNINDEXED_BYTES else []
        for program in filter(None, map(dwarf.line_program_for_CU, units)):
            names, rows = _file_names(program.header), []
            for state in filter(None, (entry.state for entry in program.get_entries())):
                rows.append((state.address, Line(names.get(state.file, ""), state.line)))
                if state.end_sequence:
                    if rows[0][0]:  # Else the linker has dropped its code.
                        yield rows
                    rows = []


def _file_names(header: Any) -> dict[int, str]:
    """Relative to the folder of the build, where they lie in it."""
    first = int(header.version < 5)
    folders = [b"", *header.include_directory[1 - first :]]
    return {
        number: decoded(posixpath.join(folders[each.dir_index], each.name))
        for number, each in enumerate(header.file_entry, first)
    }
