"""A process as Windows would fill it: the host's DLLs, then each LoadLibrary."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..formats.binary import Import
from ..formats.files import MalformedError
from ..formats.identify import identify
from ..formats.loadable import Defect, damage
from ..formats.pe import PeImage
from ..target.windows import Windows
from .interface import Unbound
from .objects import Loaded, Miss, Place, Route, breadth_first
from .windows_search import (
    Order,
    is_never_searched_for,
    is_part_of_windows,
    module_name,
    search_order,
)

_MOST_FORWARDS = 16

Folders = Sequence[tuple[Route, str | None]]


class DllOpening(NamedTuple):
    """What one LoadLibrary maps. Windows' own DLLs are taken on trust, and are no part of it."""

    process: WindowsProcess
    root: Loaded[PeImage]
    closure: list[Loaded[PeImage]]
    fresh: list[Loaded[PeImage]]
    folders: Folders
    lacking: list[Unbound]

    @property
    def misses(self) -> list[Miss[PeImage]]:
        found = (need for loaded in self.closure for need in loaded.needs.values())
        return [need for need in found if isinstance(need, Miss)]

    def found(self) -> list[PeImage]:
        return [loaded.image for loaded in self.closure]

    def missing(self) -> list[str]:
        return [miss.name for miss in self.misses]

    def unbound(self) -> list[Unbound]:
        return self.lacking

    def offers(self, function: bytes) -> bool:
        """Unlike dlsym, GetProcAddress does not look in the dependencies."""
        return self.root.image.exports(function)


@dataclass
class WindowsProcess:
    windows: Windows
    added: list[str] = field(default_factory=list)
    """What AddDllDirectory was given, in that order."""
    objects: list[Loaded[PeImage]] = field(default_factory=list)
    _by_name: dict[str, Loaded[PeImage]] = field(default_factory=dict)

    @classmethod
    def start(cls, windows: Windows) -> WindowsProcess:
        process = cls(windows)
        if windows.program:
            process.preload(windows.program, "standard")
        return process

    def fork(self, added: Sequence[str] = ()) -> WindowsProcess:
        folders = list(dict.fromkeys((*self.added, *added)))
        return replace(self, added=folders, objects=[*self.objects], _by_name={**self._by_name})

    def module(self, name: str) -> Loaded[PeImage] | None:
        return self._by_name.get(module_name(name))

    def preload(self, path: str, order: Order = "python", last_resort: Sequence[str] = ()) -> None:
        """One of the host's own, whose functions are taken to bind."""
        if isinstance(image := self.windows.files.pe(path), PeImage):
            root = self._add(image, Place(path, "path"), None)
            self._complete(root, self._folders(order, path, last_resort))

    def load(
        self, image: PeImage, path: str, order: Order, last_resort: Sequence[str] = ()
    ) -> DllOpening:
        """`last_resort` has folders that Windows does not search, to see what a fix leads to."""
        folders, before = self._folders(order, path, last_resort), len(self.objects)
        root = self._add(image, Place(path, "path"), None)
        is_new = len(self.objects) > before
        self._complete(root, folders)
        # One that the host holds already may be the very one that is asked about.
        lacking, at = [] if is_new else self._bind(root, folders), before
        while at < len(self.objects):  # A forwarder can bring in another DLL.
            lacking += self._bind(self.objects[at], folders)
            at += 1
        fresh = [root] * (not is_new) + self.objects[before:]
        return DllOpening(self, root, breadth_first([root]), fresh, folders, lacking)

    def find(
        self, name: str, requester: Loaded[PeImage], folders: Folders
    ) -> Loaded[PeImage] | Miss[PeImage] | None:
        """None for a part of Windows."""
        wanted = module_name(name)
        if is_never_searched_for(self.windows, wanted):
            return None
        if loaded := self._by_name.get(wanted):
            return loaded
        miss = Miss(name, requester, [])
        for route, folder in folders:
            path = self.windows.find(folder, wanted) if folder else None
            if route == "system32" and (path or not folder) and is_part_of_windows(wanted):
                return None
            if folder is None:
                continue
            found = self._examine(path, route) if path else Defect("absent", f"{folder}/{name}")
            if isinstance(found, PeImage) and found.is_wines:
                return None  # Its exports and its version say nothing of the real one's.
            if isinstance(found, PeImage):
                return self._add(found, Place(found.path, route, folder), requester)
            miss.tried.append((Place(found.path, route, folder), found))
            if found.kind not in ("absent", "dangling", "other-cpu"):
                miss.fatal = found
                return miss
        # It passes over a DLL for another CPU, and blames that only if there is no other.
        miss.fatal = next((each for _, each in miss.tried if each.kind == "other-cpu"), None)
        return miss

    def copies(self, name: str, folders: Folders) -> Iterator[tuple[Place, PeImage]]:
        """Every usable file that the search would reach if the ones before it were gone."""
        for route, folder in folders:
            path = self.windows.find(folder, module_name(name)) if folder else None
            if path and isinstance(found := self._examine(path, route), PeImage):
                yield Place(path, route, folder or ""), found

    def _folders(self, order: Order, path: str, last_resort: Sequence[str]) -> Folders:
        folders = search_order(self.windows, order, path, self.added)
        return [*folders, *(("added", each) for each in last_resort)]

    def _examine(self, path: str, route: Route) -> PeImage | Defect:
        found = self.windows.files.pe(path)
        if isinstance(found, Defect):
            return Defect("absent", path) if found.identity.kind == "folder" else found
        # On ARM64, System32's files serve x64 processes too.
        is_hybrid = route == "system32" and found.machine.cpu == "aarch64"
        if found.machine != self.windows.machine and not is_hybrid:
            return Defect("other-cpu", path, machine=found.machine)
        return found

    def _add(self, image: PeImage, place: Place, parent: Loaded[PeImage] | None) -> Loaded[PeImage]:
        """By its path, a second DLL of one name does load. By its name, the first is found."""
        name, real = os.path.basename(place.path).lower(), self.windows.files.real
        if name in self._by_name:
            namesakes = (each for each in self.objects if each.name.lower() == name)
            if same := next((e for e in namesakes if real(e.path) == real(place.path)), None):
                return same
        self.objects.append(loaded := Loaded(image, place, parent))
        self._by_name.setdefault(name, loaded)
        return loaded

    def _complete(self, root: Loaded[PeImage], folders: Folders) -> None:
        queue = [root]
        for loaded in queue:
            for name in (each for each in loaded.image.needed if each not in loaded.needs):
                before = len(self.objects)
                if found := self.find(name, loaded, folders):
                    loaded.needs[name] = found
                queue += self.objects[before:]

    def _bind(self, importer: Loaded[PeImage], folders: Folders) -> list[Unbound]:
        try:
            imports = importer.image.imports
        except MalformedError as error:
            self._reject(importer, damage(importer.path, identify(importer.path), error))
            return []
        lacking = (each for each in imports if not self._binds(importer, each, folders))
        return [Unbound(importer.image, wanted) for wanted in lacking]

    def _binds(self, importer: Loaded[PeImage], wanted: Import, folders: Folders) -> bool:
        """Also true if the DLL is Windows' own, or missing: that is another fault."""
        provider, name = importer.needs.get(wanted.library or ""), wanted.name
        for _ in range(_MOST_FORWARDS):
            if not isinstance(provider, Loaded):
                return True
            if not (export := provider.image.look_up(name)):
                return False
            if export.library is None:
                return True
            # What it forwards to is needed only because of this import.
            if (found := importer.needs.get(export.library)) is None:
                if found := self.find(export.library, provider, folders):
                    importer.needs[export.library] = found
                if isinstance(found, Loaded):
                    self._complete(found, folders)
            provider, name = found, export.name
        return False

    def _reject(self, damaged: Loaded[PeImage], defect: Defect) -> None:
        if parent := damaged.parent:
            for name in (name for name, found in parent.needs.items() if found is damaged):
                parent.needs[name] = Miss(name, parent, [(damaged.place, defect)], defect)
