"""With DWARF, the source line that refers to an import."""

from __future__ import annotations

import posixpath
import re
import struct
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ..binary import Import
from ..files import decoded
from .image import ElfImage

# pyelftools decodes about a megabyte a second, and a source line is only a courtesy.
_MOST_CODE_BYTES = 8 << 20
_MOST_LINE_BYTES = 4 << 20
_MOST_INFO_BYTES = 1 << 20
# A call or jump, or an instruction with a RIP-relative operand; each ends in a displacement.
_X86_REFERENCE = re.compile(
    rb"(?s)(?=(?:[\xe8\xe9]|\xff[\x15\x25]|\x8b[\x05\x0d\x15\x1d\x35\x3d])(....))"
)
_X86_STUB_PREFIXES = (2, 3, 6, 7)  # the jump's opcode, after an optional endbr64 and bnd


def referring_line(image: ElfImage, wanted: Import) -> tuple[str, int] | None:
    """The first use of the import, else its declaration."""
    if ".debug_line" not in image.sections:
        return None
    from elftools.elf.elffile import ELFFile

    with open(image.path, "rb") as file:
        try:
            elf = ELFFile(file)
            lines, info = (elf.get_section_by_name(name) for name in (".debug_line", ".debug_info"))
            if lines is None or info is None or lines.data_size > _MOST_LINE_BYTES:
                return None
            dwarf = elf.get_dwarf_info(follow_links=False)
            found = _line_at(dwarf, sorted(_use_sites(image, wanted)))
            if found is None and info.data_size <= _MOST_INFO_BYTES:
                found = _declaration(dwarf, wanted.name)
        except Exception:  # noqa: BLE001  pyelftools raises all sorts on DWARF that it cannot read
            return None
    return found


def _use_sites(image: ElfImage, wanted: Import) -> set[int]:
    slots = set(image.relocations.addresses_for(wanted.slot))
    sites: set[int] = set()
    for segment in image.segments:
        is_code = segment.p_type == "PT_LOAD" and segment.p_flags & 1
        if is_code and segment.p_filesz <= _MOST_CODE_BYTES:
            code = image.data[segment.p_offset : segment.p_offset + segment.p_filesz]
            if image.machine.cpu == "x86_64":
                sites |= _x86_sites(code, segment.p_vaddr, slots)
            elif image.machine.cpu == "aarch64":
                sites |= _aarch64_sites(code, segment.p_vaddr, slots)
    return sites


def _x86_sites(code: bytes, base: int, slots: set[int]) -> set[int]:
    targets = [
        (base + hit.start(1), base + hit.end(1) + int.from_bytes(hit[1], "little", signed=True))
        for hit in _X86_REFERENCE.finditer(code)
    ]
    direct = {site for site, target in targets if target in slots}
    stubs = {site - prefix for site in direct for prefix in _X86_STUB_PREFIXES}
    return direct | {site for site, target in targets if target in stubs}


def _aarch64_sites(code: bytes, base: int, slots: set[int]) -> set[int]:
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    direct: set[int] = set()
    for index, (page, load) in enumerate(pairwise(words)):
        if page & 0x9F000000 == 0x90000000 and load & 0xFFC00000 == 0xF9400000:  # adrp, ldr
            pages = _signed((page >> 3 & 0x1FFFFC) | (page >> 29 & 3), 21)
            here = base + 4 * index
            if (here & ~0xFFF) + (pages << 12) + 8 * (load >> 10 & 0xFFF) in slots:
                direct.update((here, here + 4))
    return direct | {
        base + 4 * index
        for index, word in enumerate(words)
        if word & 0x7C000000 == 0x14000000  # b, bl
        and base + 4 * (index + _signed(word & 0x3FFFFFF, 26)) in direct
    }


def _signed(value: int, bits: int) -> int:
    return value - (1 << bits) if value >> (bits - 1) else value


def _line_at(dwarf: Any, sites: list[int]) -> tuple[str, int] | None:
    for _, program in _line_programs(dwarf) if sites else ():
        states = [entry.state for entry in program.get_entries() if entry.state]
        for index, (state, following) in enumerate(pairwise(states)):
            if not state.end_sequence and any(
                state.address <= at < following.address for at in sites
            ):
                # Line 0 marks code that only prepares for the next line.
                row = next((each for each in states[index:] if each.line), state)
                return _file_name(program, row.file), row.line
    return None


def _declaration(dwarf: Any, name: bytes) -> tuple[str, int] | None:
    for unit, program in _line_programs(dwarf):
        for entry in unit.iter_DIEs():
            facts = entry.attributes
            label = facts.get("DW_AT_linkage_name") or facts.get("DW_AT_name")
            if label and label.value == name and "DW_AT_decl_file" in facts:
                file = _file_name(program, facts["DW_AT_decl_file"].value)
                return file, facts["DW_AT_decl_line"].value
    return None


def _line_programs(dwarf: Any) -> Iterator[tuple[Any, Any]]:
    for unit in dwarf.iter_CUs():
        if (program := dwarf.line_program_for_CU(unit)) is not None:
            yield unit, program


def _file_name(program: Any, number: int) -> str:
    first = 0 if program["version"] >= 5 else 1
    return posixpath.basename(decoded(program["file_entry"][number - first].name))
