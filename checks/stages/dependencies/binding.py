"""What stays unbound when the host opens a library, according to the loader model."""

from __future__ import annotations

import re
from collections.abc import Iterable

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import decoded
from opdoctor.loader.binding import MissingVersions, missing_versions
from opdoctor.loader.interface import Unbound

from ...knowledge.libraries import driver_symbols, is_system_library, python_of_dll
from ..file.files import platform_mismatch
from .link import link_of, openings, plugin_link


@fact
def version_gaps(case: Case, library: Library) -> list[MissingVersions]:
    link = link_of(case, library)
    return list(missing_versions(link.repaired)) if link else []


@fact
def unbound_in(case: Case, library: Library) -> list[Unbound]:
    """The imports that no missing library, driver or version accounts for."""
    too_old, opened = version_gaps(case, library), openings(case, library)
    gaps = {(gap.requester.image, name) for gap in too_old for name in gap.versions}
    absent = {name for opening in opened for name in opening.missing()}
    drivers = [pattern for name in absent if (pattern := driver_symbols(name))]
    return [
        each
        for opening in opened
        for each in opening.unbound()
        if each.wanted.library not in absent and (each.importer, each.wanted.version) not in gaps
        if not any(re.match(pattern, decoded(each.wanted.name)) for pattern in drivers)
    ]


def lacks_a_library(case: Case, missing: Iterable[str]) -> bool:
    """One that is neither a driver's, nor expected in a part of Windows that was not read."""
    is_unread = case.target.windows is not None and case.target.windows.root is None

    def is_expected(name: str) -> bool:
        is_pythons = python_of_dll(name) is not None and not is_other_python(case, name)
        return is_pythons or (is_unread and is_system_library(name))

    return not all(driver_symbols(name) or is_expected(name) for name in missing)


def is_other_python(case: Case, dll: str) -> bool:
    """Whether the DLL is that of a Python which the target is known not to be."""
    python = case.target.python
    if case.target.named_host or not (python and python.version):
        return bool(case.target.named_host)
    return python_of_dll(dll) not in (python.flavour, "3t" if python.is_free_threaded else "3")


@fact
def binds(case: Case, library: Library) -> bool:
    """Whether nothing is known to keep the loader from opening it."""
    link = plugin_link(case, library)
    if link is None or not link.on_target:
        return case.meant_for_elsewhere(library) or platform_mismatch(case, library) is None
    if version_gaps(case, library) or lacks_a_library(case, link.opening.missing()):
        return False
    return all(each.deferrable and is_lazy(case, library) for each in unbound_in(case, library))


@fact
def is_lazy(case: Case, library: Library) -> bool:
    """Whether a function that does not bind may go unnoticed, until something calls it."""
    backend = case.backend_of(library)
    if not (backend and backend.binds_lazily):
        return False
    unbound = unbound_in(case, library) if backend.always_called else ()
    return not any(each.wanted.name.startswith(backend.always_called) for each in unbound)
