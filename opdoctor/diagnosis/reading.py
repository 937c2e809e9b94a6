"""Sort the given paths, by content, into libraries, models and supporting files."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence

from ..errors import InputError
from ..formats.files import MalformedError, slashed
from ..formats.identify import LIBRARY_NAME, Identity, identify
from ..formats.loadable import Defect, damage
from ..formats.onnx_model import read_model
from ..target.distributions import Distribution
from ..target.files import Files
from ..text import say, sentences, shell_word, some
from .findings import Skip
from .folders import claimant, contents_of, not_examined
from .inputs import SOURCE_SUFFIXES, Artifact, Inputs, Model, Reference
from .libraries import FORMATS, elf_library, read_library
from .packages import package_at, project_packages, unpack_wheel
from .registry import backend_named, backends, topics

_BUILD_FILE = re.compile(
    r"(compile_commands\.json|(GNU)?[Mm]akefile(\..*)?|CMakeLists\.txt|.*\.(mk|cmake|ninja|sh))"
)


def read_inputs(
    paths: Sequence[str],
    files: Files,
    otherwise: Iterable[str] = (),
    distributions: Iterable[Distribution] = (),
) -> Inputs:
    """`otherwise` is read if the paths hold nothing to check."""
    inputs = Inputs(distributions=list(distributions))
    seen: dict[str, str] = {}
    named = [*paths]
    _add_all(inputs, paths, files, seen)
    for more in [topic.find_named_inputs(inputs) for topic in topics() if topic.find_named_inputs]:
        _add_all(inputs, more.paths, files, seen)
        named += more.paths
        inputs.named_ops += more.ops
        inputs.named_backends += map(backend_named, more.backends)
    spelt_out = {*map(os.path.realpath, (*named, *(each.path for each in inputs.references)))}
    for artifact in inputs.artifacts:
        artifact.was_named = os.path.realpath(artifact.path) in spelt_out
    _set_objects_aside(inputs)
    wheels = [each for each in inputs.wheels_in_folders if os.path.realpath(each) not in spelt_out]
    if inputs.has_nothing_to_check:
        _add_all(inputs, wheels, files, seen)
    else:  # It usually repeats the libraries beside it, which would then register their ops twice.
        inputs.passed_over += [not_examined("wheel-in-folder", path) for path in wheels]
    inputs.passed_over = [each for each in inputs.passed_over if not _was_named(each, spelt_out)]
    if inputs.has_nothing_to_check:
        _add_all(inputs, list(otherwise), files, seen)
    if inputs.has_nothing_to_check:
        inputs.packages += [each for path in paths for each in project_packages(path)]
    if inputs.has_nothing_to_check:
        pointer = say("explain-it", path=shell_word(inputs.texts[0])) if inputs.texts else None
        reasons = (each.reason for each in inputs.passed_over[:3])
        raise InputError(sentences(say("nothing-to-check", paths=some(paths)), *reasons, pointer))
    return inputs


def _was_named(skip: Skip, named: set[str]) -> bool:
    """A folder that was passed over inside another may have been given as well."""
    path = skip.path or ""
    return os.path.isdir(path) and os.access(path, os.R_OK) and os.path.realpath(path) in named


def _set_objects_aside(inputs: Inputs) -> None:
    """Beside a library they are evidence. Alone, they were meant as the library."""
    not_linked = [
        library
        for library in inputs.libraries
        if library.defect
        and (library.defect.kind == "object" or library.defect.identity.kind == "archive")
        and not LIBRARY_NAME.search(library.name)
    ]
    if len(not_linked) < len(inputs.libraries):
        inputs.libraries = [library for library in inputs.libraries if library not in not_linked]
        inputs.objects = [library.path for library in not_linked]


def _add_all(inputs: Inputs, arguments: Sequence[str], files: Files, seen: dict[str, str]) -> None:
    """`seen` has the first spelling of each real path."""
    for argument in arguments:
        reference = None if os.path.lexists(argument) else _reference(argument)
        if argument.endswith(".whl") and not os.path.isdir(argument):
            _add_wheel(inputs, argument, files)
            continue
        if package := package_at(argument):
            inputs.packages.append(package)
        for path in _expand(inputs, reference.path if reference else argument, bool(package)):
            if path.endswith(".whl") and not os.path.isdir(path):
                inputs.wheels_in_folders.append(path)
            elif (real := os.path.realpath(path)) not in seen:
                seen[real] = path
                _add(inputs, path, _identify(path), files)
            if reference:
                inputs.references.append(reference._replace(path=seen[real]))


def _add_wheel(inputs: Inputs, path: str, files: Files) -> None:
    identity = _identify(path)
    if identity.kind != "packed":
        inputs.damaged_wheels.append((Defect("not-elf", path, identity), None))
        return
    from ..formats.unpacking import ArchiveError, ArchiveLimitError

    try:
        package = unpack_wheel(path, inputs.cleanup)
    except ArchiveLimitError as error:
        raise InputError(say("not-unpacked", path=path, reason=error.message)) from None
    except ArchiveError as error:
        inputs.damaged_wheels.append((damage(path, identity, error), error.message))
        return
    inputs.packages.append(package)
    for found in _expand(inputs, package.folder, is_package=True):
        shown = slashed(os.path.join(path, os.path.relpath(found, package.folder)))
        _add(inputs, shown, _identify(found), files, found)


def _reference(argument: str) -> Reference | None:
    splits = ((backend.split_reference(argument), backend) for backend in backends().values())
    return next((Reference(*split, backend) for split, backend in splits if split), None)


def _expand(inputs: Inputs, path: str, is_package: bool) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    try:
        os.scandir(path).close()
    except OSError as error:
        raise InputError(say("unreadable-path", path=path, reason=error.strerror)) from None
    for found in contents_of(path, is_package):
        if isinstance(found, Skip):
            inputs.passed_over.append(found)
        else:
            yield found


def _identify(path: str) -> Identity:
    try:
        identity = identify(path)
    except FileNotFoundError:
        if os.path.islink(path):
            raise InputError(say("dangling-path", path=path, to=os.readlink(path))) from None
        raise InputError(say("missing-path", path=path)) from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(say("unreadable-path", path=path, reason=reason)) from None
    if identity.kind == "special":
        raise InputError(say("special-path", path=path))
    return identity


def _add(inputs: Inputs, path: str, identity: Identity, files: Files, location: str = "") -> None:
    location = slashed(location or os.path.join(os.getcwd(), path.removeprefix("./")))
    if backend := claimant(location, identity):
        inputs.artifacts.append(Artifact(path, location, identity, backend))
    elif form := FORMATS.get(identity.kind):
        inputs.libraries.append(read_library(form, files, path, location))
    elif identity.kind == "archive" or LIBRARY_NAME.search(path):
        inputs.libraries.append(elf_library(files, path, location))
    elif identity.kind == "onnx" or path.lower().endswith(".onnx"):
        try:
            inputs.models.append(Model(path, location, read_model(location)))
        except MalformedError as error:
            plain = identity.kind in ("onnx", "unknown")
            defect = damage(path, identity, error) if plain else Defect("not-elf", path, identity)
            inputs.damaged_models.append(defect)
    elif path.endswith(SOURCE_SUFFIXES):
        inputs.sources.append(path)
    elif path.endswith(".py") or re.match("#!.*python", identity.first_line):
        inputs.scripts.append(path)
    elif _BUILD_FILE.fullmatch(os.path.basename(path)):
        inputs.build_files.append(path)
    elif identity.kind in ("text", "link-text") or (
        identity.kind == "unknown" and path.endswith((".log", ".txt"))  # A log may hold NULs.
    ):
        inputs.texts.append(path)
    else:
        inputs.passed_over.append(not_examined("input-not-examined", path))
