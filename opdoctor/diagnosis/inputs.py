"""The kinds of input that a case can have."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from ..formats.binary import Image
from ..formats.elf import ElfImage
from ..formats.identify import Identity
from ..formats.loadable import Defect
from ..formats.onnx_model import OnnxModel
from ..loader.interface import Loader
from ..target.distributions import Distribution
from ..text import Text
from .backend import Backend
from .findings import Skip
from .packages import Package

if TYPE_CHECKING:
    from ..formats.pe import PeImage

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".hip", ".h", ".hh", ".hpp", ".cuh", ".mm")


@dataclass(eq=False)
class Library:
    path: str
    """As the user wrote it."""
    location: str
    """Absolute, with links kept: `$ORIGIN` depends on them."""
    binary: Image | None = None
    other_cpus: Sequence[Image] = ()
    loader: Loader[Any] | None = None
    """None for the target's own, which the checks set up with the host and the runtime."""
    defect: Defect | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.location)

    @property
    def images(self) -> list[Image]:
        return [self.binary, *self.other_cpus] if self.binary else []

    @property
    def elf(self) -> ElfImage | None:
        return self.binary if isinstance(self.binary, ElfImage) else None

    @property
    def pe(self) -> PeImage | None:
        is_pe = self.binary is not None and self.binary.platform == "Windows"
        return cast("PeImage", self.binary) if is_pe else None

    def imports_any(self, *prefixes: bytes) -> bool:
        imports = self.binary.imports if self.binary else ()
        return any(wanted.name.startswith(prefixes) for wanted in imports)

    @property
    def is_python_module(self) -> bool:
        return bool(self.binary and any(self.binary.exports_containing(b"PyInit_")))


@dataclass(eq=False)
class Model:
    path: str
    location: str
    onnx: OnnxModel


@dataclass(eq=False)
class Artifact:
    """A file or folder in a backend's own format, which that backend reads."""

    path: str
    location: str
    identity: Identity
    backend: Backend
    was_named: bool = True
    """False if it was found in a folder."""

    @property
    def name(self) -> str:
        return os.path.basename(os.path.normpath(self.location))


class Reference(NamedTuple):
    """An op that was named together with its file, as in `lib.so:Func`."""

    path: str
    name: str
    backend: Backend


@dataclass
class Inputs:
    libraries: list[Library] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    damaged_models: list[Defect] = field(default_factory=list)
    objects: list[str] = field(default_factory=list)
    """Objects and archives that were given beside a library, as evidence."""
    sources: list[str] = field(default_factory=list)
    artifacts: list[Artifact] = field(default_factory=list)
    packages: list[Package] = field(default_factory=list)
    distributions: list[Distribution] = field(default_factory=list)
    """The installed ones that were named, whatever is left of their files."""
    damaged_wheels: list[tuple[Defect, Text | None]] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    scripts: list[str] = field(default_factory=list)
    build_files: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    """Any other text, which may be a log or a pasted command."""
    wheels_in_folders: list[str] = field(default_factory=list)
    passed_over: list[Skip] = field(default_factory=list)
    named_ops: list[str] = field(default_factory=list)
    named_backends: list[Backend] = field(default_factory=list)
    """These two come from `NamedInputs`."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """Removes the unpacked wheels."""

    @property
    def has_nothing_to_check(self) -> bool:
        kinds = (self.libraries, self.models, self.damaged_models, self.artifacts, self.scripts)
        return not (any(kinds) or self.packages or self.damaged_wheels or self.distributions)
