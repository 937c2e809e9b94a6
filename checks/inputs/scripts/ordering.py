"""A plugin that is loaded too late, in a way that registers nothing, or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import encoded
from opdoctor.formats.python_values import Event, Foreign

from ...stages.dependencies.link import host_process, runs_here
from . import say
from .events import before, may_precede, place, where
from .files import file_for, is_same, library_for, loads_of
from .interfaces import Interface, interfaces
from .loads import Load
from .needs import holds_name_of, ops_needed
from .script import Script, scripts
from .wording import as_sure_as


def check_order(case: Case) -> Iterator[Finding]:
    for script in scripts(case):
        for model in script.models:
            if model.interface and model.interface.takes_plugins and not model.event.is_dead:
                yield from _unserved_model(case, script, model, model.interface)
                yield from _registered_twice(case, script, model, model.interface)
        for interface in script.runtimes:
            if interface.ops_on_result:
                yield from _empty_results(script, interface)
            else:
                yield from _unserved_calls(case, script, interface)


def check_import_order(case: Case) -> Iterator[Finding]:
    for script in scripts(case):
        for load in script.libraries:
            if load.kind != "library" and (library := library_for(case, script, load)):
                yield from _before_its_framework(case, script, load, library)


def _unserved_model(
    case: Case, script: Script, model: Load, interface: Interface
) -> Iterator[Finding]:
    earlier = [load for load in script.libraries if may_precede(load.event, model.event)]
    if interface.options:
        if model.event in script.options_from_elsewhere:
            return
        earlier = [load for load in earlier if model.options and _may_be_on(load, model.options)]
    elif any(before(model.event, script.unseen_code)):
        return
    for library in _plugins(case, interface):
        registering = [load for load in earlier if _registers(script, load, interface, library)]
        others = [library_for(case, script, load) for load in registering]
        if any(other is None or _brings(other, library) for other in others):
            continue
        for op in ops_needed(case, script, model):
            if holds_name_of(library, op) and not any(holds_name_of(each, op) for each in others):
                yield _not_loaded(case, script, model.event, interface, library, op)
                break


def _unserved_calls(case: Case, script: Script, interface: Interface) -> Iterator[Finding]:
    earliest = next(iter(script.ops_called(interface).items()), None)
    if earliest is None:
        return
    op, call = earliest
    may_provide = (*script.unseen_code, *(load.event for load in script.libraries))
    if not (any(before(call, may_provide)) or call.is_dead or script.tests_for(op)):
        plugins = (each for each in _plugins(case, interface) if holds_name_of(each, op))
        if library := next(plugins, None):
            yield _not_loaded(case, script, call, interface, library, op)


def _empty_results(script: Script, interface: Interface) -> Iterator[Finding]:
    opened = [load for load in script.libraries if load.kind == "dlopen" and load.event.is_certain]
    for load in script.libraries:
        uses = [
            (op, call)
            for op, call in script.ops_called(interface).items()
            if call.origin is load.event
        ]
        earlier = (each for each in opened if each.event.index < load.event.index and each.exists)
        first = next((each for each in earlier if is_same(each.location, load.location)), None)
        if uses and first:
            op, call = uses[0]
            finding = Finding(
                "op-library-not-loaded",
                "registration",
                say("opened-earlier", name=load.name, op=op),
                Fix(say("fix-opened-earlier", place=place(first.event))),
                op,
                script.path,
                (where(first.event), where(load.event)),
                backend=interface.name,
            )
            yield as_sure_as(call, finding)


def _plugins(case: Case, interface: Interface) -> Iterator[Library]:
    """The runtime's, but for those that the process holds before the script starts."""
    names = case.target.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    preloaded = set(map(os.path.basename, (*names, *case.options.preloads)))
    for library in case.libraries:
        is_there = library.name in preloaded or case.options.imports
        is_plugin = interface.backend and case.recognised_backend(library) is interface.backend
        if is_plugin and not (is_there and interface.dlopen_registers):
            yield library


def _may_be_on(load: Load, options: Foreign) -> bool:
    owner = load.event.origin
    return owner is options.origin or owner is None or not owner.name.endswith(".SessionOptions")


def _registers(script: Script, load: Load, interface: Interface, library: Library) -> bool:
    """Whether this way of loading can register the library's ops."""
    is_given_to_it = load.kind == "library"
    if not (load.interface is interface if is_given_to_it else interface.dlopen_registers):
        return False
    marks = interface.marks.get(load.kind) if load.name == library.name else None
    if not marks or not library.binary or any(call.origin is load.event for call in script.calls):
        return True
    return any(library.binary.data.find(encoded(mark)) >= 0 for mark in marks)


def _brings(loaded: Library, library: Library) -> bool:
    if loaded is library or loaded.elf is None or library.elf is None:
        return True
    return (library.elf.soname or library.name) in loaded.elf.needed


def _not_loaded(
    case: Case, script: Script, use: Event, interface: Interface, library: Library, op: str
) -> Finding:
    loads = loads_of(case, script, library.location)
    proper = [load for load in loads if _registers(script, load, interface, library)]
    fix = interface.how_to_load
    if not proper:
        key = "opened-only" if loads else "never-loaded"
    elif proper[0].event.index < use.index:
        key = "options-not-passed"
    else:
        key = "loaded-too-late"
        fix = say("fix-move-up", load=place(proper[0].event), use=place(use))
    events = [use, *(load.event for load in (proper or loads)[:1])]
    finding = Finding(
        "op-library-not-loaded",
        "registration",
        say(key, name=library.name, op=op, title=interface.title),
        Fix(fix),
        op,
        script.path,
        tuple(map(where, sorted(events, key=lambda event: event.index))),
        backend=interface.name,
        also_fails=("model",),
    )
    return as_sure_as(use, finding)


def _registered_twice(
    case: Case, script: Script, model: Load, interface: Interface
) -> Iterator[Finding]:
    """The runtime refuses a session whose options hold one domain twice."""
    options = model.options.origin if model.options else None
    seen: dict[str, Load] = {}
    for load in script.libraries if options else ():
        event, path = load.event, file_for(load, script, case.inputs)
        if not (path and event.is_certain and event.origin is options):
            continue
        first = seen.setdefault(os.path.realpath(path), load)
        if first is not load and event.index < model.event.index:
            finding = Finding(
                "duplicate-registration",
                "registration",
                say("registered-twice", name=load.name),
                Fix(say("fix-register-once")),
                load.name,
                script.path,
                (where(first.event), where(event)),
                confidence="likely",
                backend=interface.name,
            )
            yield as_sure_as(model.event, finding)


def _before_its_framework(
    case: Case, script: Script, load: Load, library: Library
) -> Iterator[Finding]:
    """Its framework's libraries are on no search path: only the import brings them."""
    backend, runtime = case.recognised_backend(library), case.runtime_of(library)
    process, interface = host_process(case), interfaces().get(backend.name if backend else "")
    if not (interface and runtime and runtime.is_python_package and process and library.elf):
        return
    # The package with the libraries may be an alternative to the usual module, or only its part.
    package = os.path.basename(runtime.location)
    module = package if package in interface.alternatives else interface.module
    may_bring_it = [*script.imports_of(module), *script.imports_of(package), *script.unseen_code]
    may_bring_it += [other.event for other in script.libraries]
    if any(before(load.event, may_bring_it)) or case.options.imports or load.event.is_dead:
        return
    shipped = set(map(os.path.basename, runtime.libraries))
    opening = process.fork().dlopen(library.elf, library.location)
    missing = next((miss.name for miss in opening.misses if miss.name in shipped), None)
    if missing and runs_here(case, library):
        finding = Finding(
            "framework-not-imported-first",
            "symbols",
            say("before-import", name=library.name, module=module),
            Fix(say("fix-import-first", module=module, place=place(load.event))),
            module,
            script.path,
            (where(load.event), say("only-by-import", name=missing)),
            backend=interface.name,
            about=About(library=missing),
        )
        yield as_sure_as(load.event, finding)
