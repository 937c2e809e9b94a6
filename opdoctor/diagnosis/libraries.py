"""Open a file as a `Library`, with its binary or else with its defect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..formats.binary import Image
from ..formats.files import MalformedError
from ..formats.identify import Kind, identify
from ..formats.loadable import Defect, damage, library_defect
from ..formats.macho import read_slices
from ..loader.dyld import Dyld
from ..loader.interface import Loader
from ..target.files import Files
from .inputs import Library


class Format(NamedTuple):
    read: Callable[[Files, str], Sequence[Image] | Defect]
    """One image for each CPU. It may also raise `MalformedError`."""
    loader: Loader[Any] | None


def _read_elf(files: Files, location: str) -> Sequence[Image] | Defect:
    if isinstance(image := files.elf(location), Defect):
        return image
    return [image] if image.kind == "object" else library_defect(image) or [image]


def _read_pe(files: Files, location: str) -> Sequence[Image] | Defect:
    return image if isinstance(image := files.pe(location), Defect) else [image]


FORMATS: dict[Kind, Format] = {
    "elf": Format(_read_elf, None),
    "macho": Format(lambda _, location: read_slices(location), Dyld()),
    "pe": Format(_read_pe, None),
}


def elf_library(files: Files, path: str, location: str) -> Library:
    return read_library(FORMATS["elf"], files, path, location)


def read_library(form: Format, files: Files, path: str, location: str) -> Library:
    try:
        if isinstance(images := form.read(files, location), Defect):
            return Library(path, location, defect=images)
        if (kind := images[0].kind) != "library":
            return Library(path, location, defect=Defect(kind, location))
        _ = images[0].imports  # Read now, so that damage is the file's fault and no check's.
    except MalformedError as error:
        return Library(path, location, defect=damage(path, identify(location), error))
    return Library(path, location, images[0], images[1:], form.loader)
