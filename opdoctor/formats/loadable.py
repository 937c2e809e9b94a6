"""Open a file as a shared library, or say what keeps it from being one."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from .binary import Machine
from .elf import ElfImage
from .files import MalformedError, TruncatedError
from .identify import Identity, Kind, identify
from .limits import refuse_if_exhausted

if TYPE_CHECKING:
    from .pe import PeImage

_Image = TypeVar("_Image")

DefectKind = Literal[
    "absent", "dangling", "loop", "unreadable", "not-elf", "truncated", "malformed",
    "object", "executable", "no-dynamic", "no-dlopen", "other-cpu",
]  # fmt: skip


class Defect(NamedTuple):
    kind: DefectKind
    path: str
    identity: Identity = Identity("unknown", 0)
    needed_size: int = 0
    machine: Machine | None = None


def damage(path: str, identity: Identity, error: MalformedError) -> Defect:
    if isinstance(error, TruncatedError):
        return Defect("truncated", path, identity, error.needed)
    return Defect("malformed", path, identity)


def open_elf(path: str) -> ElfImage | Defect:
    return _open(path, "elf", ElfImage)


def open_pe(path: str) -> PeImage | Defect:
    from .pe import PeImage

    return _open(path, "pe", PeImage)


def _open(path: str, kind: Kind, read: Callable[[str], _Image]) -> _Image | Defect:
    """`not-elf` stands for any content of another kind."""
    try:
        identity = identify(path)
        if identity.kind != kind:
            return Defect("not-elf", path, identity)
        return read(path)
    except MalformedError as error:
        return damage(path, identity, error)
    except OSError as error:
        refuse_if_exhausted(error, path)
        if error.errno in (errno.ELOOP, errno.EACCES):
            return Defect("loop" if error.errno == errno.ELOOP else "unreadable", path)
        return Defect("dangling" if os.path.islink(path) else "absent", path)


def library_defect(image: ElfImage) -> Defect | None:
    """Why a well-formed ELF file still cannot be passed to dlopen."""
    if image.header.e_type == "ET_REL":
        return Defect("object", image.path)
    if image.is_executable:
        return Defect("executable", image.path)
    if image.header.e_type != "ET_DYN" or not image.dynamic:
        return Defect("no-dynamic", image.path)
    if image.forbids_dlopen:
        return Defect("no-dlopen", image.path)
    try:
        _ = image.symbols, image.versions, image.relocations
    except MalformedError as error:
        return damage(image.path, identify(image.path), error)
    return None
