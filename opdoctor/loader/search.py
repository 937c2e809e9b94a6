"""Where ld.so looks for a library, in its own order."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..target.system import System
from .objects import Loaded, Place, Route

_TOKEN = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)


@dataclass
class Search:
    system: System
    library_path: str = ""
    executable: Loaded | None = None
    last_resort: Sequence[str] = ()
    """Folders that the real loader does not search, to see what a fix would lead to."""

    def path_lists(self, name: str, requester: Loaded) -> Iterator[list[Place]]:
        if "/" in name:
            if path := self._expand(name, requester):
                yield [Place(path, "path", name, requester)]
            return
        system, image = self.system, requester.image
        if system.libc == "musl":
            yield self._variable(name)
            for owner in self._lineage(requester):
                yield self._own_list(name, owner)
        else:
            if system.libc != "bionic" and image.runpath is None:
                for owner in self._lineage(requester):
                    if owner.image.rpath:
                        yield self._own_list(name, owner)
            yield self._variable(name)
            if image.runpath:
                yield self._own_list(name, requester)
        skip_defaults = image.skips_default_folders and system.libc == "glibc"
        yield self._cached(name, skip_defaults)
        if not skip_defaults:
            yield self._within(system.default_folders, name, "default")
        yield self._within(self.last_resort, name, "variable")

    def folders_of(self, owner: Loaded) -> list[tuple[str, str]]:
        """Each entry of an object's RUNPATH or RPATH, with the folder that it stands for."""
        listed = owner.image.runpath or owner.image.rpath or ""
        if self.system.libc == "musl" and "$" in re.sub(r"\$ORIGIN|\$\{ORIGIN\}", "", listed):
            return []
        entries = [entry for entry in listed.split(":") if entry or self.system.libc == "glibc"]
        pairs = ((entry, self._expand(entry or ".", owner)) for entry in entries if listed)
        return [(entry, folder) for entry, folder in pairs if folder]

    def _lineage(self, requester: Loaded) -> Iterator[Loaded]:
        """A dlopened library has no parent: its caller's RPATH is not inherited."""
        owner: Loaded | None = requester
        while owner and owner is not self.executable:
            yield owner
            owner = owner.parent
        if self.executable:
            yield self.executable

    def _own_list(self, name: str, owner: Loaded) -> list[Place]:
        route: Route = "runpath" if owner.image.runpath else "rpath"
        return [
            place._replace(entry=entry, owner=owner)
            for entry, folder in self.folders_of(owner)
            for place in self._within([folder], name, route)
        ]

    def _variable(self, name: str) -> list[Place]:
        if self.system.libc != "glibc":
            return self._within(re.findall("[^:]+", self.library_path), name, "variable")
        entries = re.split("[:;]", self.library_path) if self.library_path else []
        folders = (self._expand(entry or ".", self.executable) for entry in entries)
        return self._within(list(filter(None, folders)), name, "variable")

    def _cached(self, name: str, skip_defaults: bool) -> list[Place]:
        system = self.system
        if system.files.sysroot and not system.cache:
            # An image that was never booted has no cache yet.
            return self._within(system.configured_folders, name, "cache")
        levels = [f"/{sub}/" for sub in system.subfolders if sub.startswith("glibc-hwcaps/")]
        paths = system.cache.get(name, [])
        ranked = [path for level in levels for path in paths if level in path]
        ranked += [path for path in paths if "/glibc-hwcaps/" not in path]
        barred = tuple(f"{folder}/" for folder in system.default_folders) if skip_defaults else ()
        return [Place(path, "cache") for path in ranked if not path.startswith(barred)]

    def _within(self, folders: Sequence[str], name: str, route: Route) -> list[Place]:
        return [
            Place(os.path.join(folder, subfolder, name), route, folder)
            for folder in folders
            for subfolder in self.system.subfolders
            if not subfolder or os.path.isdir(os.path.join(folder, subfolder.partition("/")[0]))
        ]

    def _expand(self, entry: str, owner: Loaded | None) -> str | None:
        """None for an entry that means nothing when the machine is unknown."""
        system, tokens = self.system, dict(self.system.tokens)
        if owner:
            # glibc and musl keep the path as it was opened, links and `..` included.
            opened = system.files.real(owner.path) if system.libc == "bionic" else owner.path
            tokens["ORIGIN"] = os.path.dirname(os.path.join(os.getcwd(), opened))
        expanded = _TOKEN.sub(lambda token: tokens.get(token[1] or token[2], token[0]), entry)
        if entry.startswith(("$ORIGIN", "${ORIGIN}")):
            return expanded
        return system.files.at(expanded) if system.loader else None
