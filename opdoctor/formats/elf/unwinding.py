"""Walk a thread's stack by the tables in .eh_frame, which `strip` leaves in place."""

from __future__ import annotations

import base64
import struct
from bisect import bisect_right
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from elftools.dwarf.callframe import CallFrameInfo
from elftools.dwarf.structs import DWARFStructs

from .image import ElfImage

_MOST_FRAMES = 128
_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # The version and the encodings that every linker writes.
_NEAR_NULL = 1 << 16
_ADDRESS_BITS = (1 << 48) - 1  # AArch64 may sign a return address above these.


class _Cpu(NamedTuple):
    order: tuple[int, ...]
    """For each of DWARF's register numbers, its place in the kernel's set."""
    pc: int
    """Its place there."""
    sp: int
    link: int
    """DWARF's numbers."""


# By the number of words in the kernel's set: x86-64 and AArch64.
_CPUS = {
    27: _Cpu((10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0), 16, 7, 16),
    34: _Cpu(tuple(range(32)), 32, 31, 30),
}


class Frame(NamedTuple):
    path: str
    """Empty for code that is in no file."""
    address: int | None
    """Of the instruction, as the file counts; None if the file cannot be read."""


class Stack(NamedTuple):
    frames: list[Frame]
    """The innermost first."""
    is_whole: bool
    called_null: bool


def unwind(dump: Mapping[str, Any], image_of: Callable[[str], ElfImage | None]) -> Stack:
    """It stops where the tables do: a guess could name a function that had long returned."""
    cpu, memory = _CPUS[len(dump["registers"])], base64.b64decode(dump["stack"])
    registers = {number: dump["registers"][at] for number, at in enumerate(cpu.order)}

    def word(address: int) -> int:
        if not 0 <= (at := address - dump["start"]) <= len(memory) - 8:
            raise LookupError
        return int.from_bytes(memory[at : at + 8], "little")

    pc, frames = dump["registers"][cpu.pc], list[Frame]()
    called_null = pc < _NEAR_NULL
    try:
        if called_null:
            if cpu.link not in registers:
                registers[cpu.link] = word(registers[cpu.sp])
                registers[cpu.sp] += 8
            pc = registers[cpu.link] - 1
        while len(frames) < _MOST_FRAMES:
            start, _, offset, path = next(row for row in dump["maps"] if row[0] <= pc < row[1])
            image = image_of(path)
            address = _address_of(image, pc - start + offset) if image else None
            frames.append(Frame(path, address))
            if image is None or address is None:
                break
            rules = _rules_at(image, address)
            if cpu.link in rules and rules[cpu.link].type == "UNDEFINED":
                return Stack(frames, True, called_null)
            top = registers[rules["cfa"].reg] + rules["cfa"].offset
            for number, rule in rules.items():
                if isinstance(number, int) and rule.type == "OFFSET":
                    registers[number] = word(top + rule.arg)
                elif isinstance(number, int) and rule.type != "SAME_VALUE":
                    registers.pop(number, None)
            registers[cpu.sp] = top
            pc = (registers.pop(cpu.link) & _ADDRESS_BITS) - 1  # Back into the call.
    except Exception:  # noqa: BLE001  the stack may be rubbish, and pyelftools raises anything
        pass
    return Stack(frames, False, called_null and bool(frames))


def _address_of(image: ElfImage, offset: int) -> int | None:
    for each in image.segments:
        if each.p_type == "PT_LOAD" and 0 <= offset - each.p_offset < each.p_filesz:
            return int(each.p_vaddr + offset - each.p_offset)
    return None


def _rules_at(image: ElfImage, address: int) -> dict[Any, Any]:
    """Only the one entry is parsed, since a framework has hundreds of thousands."""
    index, data = image.segment("PT_GNU_EH_FRAME"), image.data
    if data[index.p_offset : index.p_offset + 4] != _SORTED_TABLE:
        raise LookupError

    def pair(at: int) -> tuple[int, ...]:
        return struct.unpack_from("<ii", data, index.p_offset + 12 + 8 * at)

    count = pair(-1)[1]
    at = bisect_right(range(count), address - index.p_vaddr, key=lambda each: pair(each)[0])
    entry_address = index.p_vaddr + pair(at - 1)[1]
    offset = image.offset_of(entry_address)
    with open(image.path, "rb") as stream:
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        info = CallFrameInfo(stream, len(data), entry_address - offset, structs, for_eh_frame=True)
        entry: Any = info._parse_entry_at(offset)
    if not 0 <= address - entry["initial_location"] < entry["address_range"]:
        raise LookupError
    return dict([row for row in entry.get_decoded().table if row["pc"] <= address][-1])
