"""What happens when the host loads a DLL, according to the model of Windows' loader."""

from __future__ import annotations

import os

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.pe import PeImage
from opdoctor.loader.objects import Miss
from opdoctor.loader.windows import DllOpening, WindowsProcess
from opdoctor.target.windows import Windows

from ....knowledge.libraries import is_debug_runtime, is_system_library, python_of_dll
from ..link import DllLink
from .copies import copies_of, home_of, package_that_loads, shipped_with
from .hosts import host_with_runtime, order_for

_MOST_REPAIRS = 12


def dll_link(case: Case, library: Library, on_target: bool) -> DllLink:
    image, order = library.pe, order_for(case, library)
    assert image is not None
    if not on_target:
        unknown = WindowsProcess(Windows(case.target.files, image.machine, None))
        opening = unknown.load(image, library.location, order, _given_folders(case))
        return DllLink(library, opening, False, opening, [], {}, order)

    host = host_with_runtime(case, case.backend_of(library)).fork()
    opening = host.fork().load(image, library.location, order)
    imported = _through_its_runtime(case, library, opening)
    for _ in range(_MOST_REPAIRS):
        if not [x for x in _curable(opening) if _provide(case, library, host, x, imported)]:
            break
        opening = host.fork().load(image, library.location, order)

    repaired = opening
    folders: list[str] = []
    for _ in range(_MOST_REPAIRS):
        copies = (copies_of(case, library, miss.name)[:1] for miss in _curable(repaired))
        new = [os.path.dirname(copy.path) for first in copies for copy in first]
        if set(new) <= set(folders):
            break
        folders = list(dict.fromkeys(folders + new))
        repaired = host.fork().load(image, library.location, order, folders)
    return DllLink(library, opening, True, repaired, folders, imported, order)


def _curable(opening: DllOpening) -> list[Miss[PeImage]]:
    """The misses for which a copy from elsewhere would be the right thing."""
    is_unread = opening.process.windows.system_folder is None
    return [
        miss
        for miss in opening.misses
        if not (miss.fatal and miss.fatal.kind != "other-cpu")
        if not (python_of_dll(miss.name) or is_debug_runtime(miss.name))
        if not (is_unread and is_system_library(miss.name))
    ]


def _provide(
    case: Case, library: Library, host: WindowsProcess, miss: Miss[PeImage], by: dict[str, str]
) -> bool:
    """Do to the host what the library's own package would, or else another that is imported."""
    if host.module(miss.name):
        return False
    own = shipped_with(case, library, miss.name)
    if own and home_of(case, library).steers:
        image = own[0]
    elif found := package_that_loads(case, library, miss.name):
        by[miss.name], image = found
    else:
        return False
    if (folder := os.path.dirname(image.path)) not in host.added:
        host.added.append(folder)
    host.preload(image.path)
    return True


def _through_its_runtime(case: Case, library: Library, opening: DllOpening) -> dict[str, str]:
    """The DLLs that only the runtime's import puts in reach. A package sees to that itself."""
    runtime = case.runtime_of(library)
    if not (runtime and runtime.dll_folders) or case.package_of(library):
        return {}
    found = ((name, opening.process.module(name)) for name in opening.root.needs)
    package = os.path.basename(runtime.location)
    return {name: package for name, each in found if each and each.path in runtime.libraries}


@fact
def _given_folders(case: Case) -> list[str]:
    """Those of the given DLLs that another one needs."""
    images = [library.pe for library in case.libraries if library.pe]
    needed = {name.lower() for image in images for name in image.needed}
    providers = (each for each in case.libraries if each.name.lower() in needed)
    return list(dict.fromkeys(os.path.dirname(each.location) for each in providers))
