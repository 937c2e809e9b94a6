"""A Python extension whose module is not named as its file is."""

from __future__ import annotations

import os
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import decoded, encoded
from opdoctor.target.ownership import is_installed_file

from ..dependencies.link import plugin_links
from . import say

_PREFIX = "PyInit_"


def is_importable(library: Library) -> bool:
    image = library.elf or library.pe
    return bool(image and image.exports(encoded(_PREFIX + _stem(library))))


def check_module_names(case: Case) -> Iterator[Finding]:
    for library in (link.library for link in plugin_links(case)):
        if module := misnamed_module(case, library):
            yield _misnamed(case, library, module)


@fact
def misnamed_module(case: Case, library: Library) -> str | None:
    """The one module in the library, if `import` would look for another."""
    stem, backend = _stem(library), case.recognised_backend(library)
    is_tagged = (
        ".cpython-" in library.name or ".abi3." in library.name or library.name.endswith(".pyd")
    )
    # Any other library may embed a module, as libpython does, and never be imported.
    if not (is_tagged or (backend and backend.listing_script)) or is_importable(library):
        return None
    modules = _modules(library) if stem.isascii() and stem != "__init__" else []
    return modules[0] if len(modules) == 1 else None


def _stem(library: Library) -> str:
    return library.name.partition(".")[0]


def _modules(library: Library) -> list[str]:
    image, prefix = library.elf or library.pe, encoded(_PREFIX)
    names = image.exports_containing(prefix) if image else ()
    exported = (name for name in names if name.startswith(prefix) and image and image.exports(name))
    return [decoded(name).removeprefix(_PREFIX) for name in exported]


def _misnamed(case: Case, library: Library, module: str) -> Finding:
    stem, backend = _stem(library), case.recognised_backend(library)
    is_plugin = bool(backend and library.imports_any(*backend.registration_marks))
    wanted = _PREFIX + stem
    renamed = os.path.join(os.path.dirname(library.path), module + library.name.removeprefix(stem))
    fix = Fix(say("fix-module-name", stem=stem), (case.target.shell.rename(library.path, renamed),))
    if is_installed_file(library.location):
        fix = Fix(say("fix-installed-module-name", module=module))
    return Finding(
        "entry-point-missing",
        "load",
        say("module-misnamed", library=library.name, module=module, stem=stem, wanted=wanted),
        fix,
        wanted,
        library.path,
        (say("module-error", wanted=wanted), *[say("loaded-by-path-works")] * is_plugin),
        "note" if is_plugin else "error",
    )
