"""Causes of error 127 that lie with the DLL which was found: too old a runtime, or a wrong copy."""

from __future__ import annotations

from opdoctor.diagnosis.findings import About
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.pe import PeImage
from opdoctor.loader.objects import Loaded

from ...knowledge.libraries import is_system_library
from ...knowledge.versions import dotted
from ..dependencies.link import DllLink, plugin_link
from ..dependencies.windows.copies import copies_of
from ..dependencies.windows.redistributable import fix_by_updating
from ..dependencies.windows.rivals import shadowing
from . import say
from .cause import Cause
from .providers import Found
from .search import SymbolSearch


def by_provider(search: SymbolSearch, imports: list[Import]) -> Found:
    link = plugin_link(search.case, search.library)
    if not (isinstance(link, DllLink) and isinstance(search.importer, PeImage)):
        return
    by_library: dict[str, list[Import]] = {}
    for wanted in imports:
        by_library.setdefault(wanted.library or "", []).append(wanted)
    for name, members in by_library.items():
        if not (chosen := link.repaired.process.module(name)):
            continue
        if is_system_library(name):
            yield _old_runtime(search, search.importer.toolset, chosen, members[0]), members
        elif cause := _wrong_copy(search, link, chosen, members):
            yield cause, members


def _old_runtime(
    search: SymbolSearch, toolset: tuple[int, ...], old: Loaded[PeImage], wanted: Import
) -> Cause:
    version = old.image.file_version
    return Cause(
        "msvc-runtime-too-old",
        old.name,
        say("runtime-lacks", name=search.name, symbol=demangle(wanted.name), runtime=old.name),
        (say("runtime-version", path=old.path, version=dotted(version)),) if version else (),
        fix_by_updating(search.case, old, toolset),
        holds_anywhere=True,
        about=About(library=old.name),
    )


def _wrong_copy(
    search: SymbolSearch, link: DllLink, chosen: Loaded[PeImage], members: list[Import]
) -> Cause | None:
    """Another release of a framework is no copy that could be put in the installed one's place."""
    runtime = search.case.runtime_of(search.library)
    if runtime and chosen.path in runtime.libraries:
        return None
    for copy in copies_of(search.case, search.library, chosen.name):
        if all(copy.exports(wanted.name) for wanted in members):
            evidence, fix = shadowing(search.case, link, chosen, copy.path)
            message = say("shadowed-dll", name=chosen.name, symbol=demangle(members[0].name))
            about = About(library=chosen.name)
            return Cause("shadowed-library", chosen.name, message, evidence, fix, about=about)
    return None
