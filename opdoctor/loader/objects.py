"""The records that the model of ld.so works with."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..formats.elf import ElfImage
from ..formats.loadable import Defect

Route = Literal["path", "rpath", "variable", "runpath", "cache", "default"]


class Place(NamedTuple):
    """One file that the loader tries, and what led it there."""

    path: str
    route: Route
    entry: str = ""
    """The search-path entry as it is written, tokens unexpanded."""
    owner: Loaded | None = None
    """The object whose RPATH or RUNPATH holds the entry."""


@dataclass(eq=False)
class Loaded:
    image: ElfImage
    place: Place
    parent: Loaded | None = None
    needs: dict[str, Loaded | Miss] = field(default_factory=dict, repr=False)

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def dependencies(self) -> list[Loaded]:
        return [found for found in self.needs.values() if isinstance(found, Loaded)]


@dataclass(eq=False)
class Miss:
    """A needed library that did not load."""

    name: str
    requester: Loaded
    tried: list[tuple[Place, Defect]]
    fatal: Defect | None = None
    """The file that ended the search, if one did."""


def breadth_first(roots: list[Loaded]) -> list[Loaded]:
    order, seen = list(roots), set(roots)
    for loaded in order:
        for dependency in loaded.dependencies:
            if dependency not in seen:
                seen.add(dependency)
                order.append(dependency)
    return order
