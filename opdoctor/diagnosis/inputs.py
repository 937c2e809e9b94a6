"""Sort the given paths, by content, into libraries, models and supporting files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import InputError
from ..formats.elf import ElfImage
from ..formats.files import MalformedError
from ..formats.identify import LIBRARY_NAME, Identity, identify
from ..formats.loadable import Defect, damage, library_defect
from ..formats.macho import MH_BUNDLE, MH_DYLIB, MH_OBJECT, MachO, read_slices
from ..formats.onnx_model import OnnxModel, read_model
from ..target.files import Files
from ..text import say, some

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".cuh", ".mm")


@dataclass(eq=False)
class Library:
    path: str
    """As the user wrote it."""
    location: str
    """Absolute, with links kept: `$ORIGIN` depends on them."""
    elf: ElfImage | None = None
    slices: Sequence[MachO] = ()
    defect: Defect | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.location)

    @property
    def binary(self) -> ElfImage | MachO | None:
        return self.elf or next(iter(self.slices), None)

    @property
    def is_python_module(self) -> bool:
        return bool(self.binary and any(self.binary.exports_containing(b"PyInit_")))


@dataclass(eq=False)
class Model:
    path: str
    location: str
    onnx: OnnxModel


@dataclass
class Inputs:
    libraries: list[Library] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    damaged_models: list[Defect] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)
    """Objects and archives that were given beside a library, as evidence."""
    sources: list[str] = field(default_factory=list)
    unrecognised: list[str] = field(default_factory=list)


def read_inputs(paths: Sequence[str], files: Files) -> Inputs:
    inputs, seen = Inputs(), set()
    for path in (found for given in paths for found in _expand(given)):
        if (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            _add(inputs, path, _identify(path), files)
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
    if not (inputs.libraries or inputs.models or inputs.damaged_models):
        raise InputError(say("nothing-to-check", paths=some(paths)))
    return inputs


def _expand(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
        return
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            found = os.path.join(folder, name)
            wanted = LIBRARY_NAME.search(name) or name.endswith(".onnx")
            if wanted and os.path.isfile(found) and _identify(found).kind != "linker-script":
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


def _add(inputs: Inputs, path: str, identity: Identity, files: Files) -> None:
    location = os.path.join(os.getcwd(), path.removeprefix("./"))
    if identity.kind in ("elf", "macho", "pe", "archive") or LIBRARY_NAME.search(path):
        inputs.libraries.append(_library(path, location, identity, files))
    elif identity.kind == "onnx" or path.lower().endswith(".onnx"):
        try:
            inputs.models.append(Model(path, location, read_model(location)))
        except MalformedError as error:
            plain = identity.kind in ("onnx", "unknown")
            defect = damage(path, identity, error) if plain else Defect("not-elf", path, identity)
            inputs.damaged_models.append(defect)
    elif path.endswith(SOURCE_SUFFIXES):
        inputs.sources.append(path)
    else:
        inputs.unrecognised.append(path)


def _library(path: str, location: str, identity: Identity, files: Files) -> Library:
    try:
        if identity.kind == "macho":
            slices = read_slices(location)
            if slices[0].filetype in (MH_DYLIB, MH_BUNDLE):
                return Library(path, location, slices=slices)
            is_object = slices[0].filetype == MH_OBJECT
            return Library(
                path, location, defect=Defect("object" if is_object else "executable", path)
            )
        image = files.elf(location)
        if isinstance(image, Defect):
            return Library(path, location, defect=image)
        if defect := library_defect(image):
            return Library(path, location, defect=defect)
        _ = image.symbols.imports, image.relocations
    except MalformedError as error:
        return Library(path, location, defect=damage(path, identity, error))
    return Library(path, location, elf=image)
