"""The parts of a Windows DLL or program that describe it to the loader: no code, and no data."""

from __future__ import annotations

import struct
from typing import Any

from .skeleton import Piece

_PE_EXPORTS, _PE_IMPORTS, _PE_RESOURCES, _PE_DELAYED = 0, 1, 2, 13
_PE_VERSION_TYPE, _PE_VERSION_HEAD = 16, 128
_PE_MOST_PIECES = 1 << 19


class PeSkeleton:
    """Of a damaged file, `pieces` are what can be read."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._spans = [(0, 80)]  # With the mark that Wine puts on its own.
        self._sections: list[tuple[int, ...]] = []
        self._directories: list[tuple[int, ...]] = []
        self._entry = "<I"
        self._addresses: list[Piece] = []
        steps = self._take_headers, self._take_imports, self._take_exports, self._take_version
        for step in steps:
            try:
                step()
            except (struct.error, LookupError, OverflowError):
                continue
        self.pieces = [Piece(start, data[start:end]) for start, end in self._joined()]
        self.pieces += self._addresses

    def _joined(self) -> list[list[int]]:
        """Names lie side by side, with a byte of padding."""
        joined: list[list[int]] = []
        for start, end in sorted(self._spans):
            if joined and start <= joined[-1][1] + 1:
                joined[-1][1] = max(joined[-1][1], end)
            elif start < len(self._data):
                joined.append([start, end])
        return joined

    def _take(self, layout: str, offset: int) -> tuple[int, ...]:
        if len(self._spans) > _PE_MOST_PIECES:
            raise OverflowError
        found = struct.unpack_from(layout, self._data, offset)
        self._spans.append((offset, offset + struct.calcsize(layout)))
        return found

    def _take_name(self, offset: int) -> None:
        self._spans.append((offset, max(self._data.find(b"\0", offset, offset + 8192), offset) + 1))

    def _offset(self, address: int) -> int:
        for start, size, offset in self._sections:
            if start <= address < start + size:
                return offset + address - start
        raise LookupError(address)

    def _take_headers(self) -> None:
        (start,) = self._take("<I", 0x3C)
        count, size = self._take("<6xH12xH2x", start)
        self._take(f"{size}x", start + 24)
        is_wide = self._take("<H", start + 24) == (0x20B,)
        self._entry, at = "<Q" if is_wide else "<I", start + 24 + (108 if is_wide else 92)
        listed = range(min(self._take("<I", at)[0], 16))
        self._directories = [self._take("<II", at + 4 + 8 * index) for index in listed]
        for index in range(count):
            self._sections.append(self._take("<12xIII16x", start + 24 + size + 40 * index))

    def _take_imports(self) -> None:
        # Each layout has the DLL's name and two lists of its functions, in its own order.
        for directory, layout in ((_PE_IMPORTS, "<I8xII"), (_PE_DELAYED, "<4xI4xII12x")):
            address = self._directories[directory][0]
            while address:
                words = self._take(layout, self._offset(address))
                name, bound, lookup = words[1:] + words[:1] if directory == _PE_IMPORTS else words
                if not (name and bound):
                    break
                self._take_name(self._offset(name))
                self._take_functions(self._offset(lookup or bound))
                address += struct.calcsize(layout)

    def _take_functions(self, offset: int) -> None:
        size = struct.calcsize(self._entry)
        entry = self._take(self._entry, offset)[0]
        while entry:
            if not entry >> 8 * size - 1:  # By name, which follows a hint.
                self._take("2x", self._offset(entry))
                self._take_name(self._offset(entry) + 2)
            offset += size
            entry = self._take(self._entry, offset)[0]

    def _take_exports(self) -> None:
        start, size = self._directories[_PE_EXPORTS]
        count, named, functions, names, ordinals = self._take("<20x5I", self._offset(start))
        table = struct.unpack_from(f"<{count}I", self._data, self._offset(functions))
        for address in table:
            if start <= address < start + size:  # A forwarder.
                self._take_name(self._offset(address))
        # Where the code lies is of no use, and packs badly.
        kept = (each if start <= each < start + size else min(each, 1) for each in table)
        self._addresses = [Piece(self._offset(functions), struct.pack(f"<{count}I", *kept), 4)]
        self._take(f"{2 * named}x", self._offset(ordinals))
        for address in self._take(f"<{named}I", self._offset(names)):
            self._take_name(self._offset(address))

    def _take_version(self) -> None:
        root, place = self._offset(self._directories[_PE_RESOURCES][0]), 0
        for wanted in (_PE_VERSION_TYPE, None, None):
            count = sum(self._take("<12xHH", root + place))
            entries = [self._take("<II", root + place + 16 + 8 * index) for index in range(count)]
            places = [to for key, to in entries if wanted in (None, key)]
            place = places[0] & 0x7FFFFFFF
        self._take(f"{_PE_VERSION_HEAD}x", self._offset(self._take("<I", root + place)[0]))
