"""The `Case`: inputs, target and backends, with facts that are read once and on demand."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, wraps
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from ..policy.limits import Limits
from ..target.distributions import Distribution, distribution_holding
from ..target.target import Target
from ..text import Text
from .backend import Backend, Runtime
from .inputs import Artifact, Inputs, Library
from .packages import Package
from .registry import backends

P = ParamSpec("P")
T = TypeVar("T")

DEFAULT_TIMEOUT = 30.0


class Options(NamedTuple):
    backend: Backend | None = None
    expected_ops: tuple[str, ...] = ()
    init_symbols: tuple[str, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    verbose: bool = False
    imports: tuple[str, ...] = ()
    preloads: tuple[str, ...] = ()
    gpu_archs: tuple[str, ...] = ()
    soc: str | None = None
    call: bool = False
    """Run the user's own kernels."""
    call_inputs: str | None = None
    """The absolute path of the arrays to call them with."""
    keep: str | None = None
    """The folder in which `probe` leaves its control kernel."""
    limits: Limits = Limits()
    set_by_scripts: tuple[tuple[str, str, Text], ...] = ()
    """Variables that a script sets: each name, the script, and the line."""


def fact(read: Callable[Concatenate[Case, P], T]) -> Callable[Concatenate[Case, P], T]:
    """Remember a function's answer for the life of the case."""

    @wraps(read)
    def remembered(case: Case, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (read, args, *kwargs.items())
        if key not in case.facts:
            with case.locks.setdefault(key, threading.RLock()):  # Probes run in threads.
                if key not in case.facts:
                    case.facts[key] = read(case, *args, **kwargs)
        return cast("T", case.facts[key])

    return remembered


@dataclass(eq=False)
class Case:
    inputs: Inputs
    target: Target
    options: Options
    cleanup: ExitStack
    environment: Case | None = None
    """That of the whole environment, if this is about one of its packages."""
    facts: dict[Hashable, Any] = field(default_factory=dict)
    locks: dict[Hashable, threading.RLock] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.cleanup.push(self.inputs.cleanup)

    @cached_property
    def libraries(self) -> list[Library]:
        """Those that could be read as libraries."""
        return [library for library in self.inputs.libraries if library.binary]

    @property
    def paths(self) -> list[str]:
        """Of the libraries and packages, as their findings name them."""
        return [
            each.path for some in (self.inputs.libraries, self.inputs.packages) for each in some
        ]

    @property
    def has_unreadable_library(self) -> bool:
        return len(self.libraries) < len(self.inputs.libraries)

    @cached_property
    def backends(self) -> list[Backend]:
        if self.options.backend:
            return [self.options.backend]
        shown = [*map(self.recognised_backend, self.libraries)]
        # Beside a plugin, a folder may hold another framework's models that nobody asked about.
        has_other_subject = bool(self.inputs.libraries or self.inputs.models)
        shown += [
            artifact.backend
            for artifact in self.inputs.artifacts
            if artifact.was_named or artifact.backend.lives_on_device or not has_other_subject
        ]
        if recognised := dict.fromkeys(filter(None, shown)):
            return list(recognised)
        if self.inputs.named_backends:
            return self.inputs.named_backends
        described = self.target.description
        if described and described.release and self.inputs.models:
            return [backends()[name] for name in described.runtimes]
        ranked = sorted(backends().values(), key=lambda backend: -backend.precedence)
        return [backend for backend in ranked if backend.would_take(self)][:1]

    @cached_property
    def scratch(self) -> Path:
        from ..probe.scratch import temporary_folder

        return Path(self.cleanup.enter_context(temporary_folder()))

    @property
    def temporary_folders(self) -> list[str]:
        wheels = [each.folder for each in self.inputs.packages if each.is_wheel]
        return [*wheels, str(self.scratch)] if "scratch" in vars(self) else wheels

    @fact
    def recognised_backend(self, library: Library) -> Backend | None:
        named = (each.backend for each in self.inputs.references if each.path == library.path)
        shown = (backend for backend in backends().values() if backend.recognises(library))
        return next(chain(named, shown), None)

    @fact
    def distribution_of(self, library: Library) -> Distribution | None:
        return distribution_holding(library.location)

    @fact
    def package_of(self, library: Library) -> Package | None:
        """The one given, or else the installed one that it belongs to."""
        if given := self.given_package_of(library):
            return given
        wheel = self.distribution_of(library)
        return Package(wheel.root, wheel.root, wheel.root, wheel.modules) if wheel else None

    def given_package_of(self, library: Library) -> Package | None:
        return next((each for each in self.inputs.packages if each.holds(library.location)), None)

    def artifacts_of(self, backend: Backend) -> list[Artifact]:
        return [artifact for artifact in self.inputs.artifacts if artifact.backend is backend]

    def library_at(self, path: str | None) -> Library | None:
        return self._by_path.get(path)

    @cached_property
    def _by_path(self) -> dict[str | None, Library]:
        return {library.path: library for library in reversed(self.libraries)}

    def backend_of(self, library: Library) -> Backend | None:
        if self.options.backend:
            return self.backends[0]
        # A Python package may carry ops for a device beside libraries that run here.
        is_only_one = len(self.backends) == 1
        if is_only_one and not (
            self.backends[0].lives_on_device and self.given_package_of(library)
        ):
            return self.backends[0]
        return self.recognised_backend(library)

    @fact
    def runtime(self, backend: Backend) -> Runtime | None:
        return backend.find_runtime(self) if self.target.exists else None

    def version_of(self, backend: Backend) -> str | None:
        """The installed one, or else the one that a log or a posted report names."""
        runtime, described = self.runtime(backend), self.target.description
        if runtime:
            return runtime.version
        return described.runtimes.get(backend.name) if described else None

    def runtime_of(self, library: Library) -> Runtime | None:
        backend = self.backend_of(library)
        return self.runtime(backend) if backend else None

    def meant_for_elsewhere(self, library: Library) -> bool:
        """`--target none`, given or implied by a runtime that is nowhere on this machine."""
        if self.target.is_image:
            return False
        return not self.target.exists or bool(
            self.backend_of(library) and not self.runtime_of(library)
        )
