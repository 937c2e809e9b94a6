"""Find the imports that do not bind."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Contingent, Outcome, Passed, Scope, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Image, Import
from opdoctor.loader.interface import Opened
from opdoctor.text import some

from ...knowledge.libraries import is_the_hosts
from ..dependencies.binding import is_lazy, lacks_a_library, unbound_in
from ..dependencies.dating import comes_with, dated, is_only_a_release, stand_in
from ..dependencies.link import host_process, link_of, openings, plugin_link, plugin_links
from . import say
from .module_tag import other_python_module

# Some releases export copies of libstdc++'s names, which a plugin then imports with no version.
_STANDARD_LIBRARY = re.compile(rb"_Z(T[VIST])?N?K?S[tabsiod]|_Z(d[la]|n[wa])|__cxa_|_ZTVN10__cxx")


def check_imports(case: Case) -> Iterator[Outcome]:
    for library in case.libraries:
        for opened in openings(case, library):
            yield from _check(case, library, opened)
    for link in plugin_links(case):
        if mismatch := other_python_module(case, link):
            shown = Scope([link.library.path], [mismatch.id], ["dependencies", "symbols"])
            yield Contingent([shown], [mismatch])


def _check(case: Case, library: Library, opened: Opened) -> Iterator[Outcome]:
    link, backend = link_of(case, library), case.backend_of(library)
    found, absent = opened.found(), set(opened.missing())
    unbound: dict[Image, list[Import]] = {}
    deferred: set[Import] = set()
    for importer, wanted, deferrable in unbound_in(case, library):
        if importer in found:  # Otherwise it is that of another CPU.
            unbound.setdefault(importer, []).append(wanted)
        if deferrable and is_lazy(case, library):
            deferred.add(wanted)

    if backend and is_only_a_release(case) and stand_in(case, library):
        absent = {name for name in absent if not comes_with(backend, name)}
        left = {each: _beyond_the_table(case, library, each, unbound[each]) for each in unbound}
        unbound = {each: imports for each, imports in left.items() if imports}

    on_target = (own_link := plugin_link(case, library)) is not None and own_link.on_target
    is_whole = on_target and not lacks_a_library(case, absent) and _host_was_read(case)
    # A DLL's import is unbound only if the one DLL that it names was read.
    all_read = on_target if library.pe else is_whole
    if is_whole or all(map(is_the_hosts, absent)):
        yield Passed("symbols")
    elif not unbound:
        names = sorted(x for x in absent if not (library.pe and is_the_hosts(x)))
        reason = say("provider-not-read", names=some(names))
        yield Skip("provider-not-read", "symbols", reason, path=library.path)
    for importer, imports in unbound.items():
        if importer not in library.images and os.path.realpath(importer.path) in _roots(case):
            continue  # It is judged as a plugin of its own.
        if all_read and backend and (own := backend.explain_imports(case, library, imports)):
            yield own[0]
            imports = [wanted for wanted in imports if wanted not in own[1]]
        # Only now, since a healthy library needs none of the reasoning.
        from .findings import judge
        from .search import SymbolSearch

        linked = [other for other in found if other is not importer]
        search = SymbolSearch(case, library, importer, linked, all_read, link)
        yield from judge(search, imports, deferred)


def _beyond_the_table(
    case: Case, library: Library, importer: Image, imports: list[Import]
) -> list[Import]:
    """Those that a release does not answer for. It is always loaded by some Python."""
    from opdoctor.formats.cxx_names import demangle

    from .python_abi import is_python_symbol

    binding = dated(case, library, importer)
    known = {each.name for each in binding.known} if binding else set()
    return [
        each
        for each in imports
        if not (is_python_symbol(each.name) or _STANDARD_LIBRARY.match(each.name))
        if demangle(each.name) not in known
    ]


@fact
def _roots(case: Case) -> set[str]:
    return {os.path.realpath(link.repaired.root.image.path) for link in plugin_links(case)}


def _host_was_read(case: Case) -> bool:
    if case.target.windows:
        return True  # It gives a DLL nothing that the DLL does not name.
    host = host_process(case)
    if host is None or not (case.target.host or case.target.files.sysroot):
        return False
    return all(len(loaded.dependencies) == len(loaded.needs) for loaded in host.objects)
