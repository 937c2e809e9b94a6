"""Symbol versions: those that a file needs and those that it defines."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .image import ElfImage

_VER_FLG_BASE, _VER_FLG_WEAK = 1, 2
_MOST_VERSIONS = 0x7FFF


class VersionNeed(NamedTuple):
    library: str
    name: str
    weak: bool


class Versions:
    """Both tables are keyed by the index that symbols refer to them by."""

    def __init__(self, image: ElfImage) -> None:
        self.needs: dict[int, VersionNeed] = {}
        self.definitions: dict[int, str] = {}
        structs = image.structs
        for at, file in _linked(image, structs.Elf_Verneed, image.table("DT_VERNEED"), "vn_next"):
            library = image.string(file.vn_file)
            for _, need in _linked(image, structs.Elf_Vernaux, at + file.vn_aux, "vna_next"):
                weak = bool(need.vna_flags & _VER_FLG_WEAK)
                name = image.string(need.vna_name)
                self.needs[need.vna_other & 0x7FFF] = VersionNeed(library, name, weak)
        for at, entry in _linked(image, structs.Elf_Verdef, image.table("DT_VERDEF"), "vd_next"):
            if not entry.vd_flags & _VER_FLG_BASE:
                label = image.parse(structs.Elf_Verdaux, at + entry.vd_aux)
                self.definitions[entry.vd_ndx & 0x7FFF] = image.string(label.vda_name)


def _linked(image: ElfImage, layout: Any, at: int | None, link: str) -> Iterator[tuple[int, Any]]:
    if at is None:
        return
    for _ in range(_MOST_VERSIONS):
        entry = image.parse(layout, at)
        yield at, entry
        if not entry[link]:
            return
        at += entry[link]
