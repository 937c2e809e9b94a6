"""Whose GPU code is judged, and against which devices."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.loader.objects import Loaded

from ...stages.dependencies.link import plugin_link, runs_here
from .builds import GpuBuild, build_of, gpu_build
from .devices import Device, devices


class Part(NamedTuple):
    """A given library, or one that is shipped with it."""

    library: Library
    name: str
    build: GpuBuild


@fact
def parts_of(case: Case, library: Library) -> list[Part]:
    """Kernels often lie in a second library, beside or below the plugin that needs it."""
    folder = os.path.dirname(os.path.realpath(library.location)) + os.sep
    shipped = [
        Part(library, loaded.name, build_of(case, loaded.image))
        for loaded in dependencies_of(case, library)
        if (library.pe or loaded.place.entry.startswith(("$ORIGIN", "${ORIGIN}")))
        and (real := os.path.realpath(loaded.path)).startswith(folder)
        and real not in _given_files(case)
    ]
    return [Part(library, library.name, gpu_build(case, library)), *shipped]


@fact
def _given_files(case: Case) -> set[str]:
    return {os.path.realpath(library.location) for library in case.libraries}


def dependencies_of(case: Case, library: Library) -> list[Loaded[Any]]:
    link = plugin_link(case, library)
    return [each for each in link.repaired.fresh if each is not link.repaired.root] if link else []


def would_use_local_gpu(case: Case, library: Library) -> bool:
    runtime = case.runtime_of(library)
    is_local = runs_here(case, library) and not case.meant_for_elsewhere(library)
    return is_local and not (runtime and runtime.cpu_only)


def devices_for(case: Case, library: Library, toolkit: str) -> list[Device]:
    """Another maker's GPU counts only if it was named, and none of this maker's was."""
    if not (case.options.gpu_archs or would_use_local_gpu(case, library)):
        return []
    fitting = [device for device in devices(case) if device.toolkit == toolkit]
    return fitting or (devices(case) if case.options.gpu_archs else [])
