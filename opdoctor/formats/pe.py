"""Windows' DLLs and programs (PE), readable on any system.

pefile and LIEF list every export first, which takes seconds on torch_cpu.dll. Here a name is found
as Windows finds it, by a binary search.
"""

from __future__ import annotations

import mmap
import re
import struct
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from .binary import Definition, ImageKind, Import, Machine
from .files import (
    MalformedError,
    Strings,
    TruncatedError,
    bounds_checked,
    c_string,
    decoded,
    map_file,
    strings_containing,
)

_MACHINES = {
    0x14C: Machine("i386", 32),
    0x1C4: Machine("arm", 32),
    0x8664: Machine("x86_64"),
    0xAA64: Machine("aarch64"),
}
_PE32, _PE32_PLUS, _IS_DLL = 0x10B, 0x20B, 0x2000
_EXPORTS, _IMPORTS, _RESOURCES, _DELAYED_IMPORTS, _CLR = 0, 1, 2, 13, 14
_RT_VERSION, _SUBDIRECTORY = 16, 1 << 31
_FIXED_FILE_INFO = b"\xbd\x04\xef\xfe"
_BY_ORDINAL = re.compile(rb"#(\d{1,5})")
_MOST_LIBRARIES, _MOST_IMPORTS, _MOST_EXPORTS = 4096, 1 << 19, 1 << 20


class _Section(NamedTuple):
    address: int
    offset: int
    size: int
    """In the file. The rest of it in memory is zeros."""
    name: str
    used: int


class _ExportTable(NamedTuple):
    base: int = 0
    size: int = 0
    functions: int = 0
    ordinals: int = 0
    names: tuple[int, ...] = ()
    """Where each lies in the file, in the order of the names."""


class Export(NamedTuple):
    name: bytes
    library: str | None = None
    """For a forwarder, the DLL that really has it, and then `name` is its name there."""


class PeImage:
    """An import or export that goes by its ordinal is called `#12`."""

    platform, pins_imports = "Windows", True
    soname: str | None = None

    def __init__(self, path: str) -> None:
        self.path = path
        self.data: mmap.mmap | bytes = map_file(path)
        with bounds_checked():
            (start,) = self._unpack("<I", 0x3C)
            signature, cpu, count, header_size, flags = self._unpack("<IHH12xHH", start)
            if signature != 0x4550:
                raise MalformedError("no PE signature")
            magic, major, minor = self._unpack("<HBB", start + 24)
            if magic not in (_PE32, _PE32_PLUS):
                raise MalformedError("an unknown optional header")
            self._wide = magic == _PE32_PLUS
            self.machine = _MACHINES.get(cpu, Machine(hex(cpu), 64 if self._wide else 32))
            self.kind: ImageKind = "library" if flags & _IS_DLL else "executable"
            self.toolset = major, minor
            """The linker's version: (14, 40) from Visual Studio 17.10, (2, N) from MinGW."""
            (self._base,) = self._unpack("<24xQ" if self._wide else "<28xI", start + 24)
            at = start + 24 + (108 if self._wide else 92)
            listed = range(min(self._unpack("<I", at)[0], 16))
            self._directories = {n: self._unpack("<II", at + 4 + 8 * n) for n in listed}
            self._sections = sorted(self._read_sections(start + 24 + header_size, count))
            self._addresses = [section.address for section in self._sections]
            self._thunks = list(self._descriptors(_IMPORTS))
        self.needed = list(dict.fromkeys(name for name, _ in self._thunks))

    @cached_property
    def imports(self) -> list[Import]:
        return self._imported(self._thunks)

    @cached_property
    def delayed_imports(self) -> list[Import]:
        """Bound at their first call, by code in the file itself. Loading does not read them."""
        try:
            with bounds_checked():
                return self._imported(list(self._descriptors(_DELAYED_IMPORTS)))
        except MalformedError:
            return []

    @cached_property
    def delayed(self) -> list[str]:
        return list(dict.fromkeys(each.library for each in self.delayed_imports if each.library))

    @property
    def is_managed(self) -> bool:
        """A .NET assembly, whose header says i386 where it runs on any CPU."""
        return bool(self._directory(_CLR))

    @property
    def is_wines(self) -> bool:
        return self.data[64:80] == b"Wine builtin DLL"

    @cached_property
    def sections(self) -> dict[str, range]:
        """Where each lies in the file. A name is cut to eight characters."""
        return {
            each.name: range(each.offset, each.offset + min(each.size, each.used or each.size))
            for each in self._sections
        }

    @cached_property
    def file_version(self) -> tuple[int, ...] | None:
        try:
            with bounds_checked():
                return self._read_version()
        except MalformedError:
            return None

    @property
    def export_count(self) -> int:
        return self._exports.size

    def offset_of(self, pointer: int) -> int:
        """For a pointer in its data, which counts from the address that it prefers."""
        return self._offset(pointer - self._base)

    def exports(self, name: bytes) -> bool:
        return bool(self._address_of(name))

    def look_up(self, name: bytes) -> Export | None:
        if not (address := self._address_of(name)):
            return None
        start, size = self._directories[_EXPORTS]
        if not start <= address < start + size:
            return Export(name)
        try:
            library, _, target = c_string(self.data, self._offset(address)).rpartition(b".")
        except MalformedError:
            return None
        return Export(target, decoded(library if b"." in library else library + b".dll"))

    def exported_names(self, *, only_strong: bool = False) -> Iterator[bytes]:
        strings = Strings(self.data)
        try:
            yield from (strings[offset] for offset in self._exports.names)
        except MalformedError:
            return

    def exports_containing(self, fragment: bytes) -> Iterable[bytes]:
        if not (names := self._exports.names):
            return ()
        end = self.data.find(b"\0", max(names)) + 1
        return (name for _, name in strings_containing(self.data, min(names), end, fragment))

    def definitions_containing(self, fragment: bytes) -> Iterable[Definition]:
        """What a DLL does not export leaves no name in it."""
        names = filter(self.exports, self.exports_containing(fragment))
        return (Definition(name, exported=True, strong=True) for name in names)

    def source_files(self) -> frozenset[str]:
        return frozenset()

    def _require(self, size: int) -> None:
        if size > len(self.data):
            raise TruncatedError(size)

    def _unpack(self, layout: str, at: int) -> tuple[int, ...]:
        self._require(at + struct.calcsize(layout))
        return struct.unpack_from(layout, self.data, at)

    def _directory(self, number: int) -> int:
        return self._directories.get(number, (0, 0))[0]

    def _read_sections(self, start: int, count: int) -> list[_Section]:
        found = []
        for at in range(start, start + 40 * count, 40):
            used, address, size, offset = self._unpack("<8xIIII16x", at)
            name = decoded(self.data[at : at + 8].rstrip(b"\0"))
            found.append(_Section(address, offset, size if offset else 0, name, used))
        self._require(max((each.offset + each.size for each in found if each.size), default=0))
        return found

    def _section(self, address: int) -> _Section:
        if at := bisect_right(self._addresses, address):
            section = self._sections[at - 1]
            if address < section.address + section.size:
                return section
        raise MalformedError("an address outside its sections")

    def _offset(self, address: int) -> int:
        section = self._section(address)
        return section.offset + address - section.address

    def _descriptors(self, directory: int) -> Iterator[tuple[str, int]]:
        """Each DLL's name, and the address of the list of what is imported from it."""
        if not (address := self._directory(directory)):
            return
        at, strings = self._offset(address), Strings(self.data)
        for _ in range(_MOST_LIBRARIES):
            if directory == _IMPORTS:
                lookup, name, bound = struct.unpack_from("<I8xII", self.data, at)
            else:
                name, bound, lookup = struct.unpack_from("<4xI4xII", self.data, at)
            if not (name and bound):
                return
            yield decoded(strings[self._offset(name)]), lookup or bound
            at += 20 if directory == _IMPORTS else 32
        raise MalformedError("its list of DLLs does not end")

    def _imported(self, thunks: list[tuple[str, int]]) -> list[Import]:
        layout, strings = struct.Struct("<Q" if self._wide else "<I"), Strings(self.data)
        is_ordinal = 1 << 8 * layout.size - 1
        found: list[Import] = []
        with bounds_checked():
            for library, address in thunks:
                at = self._offset(address)
                while entry := layout.unpack_from(self.data, at)[0]:
                    if entry & is_ordinal:
                        found.append(Import(b"#%d" % (entry & 0xFFFF), None, library))
                    else:  # A hint comes before the name.
                        found.append(Import(strings[self._offset(entry) + 2], None, library))
                    if len(found) > _MOST_IMPORTS:
                        raise MalformedError("its list of imports does not end")
                    at += layout.size
        return found

    @cached_property
    def _exports(self) -> _ExportTable:
        """Empty if it is damaged: Windows loads such a file, and finds nothing in it."""
        try:
            with bounds_checked():
                return self._read_exports()
        except MalformedError:
            return _ExportTable()

    def _read_exports(self) -> _ExportTable:
        at = self._offset(self._directory(_EXPORTS))
        base, count, named, functions, names, ordinals = self._unpack("<16x6I", at)
        if max(count, named) > _MOST_EXPORTS:
            raise MalformedError("too many exports")
        table = _ExportTable(base, count, self._offset(functions))
        self._require(table.functions + 4 * count)
        if not named:
            return table
        self._require(self._offset(ordinals) + 2 * named)
        addresses = self._unpack(f"<{named}I", self._offset(names))
        section = self._section(min(addresses))
        if section is self._section(max(addresses)):
            offsets = tuple(map((section.offset - section.address).__add__, addresses))
        else:
            offsets = tuple(map(self._offset, addresses))
        return table._replace(ordinals=self._offset(ordinals), names=offsets)

    def _address_of(self, name: bytes) -> int:
        """0 if it is not exported."""
        table, data = self._exports, self.data
        if ordinal := _BY_ORDINAL.fullmatch(name):
            index = int(ordinal[1]) - table.base
        else:
            wanted, size = name + b"\0", len(name) + 1
            at = bisect_left(table.names, wanted, key=lambda start: data[start : start + size])
            if at == len(table.names) or data[table.names[at] : table.names[at] + size] != wanted:
                return 0
            (index,) = self._unpack("<H", table.ordinals + 2 * at)
        return self._unpack("<I", table.functions + 4 * index)[0] if 0 <= index < table.size else 0

    def _read_version(self) -> tuple[int, ...] | None:
        root, place = self._offset(self._directory(_RESOURCES)), 0
        # The levels are the type, the name and the language.
        for wanted in (_RT_VERSION, None, None):
            at = root + place
            count = sum(self._unpack("<12xHH", at))
            entries = (self._unpack("<II", at + 16 + 8 * index) for index in range(count))
            if not (place := next((to for key, to in entries if wanted in (None, key)), 0)):
                return None
            place &= ~_SUBDIRECTORY
        start = self._offset(self._unpack("<I", root + place)[0])
        if (at := self.data.find(_FIXED_FILE_INFO, start, start + 64)) < 0:
            return None
        minor, major, revision, build = self._unpack("<8x4H", at)
        return major, minor, build, revision
