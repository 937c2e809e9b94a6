"""Load plugins for real, in a child process."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Mapping

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package
from opdoctor.errors import HinderedError
from opdoctor.probe.children import Run
from opdoctor.probe.parallel import in_parallel
from opdoctor.text import Text

from ..dependencies.binding import binds
from ..dependencies.link import plugin_link, plugin_links, runs_here
from . import say
from .forked import LOAD_PROBE, each_load, in_batches, load_apart, the_import
from .module_names import is_importable
from .probing import init_symbols, load_in_host, run_probe


@fact
def plugins_of(case: Case, backend: Backend) -> list[Library]:
    helpers = {library for library in case.libraries if library.elf or library.pe}
    helpers -= {link.library for link in plugin_links(case)}
    return [
        each for each in case.libraries if case.backend_of(each) is backend and each not in helpers
    ]


def can_run(case: Case, library: Library) -> bool:
    return case.target.runs_code and runs_here(case, library)


def loads(case: Case, library: Library) -> bool:
    run = real_load(case, library) if can_run(case, library) else None
    return isinstance(run, Run) and run.succeeded and not is_stubbed(case, library)


def is_stubbed(case: Case, library: Library) -> bool:
    """Wine puts a stub in place of a missing function, where Windows refuses the load."""
    windows = case.target.windows
    link = plugin_link(case, library) if windows and windows.is_wine else None
    return bool(link and list(link.opening.unbound()))


@fact
def real_load(case: Case, library: Library) -> Run | Text:
    backend = case.backend_of(library)
    if backend and plugins_of(case, backend) == [library] and binds(case, library):
        # The listing loads it too, and a second start of the runtime would double the time.
        listing = run_listing(case, backend, (library,))
        if listing and listing.succeeded:
            return listing
    if shared := shared_loads(case).get(library):
        return shared
    without = _failing_modules(case, library)
    alone = attempt_load(case, library, library.location, {}, without)
    return _after_its_import(case, library, alone) or alone


@fact
def shared_loads(case: Case) -> dict[Library, Run]:
    """The loads that need no process of their own, which would each start the runtime."""
    if case.target.named_host or not _can_probe(case):
        return {}
    runs: dict[Library, Run] = {}
    for package in case.inputs.packages:
        runs |= _loads_after(case, package)
    if case.target.windows:  # It cannot fork.
        return runs
    alike: dict[tuple[Hashable, tuple[str, ...]], list[Library]] = {}
    for link in plugin_links(case):
        if can_run(case, library := link.library) and library not in runs:
            host = case.backend_of(library), frozenset(link.imported_first.values())
            alike.setdefault((host, _failing_modules(case, library)), []).append(library)
    batches = [
        (batch, without)
        for (_, without), libraries in alike.items()
        for batch in in_batches(case, libraries)
    ]

    def load(batch: tuple[list[Library], tuple[str, ...]]) -> dict[Library, Run]:
        return each_load(case, load_apart(case, batch[0], say("loading-all"), batch[1]), batch[0])

    for found in in_parallel(load, batches, say("loading-all"), lambda batch: len(batch[0])):
        runs |= {each: _after_its_import(case, each, run) or run for each, run in found.items()}
    return runs


@fact
def import_run(case: Case, package: Package) -> Run | None:
    whole = _package_run(case, package)
    return the_import(whole) if whole else None


def has_started(case: Case, package: Package, backend: Backend) -> bool:
    """Whether its import got the runtime imported, whatever came after."""
    run, runtime = import_run(case, package), case.runtime(backend)
    seen = run.result("imported") if run else None
    return bool(runtime and seen and os.path.basename(runtime.location) in seen["packages"])


def is_asked_for_ops(case: Case) -> bool:
    return bool(case.options.expected_ops) or any(each.was_named for each in case.inputs.artifacts)


@fact
def is_released(case: Case, package: Package) -> bool:
    """Installed as its makers built it, so that whoever asks is its user."""
    own = (each for each in case.libraries if package.holds(each.location))
    wheel = next(map(case.distribution_of, own), None)
    # conda's keep the record of the folder that their makers built them in.
    is_theirs = wheel is not None and (wheel.is_prebuilt or wheel.installer == "conda")
    return is_theirs and package.is_installed_in(case.target.python)


@fact
def import_suffices(case: Case, backend: Backend) -> bool:
    """Nobody asks which ops there are, so that a second start of the runtime would add nothing."""
    options, inputs = case.options, case.inputs
    is_asked = options.verbose or options.call or options.backend or options.init_symbols
    if is_asked or is_asked_for_ops(case) or inputs.models or inputs.scripts or inputs.artifacts:
        return False
    if not (inputs.packages and all(map(case.given_package_of, case.libraries))):
        return False
    runs = {each: import_run(case, each) for each in inputs.packages}
    return all(
        run and (is_released(case, each) if run.succeeded else has_started(case, each, backend))
        for each, run in runs.items()
    )


@fact
def run_listing(
    case: Case, backend: Backend, plugins: tuple[Library, ...], first_call: int | None = None
) -> Run | None:
    """None unless the runtime is a package that the target's Python can be asked to import."""
    runtime = case.runtime(backend)
    if not (backend.listing_script and runtime and runtime.is_python_package):
        return None
    if not _can_probe(case) or import_suffices(case, backend):
        return None
    # One that loads despite its errors does so after its package's import.
    helped = (case.package_of(each) for each in plugins if not binds(case, each))
    wholes = (*case.inputs.packages, *filter(None, helped))
    packages = [module for package in wholes for module in package.modules]
    request = {
        "import": list(dict.fromkeys((*case.options.imports, *packages))),
        "host_adds_ops": bool(case.options.imports or packages or case.options.preloads),
        "modules": [each.location for each in plugins if is_importable(each) and not packages],
        **calls_request(case, backend, first_call),
    }
    doing = say("starting-runtime", title=backend.title)
    return run_probe(case, backend.listing_script, plugins, request, doing)


def attempt_load(
    case: Case,
    library: Library,
    path: str,
    changes: Mapping[str, str],
    without: Collection[str] = (),
    dll_folders: Collection[str] = (),
) -> Run | Text:
    """The run, or why none was possible. `path` may be a patched copy of the library."""
    doing = say("loading", name=library.name)
    if case.target.named_host and case.target.windows:
        return say("host-on-windows")
    if case.target.named_host:
        try:
            return load_in_host(case, library, path, {**case.target.environ, **changes}, doing)
        except HinderedError as error:
            return error.message
    if (python := case.target.python) is None:
        return say("no-python")
    if () < python.version < (3, 7):
        return say("python-too-old", version=python.release)
    request = {
        "plugins": [path],
        "dll_folders": dll_folders,
        "init": {path: init_symbols(case, library)},
    }
    return run_probe(case, LOAD_PROBE, [library], request, doing, changes, without)


def _can_probe(case: Case) -> bool:
    python = case.target.python
    return bool(case.target.runs_code and python and python.version >= (3, 7))


@fact
def _runnable_in(case: Case, package: Package) -> list[Library]:
    own = (link.library for link in plugin_links(case) if case.package_of(link.library) == package)
    return [] if case.target.named_host else [each for each in own if can_run(case, each)]


@fact
def _package_run(case: Case, package: Package) -> Run | None:
    if not (_can_probe(case) and package.modules):
        return None
    modules = list(dict.fromkeys((*package.modules, *case.options.imports)))
    own = [each.location for each in case.libraries if case.package_of(each) == package]
    doing = say("importing", name=modules[0])
    libraries = _runnable_in(case, package)
    return load_apart(case, libraries, doing, modules, package=modules, own=own)


@fact
def _loads_after(case: Case, package: Package) -> dict[Library, Run]:
    libraries = _runnable_in(case, package)
    whole = _package_run(case, package) if libraries else None
    return each_load(case, whole, libraries) if whole else {}


def _after_its_import(case: Case, library: Library, alone: Run | Text) -> Run | None:
    """A package may load what its libraries need, and then its import is the truth."""
    if not (isinstance(alone, Run) and alone.error) or case.target.named_host:
        return None
    package = case.package_of(library)
    imported = import_run(case, package) if package else None
    if not (package and imported and imported.succeeded):
        return imported if imported and imported.obstacle else None
    if (after := _loads_after(case, package).get(library)) is None:
        request = {"import": [*case.options.imports, *package.modules]}
        after = run_probe(case, LOAD_PROBE, [library], request, say("loading", name=library.name))
    return after if after.succeeded or after.obstacle else None


def _failing_modules(case: Case, library: Library) -> tuple[str, ...]:
    """Its own package's, if their import would end the probe before the library is reached."""
    package = case.given_package_of(library)
    run = import_run(case, package) if package else None
    return package.modules if package and run and not run.succeeded else ()
