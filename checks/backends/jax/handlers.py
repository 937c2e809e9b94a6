"""What a library's bytes tell of its FFI handlers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import MalformedError, decoded

from .backend import FFI_MARK, holds

# XLA_FFI_DEFINE_HANDLER_SYMBOL leaves a static named `handler` in a lambda of its function.
_STATIC = re.compile(rb"_ZZZ\d+(\w+?)ENK.*P17XLA_FFI_CallFrame.*E7handler")
# A handler's answer to jaxlib starts with `movq $24, 8(%reg)`: the size of XLA_FFI_Api_Version.
_SIZE_STORE = re.compile(rb"\xc7[\x40-\x47]\x24?\x08\x18\0\0\0")
_VERSION_STORE = re.compile(rb"\x89[\x40-\x7f]\x24?\x18|\xc7[\x40-\x47]\x24?\x1c")
# The minor version beside a major of 0: stored alone, as one constant, or shifted into place.
_IMMEDIATE = re.compile(
    rb"(?s)\xc7[\x40-\x47]\x24?\x1c(.)\0\0\0|[\x48\x49][\xb8-\xbf]\0\0\0\0(.)\0\0\0"
    rb"|[\xb8-\xbf](.)\0\0\0.{0,24}?[\x48\x49]\xc1[\xe0-\xe7]\x20"
)
_CONSTANT_LOAD = re.compile(rb"(?s)(?=[\x48\x4c]\x8b[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](....))")
_NEAR, _MOST_STORES = 40, 2000


@fact
def defined_handlers(case: Case, library: Library) -> list[str]:
    """Exported or not. A stripped file no longer tells which of its functions they are."""
    statics = library.elf.definitions_containing(b"E7handler") if library.elf else ()
    found = filter(None, (_STATIC.fullmatch(each.name) for each in statics))
    return sorted({decoded(each[1]) for each in found}) if holds(library, FFI_MARK) else []


@fact
def compiled_api(case: Case, library: Library) -> int | None:
    """The minor version of the FFI headers. None unless all its handlers show the same."""
    if not holds(library, FFI_MARK):
        return None
    if not holds(library, b"XLA_FFI_Metadata"):
        return 0
    is_x86 = library.elf and library.elf.machine.cpu == "x86_64"
    minors = set(_stored_minors(library.elf)) if library.elf and is_x86 else set()
    return minors.pop() if len(minors) == 1 else None


def _stored_minors(image: ElfImage) -> Iterator[int]:
    for segment in (each for each in image.segments if each.p_type == "PT_LOAD"):
        end = segment.p_offset + segment.p_filesz * (segment.p_flags & 1)
        stores = _SIZE_STORE.finditer(image.data, segment.p_offset, end)
        for _, store in zip(range(_MOST_STORES), stores, strict=False):
            start = max(store.start() - _NEAR, 0)
            code = image.data[start : store.end() + _NEAR]
            if _VERSION_STORE.search(code):
                address = segment.p_vaddr + start - segment.p_offset
                yield from filter(range(1, 64).__contains__, _constants(image, code, address))


def _constants(image: ElfImage, code: bytes, address: int) -> Iterator[int]:
    yield from (b"".join(groups)[0] for groups in _IMMEDIATE.findall(code))
    for load in _CONSTANT_LOAD.finditer(code):
        source = address + load.end(1) + int.from_bytes(load[1], "little", signed=True)
        with suppress(MalformedError):
            value = image.data[(at := image.offset_of(source)) : at + 8]
            yield 0 if any(value[:4]) else int.from_bytes(value[4:], "little")
