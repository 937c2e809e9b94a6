"""The dynamic symbol table, queried through its hash table so that no provider is ever listed."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..binary import Import
from ..files import MalformedError, Strings, bounds_checked, c_string, strings_containing

if TYPE_CHECKING:
    from .image import ElfImage

STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
_STT_TLS = 6
_CALLABLE_TYPES = (0, 2, 10)  # Assembly often leaves a function untyped.
# The values of st_info that can satisfy a reference: each binding with each type.
_DEFINING = frozenset(
    binding << 4 | kind
    for binding in (STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE)
    for kind in (0, 1, 2, 5, 6, 10)
)
_SHN_ABS = 0xFFF1
_HIDDEN_VERSION = 0x8000
_LONGEST_PARSED_NAME = 600
_USUAL_CHAIN, _LONGEST_CHAIN = 32, 200
_OUT_OF_BOUNDS = (struct.error, OverflowError)


Reference = tuple[bytes, str | None, int]
"""A name, its version and its `gnu_hash`, which is worked out once for all providers."""

_POWERS = [pow(33, length, 1 << 32) for length in range(_LONGEST_PARSED_NAME + 1)]


def gnu_hash(name: bytes, start: int = 5381) -> int:
    """h = h * 33 + byte, which `int` evaluates in base 33 much faster than a loop would."""
    while len(name) > _LONGEST_PARSED_NAME:
        start, name = gnu_hash(name[:_LONGEST_PARSED_NAME], start), name[_LONGEST_PARSED_NAME:]
    digits = name.hex() or "00"
    value = 16 * int(digits[::2], 33) + int(digits[1::2], 33)
    return (start * _POWERS[len(name)] + value) & 0xFFFFFFFF


def _sysv_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24) & 0xF0) & 0x0FFFFFFF
    return value


class SymbolLayout:
    """Symbols of either width. `read(data, offset)` gives (name offset, info, section, value)."""

    def __init__(self, order: str, bits: int) -> None:
        self._whole = struct.Struct(order + ("IBxHQ8x" if bits == 64 else "II4xBxH"))
        self._head = struct.Struct(order + ("IBxH16x" if bits == 64 else "I8xBxH"))
        self.size = self._whole.size
        self.read: Callable[[Any, int], tuple[int, ...]] = (
            self._whole.unpack_from if bits == 64 else self._read_narrow
        )

    def heads(self, image: ElfImage, start: int, count: int) -> Iterator[tuple[int, int, int]]:
        """Of a run of symbols, all but the values."""
        if start + count * self.size > len(image.data):
            raise MalformedError("the symbol table runs past the end")
        return self._head.iter_unpack(image.data[start : start + count * self.size])

    def _read_narrow(self, data: Any, offset: int) -> tuple[int, ...]:
        name, value, info, section = self._whole.unpack_from(data, offset)
        return name, info, section, value


class DynamicSymbols:
    def __init__(self, image: ElfImage) -> None:
        self._image = image
        self._layout = SymbolLayout(image.order, image.bits)
        self._data, self._strings = image.data, image.strings_start
        self._read, self._size = self._layout.read, self._layout.size
        self._word = struct.Struct(image.order + "I").unpack_from
        self._half = struct.Struct(image.order + "H").unpack_from
        self._start = image.table("DT_SYMTAB") or 0
        self._version_indexes = image.table("DT_VERSYM")
        self._sysv = image.table("DT_HASH")
        self._bucket_count = self._first_hashed = self._buckets = self._chains = 0
        if (table := image.table("DT_GNU_HASH")) is not None:
            header = struct.unpack_from(image.order + "4I", image.data, table)
            self._bucket_count, self._first_hashed, bloom_words, _ = header
            self._buckets = table + 16 + bloom_words * image.bits // 8
            self._chains = self._buckets + 4 * (self._bucket_count - self._first_hashed)
            if self._buckets + 4 * self._bucket_count > len(image.data):
                raise MalformedError("the hash table runs past the end")
        count = self._imports_end()
        ends = (self._start + count * self._size, (self._version_indexes or 0) + 2 * count)
        if self._start and max(ends) > len(image.data):
            raise MalformedError("the symbol table runs past the end")

    @cached_property
    def imports(self) -> list[Import]:
        """The undefined symbols that must bind; weak ones never fail and are left out."""
        return self.undefined(STB_GLOBAL)

    def undefined(self, *bindings: int) -> list[Import]:
        image, found = self._image, []
        data, needs, strings = image.data, image.versions.needs, self._strings
        room = 4 * len(data) + (1 << 20)  # As `Strings` allows, whose calls cost too much here.
        with bounds_checked():
            count = self._imports_end()
            entries = self._layout.heads(image, self._start, count)
            indexes: tuple[int, ...] = (1,) * count
            if self._version_indexes is not None:
                indexes = struct.unpack_from(f"{image.order}{count}H", data, self._version_indexes)
            for slot, (name, info, section) in enumerate(entries):
                if section == 0 and name and info >> 4 in bindings:
                    end = data.find(b"\0", strings + name)
                    text = data[strings + name : end]
                    if end < 0 or (room := room - len(text)) < 0:
                        raise MalformedError("its names overlap, or have no end")
                    if need := needs.get(indexes[slot] & ~_HIDDEN_VERSION):
                        found.append(Import(text, need.name, need.library, slot))
                    else:
                        found.append(Import(text, None, None, slot))
        return found

    def name_of(self, slot: int) -> bytes:
        with suppress(MalformedError, *_OUT_OF_BOUNDS):
            return c_string(self._data, self._strings + self._entry(slot)[0])
        return b""

    def defines(self, name: bytes, version: str | None = None) -> bool:
        """Whether ld.so would bind a reference to `name`, with or without a version, here."""
        return not self.lacking([(name, version, gnu_hash(name))])

    def binding(self, imports: list[Import]) -> list[Import]:
        """Those that would bind here."""
        references = [(each.name, each.version, gnu_hash(each.name)) for each in imports]
        missing = set(self.lacking(references))
        return [each for each, key in zip(imports, references, strict=True) if key not in missing]

    def lacking(self, references: list[Reference]) -> list[Reference]:
        """Those that do not bind here. This loop is most of a check's time on a framework."""
        if (table := self._native_table) is None:
            return [each for each in references if not self._slots_for(*each)]
        missing, count, binds = [], self._bucket_count, self._binds
        chains = count - self._first_hashed
        for reference in references:
            name, version, hashed = reference
            try:
                slot = table[hashed % count]
                for link in table[chains + slot : chains + slot + _USUAL_CHAIN] if slot else (1,):
                    if link ^ hashed < 2 and binds(slot, name, version):
                        break
                    if link & 1:
                        missing.append(reference)
                        break
                    slot += 1
                else:
                    if not self._slots_for(*reference):
                        missing.append(reference)
            except _OUT_OF_BOUNDS:
                missing.append(reference)
        return missing

    def is_strong(self, name: bytes) -> bool:
        return any(info >> 4 == STB_GLOBAL for info in self._infos(name))

    def is_function(self, name: bytes) -> bool:
        return any(info & 15 in _CALLABLE_TYPES for info in self._infos(name))

    def names_containing(self, fragment: bytes) -> Iterator[bytes]:
        image = self._image
        end = image.strings_start + image.dynamic.get("DT_STRSZ", 0)
        hits = strings_containing(image.data, image.strings_start, end, fragment)
        return (name for _, name in hits)

    def exported_names(self, *, only_strong: bool = False) -> Iterator[bytes]:
        names = Strings(self._data, self._strings)
        with suppress(MalformedError), bounds_checked():
            for slot in range(1, self._count()):
                name, info, section, value = self._entry(slot)
                if only_strong and info >> 4 != STB_GLOBAL:
                    continue
                if section and info in _DEFINING and (value or _may_be_zero(info, section)):
                    yield names[name]

    def _entry(self, slot: int) -> tuple[int, ...]:
        return self._read(self._data, self._start + slot * self._size)

    def _binds(self, slot: int, name: bytes, version: str | None) -> bool:
        data = self._data
        at, info, section, value = self._read(data, self._start + slot * self._size)
        at += self._strings
        if data[at : at + len(name) + 1] != name + b"\0":
            return False
        if not (section and info in _DEFINING and (value or _may_be_zero(info, section))):
            return False
        if self._version_indexes is None:
            return True
        (index,) = self._half(data, self._version_indexes + 2 * slot)
        number = index & ~_HIDDEN_VERSION
        if version is None:
            return bool(number < 3 or index == number)
        return bool(number < 2 or self._version_names.get(number) == version)

    @cached_property
    def _version_names(self) -> dict[int, str]:
        versions = self._image.versions
        # An executable's copy of a library's variable carries the version that it needs.
        return versions.definitions | {number: need.name for number, need in versions.needs.items()}

    @cached_property
    def _native_table(self) -> memoryview | None:
        """The GNU buckets and all that follows them, if they are in this machine's byte order."""
        if not self._bucket_count or (self._image.order == "<") != (sys.byteorder == "little"):
            return None
        rest = memoryview(self._data)[self._buckets :]
        return rest[: len(rest) & ~3].cast("I")

    def _infos(self, name: bytes) -> list[int]:
        return [self._entry(slot)[1] for slot in self._slots_for(name, None, gnu_hash(name))]

    def _slots_for(self, name: bytes, version: str | None, hashed: int) -> list[int]:
        try:
            slots = self._candidates(name, hashed)
            return [slot for slot in slots if self._binds(slot, name, version)]
        except _OUT_OF_BOUNDS:
            return []  # A chain that leaves the file defines nothing.

    def _candidates(self, name: bytes, hashed: int) -> list[int]:
        """The slots that may hold the name."""
        if not self._bucket_count:
            return self._sysv_chain(name)
        data, word, chains = self._data, self._word, self._chains
        (slot,) = word(data, self._buckets + 4 * (hashed % self._bucket_count))
        found, last = [], slot + _LONGEST_CHAIN
        while slot:
            (link,) = word(data, chains + 4 * slot)
            if link ^ hashed < 2:
                found.append(slot)
            if link & 1:
                break
            if (slot := slot + 1) > last:
                return self._slots_by_name.get(name, [])
        return found

    def _sysv_chain(self, name: bytes) -> list[int]:
        data, word, table = self._image.data, self._word, self._sysv
        if table is None or not (buckets := word(data, table)[0]):
            return []
        slots: dict[int, None] = {}
        slot = word(data, table + 8 + 4 * (_sysv_hash(name) % buckets))[0]
        while slot and slot not in slots:
            if len(slots) > _LONGEST_CHAIN:
                return self._slots_by_name.get(name, [])
            slots[slot] = None
            slot = word(data, table + 8 + 4 * (buckets + slot))[0]
        return list(slots)

    @cached_property
    def _slots_by_name(self) -> dict[bytes, list[int]]:
        """For a table with too few buckets, in which every look-up would pass all symbols."""
        slots: dict[bytes, list[int]] = {}
        names = Strings(self._data, self._strings)
        with suppress(MalformedError, *_OUT_OF_BOUNDS):
            for slot in range(1, self._count()):
                slots.setdefault(names[self._entry(slot)[0]], []).append(slot)
        return slots

    def _imports_end(self) -> int:
        # Linkers put undefined symbols before the hashed ones, but with nothing to hash
        # GNU ld writes a placeholder table that starts at 1.
        return self._first_hashed if self._first_hashed > 1 else self._count()

    def _count(self) -> int:
        image = self._image
        if self._sysv is not None:
            return int(self._word(image.data, self._sysv + 4)[0])
        layout = f"{image.order}{self._bucket_count}I"
        buckets = (
            struct.unpack_from(layout, image.data, self._buckets) if self._bucket_count else ()
        )
        if last := max(buckets, default=0):
            while not self._word(image.data, self._chains + 4 * last)[0] & 1:
                last += 1
            return int(last + 1)
        return max(image.relocations.used, default=0) + 1


def _may_be_zero(info: int, section: int) -> bool:
    return section == _SHN_ABS or info & 15 == _STT_TLS
