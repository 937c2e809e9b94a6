"""The records that the models of ld.so and of Windows work with."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, Literal, NamedTuple

from ..formats.binary import Image
from ..formats.elf import ElfImage
from ..formats.loadable import Defect

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    _Image = TypeVar("_Image", bound=Image, default=ElfImage)
else:
    from typing import TypeVar

    _Image = TypeVar("_Image")

Route = Literal[
    "path", "rpath", "variable", "runpath", "cache", "default",
    "beside", "program", "added", "system32", "windows", "working", "PATH",
]  # fmt: skip


class Place(NamedTuple):
    """One file that the loader tries, and what led it there."""

    path: str
    route: Route
    entry: str = ""
    """The search-path entry as it is written, tokens unexpanded."""
    owner: Loaded | None = None
    """The object whose RPATH or RUNPATH holds the entry."""


@dataclass(eq=False)
class Loaded(Generic[_Image]):
    image: _Image
    place: Place
    parent: Loaded[_Image] | None = None
    needs: dict[str, Loaded[_Image] | Miss[_Image]] = field(default_factory=dict, repr=False)

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def dependencies(self) -> list[Loaded[_Image]]:
        return [found for found in self.needs.values() if isinstance(found, Loaded)]


@dataclass(eq=False)
class Miss(Generic[_Image]):
    """A needed library that did not load."""

    name: str
    requester: Loaded[_Image]
    tried: list[tuple[Place, Defect]]
    fatal: Defect | None = None
    """The file that ended the search, if one did."""


def breadth_first(roots: list[Loaded[_Image]]) -> list[Loaded[_Image]]:
    order, seen = list(roots), set(roots)
    for loaded in order:
        for dependency in loaded.dependencies:
            if dependency not in seen:
                seen.add(dependency)
                order.append(dependency)
    return order
