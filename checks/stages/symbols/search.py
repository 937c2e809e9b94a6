"""Everything that could define a missing symbol: the importer, its providers, the files nearby."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import SOURCE_SUFFIXES, Library
from opdoctor.diagnosis.libraries import FORMATS
from opdoctor.formats.archive import Archive
from opdoctor.formats.binary import Binary, Image
from opdoctor.formats.cxx_names import CxxName
from opdoctor.formats.files import MalformedError
from opdoctor.formats.identify import LIBRARY_NAME, identify
from opdoctor.formats.loadable import Defect

from ...knowledge.owners import Owner, is_from_headers, owner_of
from ..dependencies.copies import files_below
from ..dependencies.link import Link
from ..dependencies.missing import has_all_its_own_libraries
from .sources import Sources

Role = Literal["importer", "linked", "unlinked", "object"]

_MOST_NEIGHBOURS = 200
_MOST_GIVEN = 24
_MOST_INDEXED_EXPORTS = 20_000
_LEVELS_BELOW = 2
_LINKER_SYMBOLS = (b"_init", b"_fini", b"_end", b"_edata", b"__bss_start")


class Candidate(NamedTuple):
    binary: Binary
    role: Role

    @property
    def name(self) -> str:
        return os.path.basename(self.binary.path)


@dataclass
class SymbolSearch:
    case: Case
    library: Library
    importer: Image
    linked: Sequence[Image]
    all_read: bool
    """Every library that could provide an import was read."""
    link: Link | None = None
    _remembered: dict[Hashable, Any] = field(default_factory=dict)
    _frameworks: dict[str, bool] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return os.path.basename(self.importer.path)

    @cached_property
    def candidates(self) -> list[Candidate]:
        found = [Candidate(self.importer, "importer")]
        found += [Candidate(binary, "linked") for binary in self.linked]
        real = _resolver(self.case)
        seen = {real(candidate.binary.path) for candidate in found}
        for path in () if self.library.pe else self._other_files():
            if real(path) not in seen:
                seen.add(real(path))
                found += self._open(path)
        return found

    @cached_property
    def sources(self) -> Sources:
        nearby = (
            [] if self.is_prebuilt else [p for p in self._nearby if p.endswith(SOURCE_SUFFIXES)]
        )
        return Sources([*self.case.inputs.sources, *nearby], self.importer.source_files())

    @property
    def has_all_its_own_libraries(self) -> bool:
        """If not, a source or object nearby may be that of a library which was not read."""
        return self.link is None or has_all_its_own_libraries(self.case, self.link)

    @property
    def is_prebuilt(self) -> bool:
        distribution = self.case.distribution_of(self.library)
        return bool(distribution and distribution.is_prebuilt)

    def remembered(self, candidate: Candidate) -> dict[Hashable, Any]:
        """Where to keep what a pass over its table found. A build's libraries share providers."""
        is_shared = candidate.role == "linked" or self.is_framework(candidate)
        return _shared_passes(self.case) if is_shared else self._remembered

    def is_someone_elses(self, name: CxxName) -> bool:
        """A runtime's or a well-known library's, whatever the importer defines in its namespace."""
        return self.is_its_runtimes(name) or is_from_headers(name)

    def is_its_runtimes(self, name: CxxName) -> bool:
        backend = self.case.backend_of(self.library)
        return backend is not None and owner_of(name) == Owner(backend.title, is_certain=True)

    def is_framework(self, candidate: Candidate) -> bool:
        """Installed apart from the plugin, so that its user cannot change it."""
        if (path := candidate.binary.path) not in self._frameworks:
            self._frameworks[path] = self._is_installed_apart(candidate)
        return self._frameworks[path]

    def _is_installed_apart(self, candidate: Candidate) -> bool:
        real = _resolver(self.case)
        path, runtime = real(candidate.binary.path), self.case.runtime_of(self.library)
        if runtime and path in map(real, runtime.libraries):
            return True
        python = self.case.target.python
        for site in map(real, python.search_path if python else ()):
            if path.startswith(site + os.sep) and site.endswith("-packages"):
                return candidate.role != "importer"
        return self.is_system(candidate)

    def is_system(self, candidate: Candidate) -> bool:
        target = self.case.target
        folders = target.system.default_folders if target.system else []
        binary = candidate.binary
        in_system = os.path.dirname(binary.path) in folders or binary is target.host
        return in_system and candidate.role != "importer"

    @cached_property
    def _nearby(self) -> list[str]:
        return files_below(self.case, os.path.dirname(self.library.location), _LEVELS_BELOW)

    def _other_files(self) -> list[str]:
        case, runtime = self.case, self.case.runtime_of(self.library)
        paths = [*case.inputs.objects, *(other.location for other in self._given())]
        paths += runtime.libraries if runtime else ()
        # The packages that it links into may ship the one library that it forgot.
        for binary in self.linked:
            folder = os.path.dirname(binary.path)
            if "-packages/" in folder:
                paths += filter(LIBRARY_NAME.search, files_below(case, folder, 0))
        # What a wheel ships is not left over from its build.
        objects = () if self.is_prebuilt else (".o", ".a")
        nearby = (p for p in self._nearby if LIBRARY_NAME.search(p) or p.endswith(objects))
        given = _given_order(case)
        return paths + list(islice((p for p in nearby if p not in given), _MOST_NEIGHBOURS))

    def _given(self) -> list[Library]:
        """Of hundreds, those that export one of its imports, and those next to it."""
        libraries = self.case.libraries
        if len(libraries) <= _MOST_GIVEN:
            return libraries
        exporters, too_large = _given_exports(self.case)
        at = _given_order(self.case).get(self.library.location, 0)
        beside = libraries[max(at - _MOST_GIVEN // 2, 0) :][:_MOST_GIVEN]
        exact = (exporters[each.name] for each in self.importer.imports if each.name in exporters)
        return list(dict.fromkeys((*exact, *too_large, *beside)))

    def _open(self, path: str) -> Iterator[Candidate]:
        ours = self.importer.platform, self.importer.machine
        with suppress(OSError, MalformedError):
            if (kind := identify(path).kind) == "archive":
                yield Candidate(Archive(path), "object")
            images = FORMATS[kind].read(self.case.target.files, path) if kind in FORMATS else ()
            for image in () if isinstance(images, Defect) else images:
                if (image.platform, image.machine) != ours:
                    continue
                if image.kind == "object":
                    yield Candidate(image, "object")
                elif not self._is_another_build(image):
                    yield Candidate(image, "unlinked")

    def _is_another_build(self, other: Binary) -> bool:
        """An older or repaired copy of the importer is no library to link it against."""
        return 2 * sum(map(other.exports, self._own_exports)) > len(self._own_exports)

    @cached_property
    def _own_exports(self) -> list[bytes]:
        names = self.importer.exported_names(only_strong=True)
        return list(islice((name for name in names if name not in _LINKER_SYMBOLS), 30))


@fact
def _resolver(case: Case) -> Callable[[str], str]:
    """The searches of a folder all ask about the same files."""
    return cache(os.path.realpath)


@fact
def _shared_passes(case: Case) -> dict[Hashable, Any]:
    return {}


@fact
def _given_order(case: Case) -> dict[str, int]:
    return {library.location: at for at, library in enumerate(case.libraries)}


@fact
def _given_exports(case: Case) -> tuple[dict[bytes, Library], list[Library]]:
    """The first given library to export each name, and those that are not listed."""
    exporters: dict[bytes, Library] = {}
    unlisted = []
    for library in case.libraries:
        names = list(islice(library.images[0].exported_names(), _MOST_INDEXED_EXPORTS))
        if len(names) == _MOST_INDEXED_EXPORTS:
            unlisted.append(library)
        for name in names:
            exporters.setdefault(name, library)
    return exporters, unlisted
