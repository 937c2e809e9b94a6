"""Find the imports that do not bind, and fold them into one finding for each cause."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import decoded
from opdoctor.formats.macho import MachO
from opdoctor.loader.binding import missing_versions, unbound_imports
from opdoctor.loader.dyld import dyld_open
from opdoctor.loader.objects import Loaded
from opdoctor.text import Text, some

from ..linking.link import Link, host_process, links
from ..linking.missing import driver_symbols, is_system_library
from . import say
from .cause import Cause
from .causes import explain_imports
from .python_abi import check_module_tag
from .scene import Scene


def check_imports(case: Case) -> Iterator[Outcome]:
    for library in case.libraries:
        for image in library.slices:
            yield from _check_macho(case, library, image)
    for link in links(case):
        outcomes = list(_check_elf(case, link))
        yield from outcomes
        if not any(isinstance(o, Finding) and o.id == "python-version-mismatch" for o in outcomes):
            yield from check_module_tag(case, link)


def _check_macho(case: Case, library: Library, image: MachO) -> Iterator[Outcome]:
    opening = dyld_open(image)
    scene = Scene(case, library, image, list(opening.found.values()), all_read=False)
    yield Passed("symbols")
    yield from _judge(scene, opening.unbound_imports(), set())


def _check_elf(case: Case, link: Link) -> Iterator[Outcome]:
    opening, backend = link.repaired, case.backend_of(link.library)
    gaps = {(gap.requester, name) for gap in missing_versions(opening) for name in gap.versions}
    absent = {miss.name for miss in opening.misses}
    drivers = [pattern for name in absent if (pattern := driver_symbols(name))]
    unbound: dict[Loaded, list[Import]] = {}
    deferred: set[Import] = set()
    for requester, wanted, deferrable in unbound_imports(opening):
        explained = wanted.library in absent or (requester, wanted.version) in gaps
        if not explained and not any(re.match(each, decoded(wanted.name)) for each in drivers):
            unbound.setdefault(requester, []).append(wanted)
            if deferrable and backend and backend.binds_lazily:
                deferred.add(wanted)

    all_read = link.on_target and len(drivers) == len(absent) and _host_was_read(case)
    if all_read or all(map(is_system_library, absent)):
        yield Passed("symbols")
    elif not unbound:
        yield Skip(
            "provider-not-read", "symbols", say("provider-not-read", names=some(sorted(absent)))
        )
    for requester, imports in unbound.items():
        linked = [other.image for other in opening.scope if other is not requester]
        scene = Scene(case, link.library, requester.image, linked, all_read, link, requester)
        yield from _judge(scene, imports, deferred)


def _host_was_read(case: Case) -> bool:
    host = host_process(case)
    if host is None or not (case.target.host or case.target.files.sysroot):
        return False
    return all(len(loaded.dependencies) == len(loaded.needs) for loaded in host.objects)


def _judge(scene: Scene, imports: list[Import], deferred: set[Import]) -> Iterator[Outcome]:
    unexplained: list[Import] = []
    for cause, members in explain_imports(scene, imports):
        if cause and (scene.all_read or cause.holds_anywhere):
            finding = _finding(scene, cause, members)
            if deferred.issuperset(members):
                finding = replace(finding.with_evidence(say("binds-lazily")), severity="warning")
            yield finding
        else:
            unexplained += members
    if unexplained:
        names = some((demangle(wanted.name) for wanted in unexplained[:200]), 3)
        reason = say("left-to-the-host", name=scene.name, count=len(unexplained), symbols=names)
        yield Skip("provider-not-read", "symbols", reason)


def _finding(scene: Scene, cause: Cause, members: list[Import]) -> Finding:
    first, *others = members
    evidence = [*_where_used(scene, first), *cause.evidence]
    if others:
        shown = [demangle(wanted.name) for wanted in others[:3]]
        evidence.append(say("same-cause", count=len(others), symbols=shown))
    if cause.assumed:
        evidence.append(say("not-compared", count=cause.assumed))
    if isinstance(scene.importer, MachO) and first.library is None:
        evidence.append(say("dynamic-lookup"))
    return Finding(
        cause.id,
        "dependencies" if cause.id == "shadowed-library" else "symbols",
        cause.message,
        cause.fix,
        demangle(first.name),
        scene.library.path,
        tuple(evidence),
        confidence=cause.confidence,
    )


def _where_used(scene: Scene, wanted: Import) -> Iterator[Text]:
    symbol = decoded(wanted.name) + (f", version {wanted.version}" if wanted.version else "")
    yield say("imports", name=os.path.basename(scene.importer.path), symbol=symbol)
    if isinstance(scene.importer, ElfImage):
        from opdoctor.formats.elf.references import referring_line

        if found := referring_line(scene.importer, wanted):
            yield say("referred-to-at", file=found[0], line=found[1])
