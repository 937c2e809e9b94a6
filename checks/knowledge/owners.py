"""Whose name is this? `check` and `explain` both ask here."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from opdoctor.diagnosis.registry import backends
from opdoctor.formats.cxx_names import CxxName

from .libraries import KNOWN


class Owner(NamedTuple):
    title: str
    is_certain: bool
    """False in a namespace that plugins write in too."""


def owner_of(name: CxxName) -> Owner | None:
    """The runtime that the name points to, if any."""
    for backend in backends().values():
        if backend.own_symbols and re.match(backend.own_symbols, name.text):
            return Owner(backend.title, is_certain=True)
    for backend in backends().values():
        if backend.shared_symbols and re.match(backend.shared_symbols, name.qualified):
            return Owner(backend.title, is_certain=False)
    return None


def is_from_headers(name: CxxName) -> bool:
    """In a namespace whose templates a library's headers bring, and no plugin's author."""
    return name.identifiers[0] in KNOWN.tables["library_namespaces"]


@lru_cache(maxsize=4096)
def provider_by_name(symbol: str) -> dict[str, str] | None:
    """The `library` and the linker's `flag` for a demangled name of a well-known library."""
    entries: list[dict[str, str]] = KNOWN.tables["providers"]
    return next((entry for entry in entries if re.match(entry["symbols"], symbol)), None)


def dated_as(title: str | None) -> str | None:
    """The release tables' name for the owner of this title, if they date its symbols."""
    dated = (each for each in backends().values() if each.has_recorded_exports)
    return next((each.package_name for each in dated if each.title == title), None)
