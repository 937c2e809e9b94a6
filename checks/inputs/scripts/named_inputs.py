"""The libraries, models, ops and backends that scripts and build files bring into the case."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress

from opdoctor.diagnosis.backend import Backend, NamedInputs
from opdoctor.diagnosis.inputs import SOURCE_SUFFIXES, Inputs, Library
from opdoctor.diagnosis.registry import backends
from opdoctor.errors import InputError
from opdoctor.formats.identify import LIBRARY_NAME, identify
from opdoctor.formats.python_values import HOLE, text_of
from opdoctor.target.files import Files

from .builds import files_in_builds
from .files import FoundInScript, file_for, shown
from .loads import Load
from .script import Script, read_scripts


def find_named_inputs(inputs: Inputs) -> NamedInputs:
    scripts = read_scripts(inputs)
    paths = [path for script in scripts for path in _paths(script, inputs)]
    ops = [op for script in scripts for op in _ops(script, inputs)]
    names = [each.name for script in scripts for each in script.runtimes if each.backend]
    paths += files_in_builds(inputs, with_outputs=not (paths or inputs.libraries))
    return NamedInputs(tuple(paths), tuple(ops), tuple(dict.fromkeys(names)))


def _paths(script: Script, inputs: Inputs) -> Iterator[str]:
    for load in script.loads:
        path = file_for(load, script, inputs)
        if path and not load.event.is_dead and _can_be_examined(script, load, path):
            yield FoundInScript(shown(path))
            backend = load.interface.backend if load.interface else None
            reference = f"{shown(path)}:{load.function}"
            if load.function and backend and _splits(backend, reference, shown(path)):
                yield reference
    for setting in script.of_kind("setting"):
        path = os.path.join(setting.folder, text_of(setting.arguments[0]))
        if setting.is_reached and script.runtimes and HOLE not in path and _is_a_plugin(path):
            yield FoundInScript(shown(path))


def _splits(backend: Backend, reference: str, path: str) -> bool:
    with suppress(InputError):
        return (backend.split_reference(reference) or ("",))[0] == path
    return False


def _can_be_examined(script: Script, load: Load, path: str) -> bool:
    try:
        identity = identify(path)
    except OSError:
        return False
    if identity.kind == "special" or (load.interface and load.interface.backend is None):
        return False
    if any(backend.claims(path, identity) for backend in backends().values()):
        return True
    if load.kind == "model":
        return identity.kind == "onnx" or (identity.kind != "folder" and path.endswith(".onnx"))
    if identity.kind == "folder":
        return False
    if load.kind == "library" and path.endswith(SOURCE_SUFFIXES):
        return bool(load.function)
    if load.kind == "library" or not script.runtimes:
        return identity.kind in ("elf", "macho", "pe", "archive") or bool(LIBRARY_NAME.search(path))
    # Beside a runtime, a library that is merely opened may be any helper, and no plugin at all.
    return Files().image(path) is None or _is_a_plugin(path) or script.gives_function_of(load)


def _is_a_plugin(path: str) -> bool:
    image = Files().image(path) if os.path.isfile(path) else None
    library = Library(path, path, image)
    return bool(image) and any(backend.recognises(library) for backend in backends().values())


def _ops(script: Script, inputs: Inputs) -> Iterator[str]:
    """Those that must come from the libraries at hand. Every backend of the case is asked."""
    if len(script.runtimes) != 1 or script.runtimes[0].backend is None:
        return
    (interface,) = script.runtimes
    at_hand = {load.event for load in script.libraries if file_for(load, script, inputs)}
    for op, call in script.ops_called(interface).items():
        is_theirs = call.origin in at_hand if interface.ops_on_result else not script.unseen_code
        if is_theirs and call.doubts <= {"later", "caught"} and not script.tests_for(op):
            yield op
