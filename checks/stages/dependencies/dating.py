"""On which releases of its framework a library binds. The tables are opened only here."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Image

from ...knowledge.libraries import is_the_hosts, is_toolkit_library
from .link import openings

if TYPE_CHECKING:
    from ...knowledge.releases.exports import Binding, Exports


def table_of(backend: Backend | None) -> Exports | None:
    if not (backend and backend.has_recorded_exports):
        return None
    from ...knowledge.releases.exports import exports_of

    return exports_of(backend.package_name)


@fact
def dated(case: Case, library: Library, image: Image) -> Binding | None:
    """Of one image that opening the library loads. None if it uses no name that has a date."""
    backend = case.backend_of(library)
    if backend is None or any(map(backend.is_unrecorded_library, image.needed)):
        return None
    if not (table := table_of(backend)):
        return None
    # Plugins write in the framework's namespaces too.
    wanted = {os.path.basename(n) for n in image.needed if not comes_with(backend, n)}
    found = (other for opened in openings(case, library) for other in opened.found())
    own = [each for each in found if os.path.basename(each.soname or each.path) in wanted]
    imports = image.imports
    if library.pe:  # Each names its DLL, and Windows' wheels on PyPI have no GPU part.
        recorded = {
            n for n in image.needed if backend.provides(n) and not backend.device_build_of(n)
        }
        imports = [each for each in imports if each.library in recorded]
    names = (each.name for each in imports)
    binding = _binding(table, tuple(n for n in names if not any(o.exports(n) for o in own)))
    if any(".so." in name and backend.provides(name) for name in image.needed):
        from ...knowledge.published import other_soname, published

        builds = {each: published(f"{table.framework}=={each}") for each in binding.versions}
        fitting = (each for each in builds if not other_soname(builds[each], image.needed))
        binding = binding._replace(versions=tuple(fitting))
    return binding if binding.known else None


@lru_cache(maxsize=256)
def _binding(table: Exports, names: tuple[bytes, ...]) -> Binding:
    """Several targets ask about the same library."""
    return table.binding(names)


def comes_with(backend: Backend, name: str) -> bool:
    """Whether a library is there wherever the framework is."""
    return backend.provides(name) or is_the_hosts(name) or is_toolkit_library(name)


def recorded_version(case: Case, backend: Backend | None) -> str | None:
    """The target's release, as the table of exports spells it, if that covers it."""
    version = case.version_of(backend) if backend else None
    table = table_of(backend) if version else None
    return table.covered(version) if table and version else None


def stand_in(case: Case, library: Library) -> Binding | None:
    """The table takes the place of the framework's files, where only its version is known."""
    if not (case.target.description and recorded_version(case, case.backend_of(library))):
        return None
    return dated(case, library, library.images[0])


def is_only_a_release(case: Case) -> bool:
    return bool(case.target.description and case.target.description.release)
