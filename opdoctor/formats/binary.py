"""What every kind of compiled file can say about its symbols."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol


class Import(NamedTuple):
    name: bytes
    version: str | None = None
    library: str | None = None
    """The file that was expected to provide it at link time, where the format records that."""
    slot: int = 0


class Definition(NamedTuple):
    name: bytes
    exported: bool
    strong: bool
    """Global and not weak, so neither an inline function nor a template copied from a header."""


class Binary(Hashable, Protocol):
    """A library, an object or an archive. Names are spelt as in ELF on every platform."""

    path: str

    def exports(self, name: bytes) -> bool: ...

    def exports_containing(self, fragment: bytes) -> Iterable[bytes]:
        """Candidates only, to be confirmed with `exports`."""

    def definitions_containing(self, fragment: bytes) -> Iterable[Definition]:
        """From the full symbol table, so with hidden symbols, and empty once stripped."""

    def source_files(self) -> frozenset[str]:
        """Base names of the sources compiled in, where the file still records them."""
