"""Which of a package's libraries does its job, and which serves only an optional part."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.declared import Declared, declared
from opdoctor.diagnosis.findings import Doubt, Scope, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package
from opdoctor.text import some

from ...knowledge.products import product_of
from ...stages.dependencies.binding import binds
from ...stages.dependencies.link import Link, plugin_link
from ...stages.load.attempts import can_run, is_asked_for_ops, is_released, loads
from . import say
from .devices import devices_named_in, has_device
from .extent import is_runtime
from .importing import import_of, libraries_of, loaded_by_import, stopped_import, tried_by_import
from .loading_code import catches_failure, falls_back, imports_outright, mentions
from .requirements import pins_its_framework

if TYPE_CHECKING:
    from ...stages.dependencies.link import DllLink

_OF_SOMETHING_ABSENT = (
    "dependency-not-found",
    "missing-link-library",
    "undefined-symbol",
    "toolkit-version-mismatch",
    "cpu-gpu-build-mismatch",
    "driver-missing-or-too-old",
)
_OF_THE_ORDER = ("dependency-not-found", "framework-not-imported-first")
# Warnings of what would happen on another machine.
_FOR_ITS_MAKERS = ("executable-stack", "rpath-not-portable")


def excuses(case: Case, package: Package) -> Iterator[Doubt]:
    """The faults of a released package that are nothing to its user."""
    run = import_of(case, package)
    if not is_released(case, package) or is_asked_for_ops(case):
        return
    libraries = libraries_of(case, package)
    paths, errors = [each.path for each in libraries], Scope()
    elsewhere = Scope(paths, _FOR_ITS_MAKERS, at_least="warning", but_not=[errors])
    yield Doubt(elsewhere, None, "note", "confirmed")
    for link in filter(None, (plugin_link(case, each) for each in libraries)):
        library, own = link.library, Scope([link.library.path], at_least="warning")
        is_in_doubt = run and not run.succeeded and library in tried_by_import(case, package)
        if is_in_doubt or not link.on_target:
            continue
        if _is_for_tests(case, package, library):
            yield Doubt(own, say("only-for-tests"), "note", "confirmed", settles=True)
        elif _is_optional(case, package, link):
            scope = own._replace(rules=_OF_SOMETHING_ABSENT)
            yield Doubt(scope, say("optional-part"), "note", "confirmed", settles=True)
        elif _is_replaced(case, package, library):
            yield Doubt(own, say("has-replacement"), "note", "confirmed", settles=True)
        if siblings := _loaded_first(case, package, link):
            reason = say("sibling-comes-first", name=library.name, needed=some(siblings))
            told = Skip("judged-as-part", "load", reason, undecided=False, path=library.path)
            # The real loader's own finding is about the library, and the model's about the sibling.
            subject = _any_of([*siblings, library.name, *package.modules])
            scope = own._replace(
                rules=_OF_THE_ORDER, names=siblings, subject=subject, at_least="note"
            )
            yield Doubt(scope, None, None, adds=[told], settles=not link.repaired.misses)


@fact
def does_the_job(case: Case, package: Package) -> list[Library]:
    """Of a package that imports: the libraries that do not load, and that it is useless without."""
    linked = [each for each in libraries_of(case, package) if plugin_link(case, each)]
    failing = [each for each in linked if can_run(case, each) and not loads(case, each)]
    loaded, tried = loaded_by_import(case, package), tried_by_import(case, package)

    def is_needed(library: Library) -> bool:
        link, backend = plugin_link(case, library), case.recognised_backend(library)
        assert link is not None
        is_extra = _is_adapter(package, link) and _has_main_part(case, package, False)
        if (
            is_extra
            or _is_for_tests(case, package, library)
            or falls_back(case, package, library)
            or _does_without_device(case, package, link)
        ):
            return False
        pins = framework_pins(case, library)
        peers = [each for each in linked if backend in (None, case.recognised_backend(each))]
        if stopped_import(case, package, link):
            is_apart = any(not each.is_met for each in pins) and not link.repaired.misses
            return is_apart or not any(each in loaded for each in (peers if backend else loaded))
        if _was_removed(case, link):
            return not loaded
        # It is loaded on first use.
        return bool(pins) and tried.isdisjoint(peers) and all(each in failing for each in peers)

    return list(filter(is_needed, failing))


def framework_pins(case: Case, library: Library) -> list[Declared]:
    """What its wheel declares of the framework that it links, under an extra or not."""
    wheel, backend = case.distribution_of(library), case.recognised_backend(library)
    return declared(case, wheel, backend.distributions) if wheel and backend else []


def _is_for_tests(case: Case, package: Package, library: Library) -> bool:
    """Packed by oversight: it is named after tests, and the package's code never asks for it."""
    if not re.search(r"(^|[^a-z]|lib)tests?[^a-z]", _place(package, library)):
        return False
    if library in tried_by_import(case, package) or _works(case, library):
        return False
    has_sound_part = any(binds(case, each) for each in libraries_of(case, package))
    return has_sound_part and not mentions(case, package, library.name.partition(".")[0])


def _is_optional(case: Case, package: Package, link: Link | DllLink) -> bool:
    library, run = link.library, import_of(case, package)
    if _works(case, library) or _was_removed(case, link):
        return False
    devices = devices_named_in(link.opening.missing()) or devices_named_in(
        [_place(package, library)]
    )
    is_for_device = bool(devices)
    if any(has_device(case, each) for each in devices):
        return False
    if _does_without_device(case, package, link):
        return True
    is_plugin = case.recognised_backend(library) is not None
    is_extra = _is_adapter(package, link) and _has_main_part(case, package, is_plugin)
    is_on_demand = not (library.is_python_module or library in tried_by_import(case, package))
    if is_for_device and is_on_demand and is_runtime(package):
        return True  # Nothing links it, so the runtime opens it when that device is chosen.
    if not (run and run.succeeded):
        # Some packages take their GPU build whenever it is there.
        is_preferred = is_for_device and is_plugin and run is None
        return is_extra and not (is_preferred or imports_outright(case, package, library))
    was_tried = library in tried_by_import(case, package)
    is_spare = is_for_device or not (was_tried or library.is_python_module)
    return is_extra or (is_spare and bool(loaded_by_import(case, package)))


def _does_without_device(case: Case, package: Package, link: Link | DllLink) -> bool:
    """GPU kernels beside a CPU framework, in a package that ties itself to no build of that."""
    library, run = link.library, import_of(case, package)
    backend, runtime = case.recognised_backend(library), case.runtime_of(library)
    if not (backend and runtime and runtime.cpu_only) or pins_its_framework(case, library):
        return False
    if not any(map(backend.device_build_of, link.opening.missing())):
        return False
    if run is None:
        return catches_failure(case, package, library)
    return run.succeeded and library in tried_by_import(case, package)


def _is_adapter(package: Package, link: Link | DllLink) -> bool:
    """It is named after a device or after what it lacks, as _audio_sox.so after libsox.so."""
    place = _place(package, link.library)
    words = (word for name in link.repaired.missing() for word in _words_for(name))
    return bool(devices_named_in([place])) or any(word in place for word in words)


def _place(package: Package, library: Library) -> str:
    """Its path, without the package's own name."""
    place = os.path.relpath(library.location, package.folder).lower()
    return place.replace(os.path.basename(package.folder).lower(), "")


@fact
def _has_main_part(case: Case, package: Package, of_plugins: bool) -> bool:
    links = filter(None, (plugin_link(case, each) for each in libraries_of(case, package)))
    peers = (each for each in links if not of_plugins or case.recognised_backend(each.library))
    return not all(_is_adapter(package, each) for each in peers)


def _is_replaced(case: Case, package: Package, library: Library) -> bool:
    from ...stages.symbols.module_tag import other_python_module

    link, run = plugin_link(case, library), import_of(case, package)
    is_sound = _works(case, library) and not (link and other_python_module(case, link))
    if is_sound or (run and not run.succeeded) or case.recognised_backend(library):
        return False
    return library.is_python_module and falls_back(case, package, library)


def _loaded_first(case: Case, package: Package, link: Link | DllLink) -> list[str]:
    """The package's own libraries that this one does not find, and that something else loads."""
    run = import_of(case, package)
    if link.library in tried_by_import(case, package) and not loads(case, link.library):
        return []
    missing = link.opening.missing()
    own = [each for each in link.repaired.fresh if package.holds(each.path)] if missing else []
    names = [name for name in missing if any(name in (e.name, e.image.soname) for e in own)]
    brought = _brought_by_others(case, package) if names and run and run.succeeded else ()
    names = [name for name in names if name in brought or mentions(case, package, name)]
    return names + [name for name, owner in link.imported_first.items() if owner in package.modules]


@fact
def _brought_by_others(case: Case, package: Package) -> set[str | None]:
    links = filter(None, (plugin_link(case, each) for each in libraries_of(case, package)))
    parts = (part for link in links if not link.opening.misses for part in link.opening.fresh[1:])
    return {name for part in parts for name in (part.name, part.image.soname)}


def _works(case: Case, library: Library) -> bool:
    return loads(case, library) if can_run(case, library) else binds(case, library)


def _was_removed(case: Case, link: Link | DllLink) -> bool:
    """Its wheel had installed what it lacks."""
    wheel = case.distribution_of(link.library) if link.repaired.misses else None
    gone = set(map(os.path.basename, wheel.gone)) if wheel else set()
    return not gone.isdisjoint(link.repaired.missing())


def _words_for(soname: str) -> list[str]:
    product = product_of(soname)
    words = re.findall(r"^[a-z]{3,}", soname.lower().removeprefix("lib"))
    return [*words, product.name.lower()] if product else words


def _any_of(names: list[str]) -> str:
    return "|".join(f"{re.escape(name)}$" for name in names)
