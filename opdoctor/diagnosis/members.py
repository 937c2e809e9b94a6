"""The runtimes of a Python environment, and the distributions whose native code depends on one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..formats.elf import ElfImage
from ..formats.files import MalformedError, matching
from ..formats.identify import LIBRARY_NAME, identify
from ..target.distributions import Distribution, canonical_name, distribution_holding, installed
from ..target.files import Files
from ..target.python import Python
from .backend import Backend
from .case import Case, fact
from .declared import installed_wheels, required, with_requirements
from .libraries import FORMATS, read_library
from .packages import folders_of, project_packages
from .registry import backends


class Member(NamedTuple):
    name: str
    version: str | None
    paths: tuple[str, ...]
    """What to check. Empty for a runtime that is no Python package."""
    wheel: Distribution | None
    backend: Backend
    """The runtime that it is, or that it depends on."""
    is_runtime: bool = False


@fact
def members(case: Case) -> list[Member]:
    """The runtimes first. One whose files are gone is still known by its distribution."""
    found, wheels = [], installed_wheels(case)
    for backend in case.backends:
        runtime = case.runtime(backend)
        owners = [wheels[name] for name in backend.wheel_names if name in wheels]
        if runtime and runtime.is_python_package:
            owners = owners or [
                *filter(None, [distribution_holding(f"{runtime.location}/__init__.py")])
            ]
            if not owners:
                name = os.path.basename(runtime.location)
                found.append(
                    Member(name, runtime.version, (runtime.location,), None, backend, True)
                )
        elif runtime and not owners:
            found.append(Member(backend.title, runtime.version, (), None, backend, True))
        for wheel in owners:
            tagged = runtime.version if runtime and runtime.version else ""
            version = tagged if tagged.startswith(f"{wheel.version}+") else wheel.version
            found.append(Member(wheel.name, version, _as_found(case, wheel), wheel, backend, True))
    runtimes = {each.wheel for each in found}
    return found + [
        Member(wheel.name, wheel.version, _as_found(case, wheel), wheel, backend)
        for wheel, backend in sorted(dependents(case).items(), key=lambda pair: pair[0].name)
        if wheel not in runtimes
    ]


@fact
def dependents(case: Case) -> dict[Distribution, Backend]:
    if case.environment:
        return dependents(case.environment)
    runtimes = {name: each for each in backends().values() for name in each.wheel_names}
    wheels, found = installed_wheels(case), {}
    beneath = with_requirements(case, (wheels[name] for name in runtimes if name in wheels))
    for wheel in wheels.values():
        if wheel in beneath or not (libraries := libraries_of(wheel)):
            continue
        shown = (_runtime_behind(path) for path in libraries)
        # Its libraries may be gone, or may find the runtime only as they run.
        declared = (runtimes.get(canonical_name(each.name)) for each in required(case, wheel))
        if backend := next(filter(None, shown), None) or next(filter(None, declared), None):
            found[wheel] = backend
    return found


def installed_named(name: str, python: Python) -> tuple[tuple[str, ...], Distribution | None]:
    """The paths of the distribution or module of this name. None and no path if there is none."""
    wheels, module = installed(python), name.partition(".")[0]
    if wheel := wheels.get(canonical_name(name)):
        return paths_of(wheel), wheel
    if not all(part.isidentifier() for part in name.split(".")):
        return (), None
    owner = next((each for each in wheels.values() if module in each.modules), None)
    folders = folders_of(module, python)
    # `model.onnx` is a file that is not there, unless the package has that module.
    if not folders or (name != module and not _has_module(folders[0], name)):
        return (paths_of(owner), owner) if owner and name == module else ((), None)
    return (folders[0],), owner if owner and folders[0] in _folders_of(owner) else None


def _has_module(folder: str, name: str) -> bool:
    start = os.path.join(*name.split(".")[1:])
    return bool(matching(folder, start) or matching(folder, f"{start}.*"))


def paths_of(wheel: Distribution) -> tuple[str, ...]:
    """Its packages' folders, and the libraries outside them that are not merely bundled."""
    folders = _folders_of(wheel)
    loose = (
        path
        for path in libraries_of(wheel)
        if not path.startswith(tuple(each + os.sep for each in folders))
        and ".libs" + os.sep not in path
        and os.path.isfile(path)
    )
    return (*folders, *loose)


def libraries_of(wheel: Distribution) -> list[str]:
    if (record := wheel.text("RECORD")) and not _project_of(wheel):
        if not any(suffix in record for suffix in (".so", ".dylib", ".dll", ".pyd")):
            return []
        names = filter(LIBRARY_NAME.search, wheel.recorded)
        return [os.path.normpath(os.path.join(wheel.root, name)) for name in names]
    folders = [wheel.root] if wheel.is_egg else _folders_of(wheel)
    walked = (each for folder in folders for each in os.walk(folder))
    paths = (os.path.join(folder, name) for folder, _, names in walked for name in names)
    return sorted(filter(LIBRARY_NAME.search, paths))


def _as_found(case: Case, wheel: Distribution) -> tuple[str, ...]:
    """A source tree on `PYTHONPATH` is what gets imported."""
    python = case.target.python

    def first(path: str) -> str:
        found = python.find(f"{os.path.basename(path)}/__init__.py") if python else []
        is_hidden = found and not os.path.samefile(os.path.dirname(found[0]), path)
        return os.path.dirname(found[0]) if is_hidden else path

    return tuple(map(first, paths_of(wheel)))


def _folders_of(wheel: Distribution) -> list[str]:
    if project := _project_of(wheel):
        return [each.folder for each in project_packages(project)]
    folders = (os.path.join(wheel.root, module) for module in wheel.modules)
    return [each for each in folders if os.path.isfile(os.path.join(each, "__init__.py"))]


def _project_of(wheel: Distribution) -> str | None:
    """The source folder of an editable install."""
    folder = wheel.origin.get("dir_info")
    return wheel.local_origin if isinstance(folder, dict) and folder.get("editable") else None


def _runtime_behind(path: str) -> Backend | None:
    files = Files()  # The target's would keep each file mapped.
    if (image := files.image(path)) and not _may_be_a_plugin(image):
        return None
    try:
        form = FORMATS.get(identify(path).kind)
    except OSError:
        return None
    library = read_library(form, files, path, path) if form else None
    if not (library and library.binary):
        return None
    shown = (each for each in backends().values() if each.recognises(library))
    return _provider_for(library.binary.needed) or next(shown, None)


def _may_be_a_plugin(image: ElfImage) -> bool:
    """A glance at its names, since an environment has a thousand libraries that are none."""
    if _provider_for(image.needed):
        return True
    marks = (
        mark
        for each in backends().values()
        for mark in (*each.registration_marks, *map(str.encode, each.entry_points))
    )
    try:
        start = image.strings_start
    except MalformedError:
        return False
    names = image.data[start : start + image.dynamic.get("DT_STRSZ", 0)]
    return any(mark in names for mark in marks)


def _provider_for(needed: Sequence[str]) -> Backend | None:
    return next(filter(None, map(_provider_of, needed)), None)


@lru_cache(maxsize=4096)
def _provider_of(name: str) -> Backend | None:
    return next((e for e in backends().values() if e.provides(os.path.basename(name))), None)
