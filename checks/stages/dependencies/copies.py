"""Libraries that are on the machine, but not where the loader looks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import islice

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import matching
from opdoctor.formats.loadable import library_defect
from opdoctor.loader.objects import Miss
from opdoctor.loader.process import Process

from . import say

_MOST_ENTRIES = 20_000
_MOST_MODULES_TRIED = 20
_NO_LIBRARIES_INSIDE = ("__pycache__", "include", "node_modules", ".git", ".venv", "proc", "sys")


@fact
def files_below(case: Case, folder: str, depth: int) -> list[str]:
    """Nearest first, and cut off where a folder is huge."""
    return list(islice(_walk(folder, depth), _MOST_ENTRIES))


def _walk(top: str, depth: int) -> Iterator[str]:
    queue = [(top, depth)]
    for folder, left in islice(queue, _MOST_ENTRIES):
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            continue
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield entry.path
            elif left and entry.name not in _NO_LIBRARIES_INSIDE:
                queue.append((entry.path, left - 1))


def find_copy(case: Case, library: Library, miss: Miss) -> str | None:
    name = os.path.basename(miss.name)
    folder, real = os.path.dirname(miss.requester.path), os.path.realpath(miss.requester.path)
    # In an environment that is made of links, its neighbours are those of the link.
    folders = dict.fromkeys((os.path.realpath(folder), os.path.dirname(real)))
    beside = (path for each in folders for path in _below(case, each, 1).get(_stem(name), ()))
    paths = (*beside, *_around(case, library, name))
    named = (path for path in paths if os.path.basename(path) == name)
    return next((path for path in named if _is_usable(case, path)), None)


def other_versions(case: Case, library: Library, miss: Miss) -> list[str]:
    """Files of the same library under another soname."""
    stem = os.path.basename(miss.name).partition(".so")[0] + ".so"
    searched = dict.fromkeys(os.path.dirname(place.path) for place, _ in miss.tried)
    paths = [path for each in searched for path in _below(case, each, 0).get(_stem(stem), ())]
    found: dict[str, str] = {}
    for path in (*paths, *_around(case, library, miss.name)):
        named_alike = f"{os.path.basename(path)}.".startswith(f"{stem}.")
        if named_alike and os.path.basename(path) != miss.name and _is_usable(case, path):
            real = case.target.files.real(path)
            if found.get(real, stem).endswith(".so"):  # The linker's link tells no version.
                found[real] = path
    return list(found.values())


def package_that_loads(
    case: Case, library: Library, host: Process, name: str
) -> tuple[str, ElfImage] | None:
    """An installed package whose own extension module brings `name` into the process."""
    if case.target.named_host:
        return None
    for package, folder in _packages_holding(case, name).items():
        for module in islice(_extension_modules(case, folder), _MOST_MODULES_TRIED):
            opening = host.open(module, module.path)
            if not opening.misses and any(name == part.image.soname for part in opening.closure):
                return package, module
    return None


def libraries_in_packages(case: Case) -> Iterator[str]:
    for path in (path for site in site_folders(case) for path in _installed(case, site)):
        if os.path.basename(path).startswith("lib") and _is_usable(case, path):
            yield path


def _packages_holding(case: Case, name: str) -> dict[str, str]:
    packages: dict[str, str] = {}
    for site in site_folders(case):
        for path in _installed(case, site):
            package = path.removeprefix(site).lstrip("/").partition("/")[0]
            if os.path.basename(path) == name and package.isidentifier():
                packages.setdefault(package, os.path.join(site, package))
    return packages


def _extension_modules(case: Case, package: str) -> Iterator[ElfImage]:
    for path in files_below(case, package, 1):
        image = case.target.files.image(path) if path.endswith(".so") else None
        if image and _is_usable(case, path) and any(image.exports_containing(b"PyInit_")):
            yield image


def _is_usable(case: Case, path: str) -> bool:
    image, system = case.target.files.image(path), case.target.system
    return bool(image and system and image.machine == system.machine and not library_defect(image))


def site_folders(case: Case) -> list[str]:
    folders = case.target.python.search_path if case.target.python else ()
    return [folder for folder in folders if not os.path.exists(f"{folder}/os.py")]


@fact
def _installed(case: Case, site: str) -> list[str]:
    packages = (package for package in matching(site, "*/") if not package.endswith("-info/"))
    paths = (path for package in packages for path in _walk(package, 3))
    return [path for path in paths if ".so" in os.path.basename(path)]


def _around(case: Case, library: Library, name: str) -> list[str]:
    """Likeliest first: the runtime's, given, near the plugin, in Python's tree, in toolkits."""
    folder, runtime = os.path.dirname(library.location), case.runtime_of(library)
    places = (
        _by_stem(runtime.libraries if runtime else ()),
        _given(case),
        _below(case, folder, 2),
        _below(case, os.path.dirname(folder), 2),
        _on_the_target(case),
    )
    found = (path for place in places for path in place.get(_stem(name), ()))
    return [path for path in found if ".so" in os.path.basename(path)]


def _stem(path: str) -> str:
    return os.path.basename(path).partition(".so")[0]


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    """So that each of a thousand plugins does not pass over all the others."""
    index: dict[str, list[str]] = {}
    for path in paths:
        index.setdefault(_stem(path), []).append(path)
    return index


@fact
def _below(case: Case, folder: str, depth: int) -> dict[str, list[str]]:
    return _by_stem(files_below(case, folder, depth))


@fact
def _given(case: Case) -> dict[str, list[str]]:
    return _by_stem(library.location for library in case.libraries)


@fact
def _on_the_target(case: Case) -> dict[str, list[str]]:
    target = case.target
    found = [path for site in site_folders(case) for path in _installed(case, site)]
    prefixes = [target.environ.get(name, "") for name in say.tables["prefix_variables"]]
    if target.python:
        prefixes.append(os.path.dirname(os.path.dirname(target.python.executable)))
    for pattern in say.tables["toolkit_prefixes"]:
        prefixes += matching(target.files.sysroot, pattern)
    folders = [f"{prefix}/{sub}" for prefix in filter(None, prefixes) for sub in ("lib", "lib64")]
    folders += target.system.configured_folders if target.system else []
    found += [path for each in dict.fromkeys(folders) for path in files_below(case, each, 0)]
    return _by_stem(found)
