"""What happens when the host opens a library, according to the loader model."""

from __future__ import annotations

import os
from collections import Counter
from functools import cache
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Machine
from opdoctor.formats.loadable import library_defect
from opdoctor.loader.interface import Opened
from opdoctor.loader.objects import Loaded
from opdoctor.loader.process import Opening, Process
from opdoctor.target.files import Files
from opdoctor.target.system import Libc, System, libc_of

from ..file.files import platform_mismatch
from .copies import files_below, find_copy, package_that_loads

if TYPE_CHECKING:
    from opdoctor.loader.windows import DllOpening
    from opdoctor.loader.windows_search import Order

_MOST_REPAIRS = 12
_Link = TypeVar("_Link", "Link", "DllLink")


class Link(NamedTuple):
    library: Library
    opening: Opening
    on_target: bool
    """False if the files are judged alone, so that nothing about the host is known."""
    repaired: Opening
    """With the missing libraries taken from wherever a copy is, to see the faults behind them."""
    repair_folders: list[str]
    imported_first: dict[str, str]
    """Libraries that only a Python package's import provides, with that package."""


class DllLink(NamedTuple):
    """The first fields are those of a `Link`."""

    library: Library
    opening: DllOpening
    on_target: bool
    repaired: DllOpening
    repair_folders: list[str]
    imported_first: dict[str, str]
    order: Order

    @property
    def dll_folders(self) -> list[str]:
        """Those that conda, the runtime and the packages have added by then."""
        return self.opening.process.added

    @property
    def is_altered(self) -> bool:
        return self.order == "altered"


@fact
def host_process(case: Case) -> Process | None:
    target = case.target
    if target.system is None:
        return None
    process = Process.start(target.system, target.host, target.environ)
    for name in case.options.preloads:
        found = process.find(name, process.global_scope[0]) if process.global_scope else None
        if isinstance(found, Loaded):
            process.dlopen(found.image, found.path, globally=True)
            continue
        # A file of this machine, to go with the plugin to a sysroot or a snapshot.
        here = target.files.image(name) if os.path.isabs(name) else None
        if here and here.machine == target.system.machine and not library_defect(here):
            process.dlopen(here, name, globally=True)
    return process


def reached_by_plugins(case: Case, marker: bytes) -> str | None:
    """The library with this export that the host holds, or that a plugin's own search finds."""
    host = host_process(case)
    if host is None:
        return None
    process = host.fork()
    for library in case.libraries:
        if library.elf and library.elf.machine == host.system.machine:
            process.dlopen(library.elf, library.location)
    return next((each.path for each in process.objects if each.image.exports(marker)), None)


def runs_here(case: Case, library: Library) -> bool:
    target = case.target
    has_loader = (library.elf and target.system) or (library.pe and target.windows)
    return bool(has_loader) and platform_mismatch(case, library) is None


@fact
def openings(case: Case, library: Library) -> list[Opened]:
    """What its loader makes of it, for each CPU. None, if it is judged as part of another."""
    if library.loader:
        return [library.loader.open(image, library.location) for image in library.images]
    return [link.repaired] if (link := plugin_link(case, library)) else []


@fact
def links(case: Case) -> list[Link]:
    """Of each ELF plugin. A given library that another one needs is judged as part of that one."""
    return _without_parts(case, [_link(case, each) for each in case.libraries if each.elf])


@fact
def dll_links(case: Case) -> list[DllLink]:
    """The same of each DLL."""
    if not (dlls := [each for each in case.libraries if each.pe and not each.pe.is_managed]):
        return []
    from .windows.link import dll_link

    is_there = (runs_here(case, each) and not case.meant_for_elsewhere(each) for each in dlls)
    return _without_parts(
        case, [dll_link(case, *each) for each in zip(dlls, is_there, strict=True)]
    )


def plugin_links(case: Case) -> list[Link | DllLink]:
    return [*links(case), *dll_links(case)]


def plugin_link(case: Case, library: Library) -> Link | DllLink | None:
    return _links_by_library(case).get(library)


def _without_parts(case: Case, found: list[_Link]) -> list[_Link]:
    real = cache(os.path.realpath)
    closures = {link.library: {real(part.path) for part in link.repaired.closure} for link in found}
    holders = Counter(path for closure in closures.values() for path in closure)
    for library in list(closures):
        path = real(library.location)
        needed = holders[path] > (path in closures[library])
        if needed and not case.recognised_backend(library):
            holders.subtract(closures.pop(library))
    return [link for link in found if link.library in closures]


def link_of(case: Case, library: Library) -> Link | None:
    return link if isinstance(link := plugin_link(case, library), Link) else None


def open_alone(case: Case, library: Library) -> Opening:
    """On the target, with no repair, and without the library that needs it."""
    assert library.elf is not None
    return _host_with_runtime(case, case.backend_of(library)).open(library.elf, library.location)


@fact
def _links_by_library(case: Case) -> dict[Library, Link | DllLink]:
    return {link.library: link for link in plugin_links(case)}


@fact
def _unknown_host(case: Case, machine: Machine, libc: Libc) -> Process:
    return Process.start(System(Files(), machine, libc), None, {})


@fact
def _folders_of_providers(case: Case) -> dict[str, list[Library]]:
    """The given libraries by folder, without the folders that hold nothing but plugins."""
    needed = {name for each in case.libraries if each.elf for name in each.elf.needed}
    by_folder: dict[str, list[Library]] = {}
    for library in case.libraries:
        by_folder.setdefault(os.path.dirname(library.location), []).append(library)

    def may_provide(folder: str) -> bool:
        plugins = {each.name for each in by_folder[folder]} - needed
        names = map(os.path.basename, files_below(case, folder, 0))
        return any(name in needed or (".so" in name and name not in plugins) for name in names)

    return {folder: given for folder, given in by_folder.items() if may_provide(folder)}


@fact
def _host_with_runtime(case: Case, backend: Backend | None) -> Process:
    host, runtime = host_process(case), case.runtime(backend) if backend else None
    assert host is not None
    host = host.fork()
    for path in (*runtime.shared, *runtime.preloaded) if runtime else ():
        if runtime and (preloaded := case.target.files.image(path)):
            host.dlopen(preloaded, path, globally=path in runtime.shared)
    return host


def _link(case: Case, library: Library) -> Link:
    image = library.elf
    assert image is not None
    is_away = host_process(case) is None or case.meant_for_elsewhere(library)
    if is_away or not runs_here(case, library):
        unknown = _unknown_host(case, image.machine, libc_of(image) or "glibc")
        given = [each for each, held in _folders_of_providers(case).items() if held != [library]]
        opening = unknown.fork(given).dlopen(image, library.location)
        return Link(library, opening, False, opening, [], {})

    host = _host_with_runtime(case, case.backend_of(library)).fork()
    opening, imported = host.open(image, library.location), {}
    for miss in opening.misses:
        if found := package_that_loads(case, library, host, miss.name):
            imported[miss.name], module = found
            host.dlopen(module, module.path)
    if imported:
        opening = host.open(image, library.location)

    repaired = opening
    folders: list[str] = []
    for _ in range(_MOST_REPAIRS):
        copies = (find_copy(case, library, miss) for miss in repaired.misses if not miss.fatal)
        new = [os.path.dirname(copy) for copy in copies if copy]
        if set(new) <= set(folders):
            break
        folders = list(dict.fromkeys(folders + new))
        repaired = host.fork(folders).dlopen(image, library.location)
    return Link(library, opening, True, repaired, folders, imported)
