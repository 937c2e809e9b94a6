"""DLLs that are on the machine, but not where the host looks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching, slashed
from opdoctor.formats.pe import PeImage
from opdoctor.loader.windows_search import module_name

from .. import say
from ..copies import files_below, site_folders

_LEVELS_IN_A_PACKAGE = 3
# What a package's code does to have its DLLs found.
_STEERS = re.compile(r"add_dll_directory|AddDllDirectory|SetDllDirectory|(C|Win)DLL\(")
_Index = dict[str, list[str]]


class Home(NamedTuple):
    """The folders of the Python package that holds a library."""

    folders: list[str]
    steers: bool
    """Its code adds folders to the search, or loads DLLs first."""


@fact
def home_of(case: Case, library: Library) -> Home:
    if (package := case.package_of(library)) is None:
        return Home([], False)
    tops = [f"{slashed(package.root)}/{each.partition('.')[0]}" for each in package.modules]
    sources = [path for top in tops for path in matching(top, "*.py")]
    folder = os.path.dirname(library.location)
    while os.path.isfile(f"{folder}/__init__.py") and folder not in tops:
        sources += matching(folder, "*.py")
        folder = os.path.dirname(folder)
    code = "\n".join(map(case.target.files.text, sources))
    # delvewheel keeps them beside the package.
    beside = [f"{slashed(package.root)}/{x}" for x in re.findall(r"""["']([\w-]+\.libs)\b""", code)]
    folders = [slashed(package.folder)] if package.is_wheel else [*tops, *beside]
    return Home(folders, bool(_STEERS.search(code)))


def may_be_added(case: Case, library: Library, *, has_copy: bool) -> bool:
    """Whether code that no probe runs adds folders: a given script's, or else its package's."""
    if any("add_dll_directory" in case.target.files.text(each) for each in case.inputs.scripts):
        return True
    return has_copy and not case.target.runs_code and home_of(case, library).steers


def shipped_with(case: Case, library: Library, name: str) -> list[PeImage]:
    folders = home_of(case, library).folders
    return _usable(case, library, name, (_below(case, x, _LEVELS_IN_A_PACKAGE) for x in folders))


def copies_of(case: Case, library: Library, name: str) -> list[PeImage]:
    """Likeliest first: its package's, its runtime's, given, near it, on PATH, in toolkits."""
    found = shipped_with(case, library, name) + _usable(case, library, name, _around(case, library))
    return list(dict.fromkeys(found))


def other_versions(case: Case, library: Library, name: str) -> list[str]:
    """A DLL's name often ends in its release: cudart64_110.dll, cudart64_12.dll."""
    stem = _without_release(module_name(name))
    alike = (
        other
        for index in _around(case, library)
        for other in index
        if other != module_name(name) and _without_release(other) == stem
    )
    firsts = (copies_of(case, library, other)[:1] for other in dict.fromkeys(alike))
    return [image.path for first in firsts for image in first]


def package_that_loads(case: Case, library: Library, name: str) -> tuple[str, PeImage] | None:
    """Another installed package whose import brings the DLL into the process, or in reach."""
    own = home_of(case, library).folders
    for site in () if case.target.named_host else site_folders(case):
        for image in _usable(case, library, name, [_in_packages(case, site)]):
            package = image.path.removeprefix(site).lstrip("/").partition("/")[0]
            code = case.target.files.text(f"{site}/{package}/__init__.py")
            is_loaded = code and (_STEERS.search(code) or image.path.endswith(".pyd"))
            if is_loaded and f"{site}/{package}" not in own:
                return package, image
    return None


def _without_release(name: str) -> str:
    return re.sub(r"[-_\d]*\.dll$", "", name)


def _usable(case: Case, library: Library, name: str, places: Iterable[_Index]) -> list[PeImage]:
    paths = (path for place in places for path in place.get(module_name(name), ()))
    opened = map(case.target.files.pe, paths)
    machine = library.images[0].machine
    return [each for each in opened if isinstance(each, PeImage) and each.machine == machine]


def _around(case: Case, library: Library) -> Iterator[_Index]:
    folder, runtime = os.path.dirname(library.location), case.runtime_of(library)
    yield _by_name(runtime.libraries if runtime else ())
    yield _given(case)
    yield _below(case, folder, 2)
    yield _below(case, os.path.dirname(folder), 2)
    yield from (_below(case, each, 0) for each in _machine_folders(case))
    yield from (_in_packages(case, site) for site in site_folders(case))


def _by_name(paths: Iterable[str]) -> _Index:
    index: _Index = {}
    for path in paths:
        if (name := os.path.basename(path).lower()).endswith((".dll", ".pyd")):
            index.setdefault(name, []).append(slashed(path))
    return index


@fact
def _below(case: Case, folder: str, depth: int) -> _Index:
    return _by_name(files_below(case, folder, depth))


@fact
def _given(case: Case) -> _Index:
    return _by_name(library.location for library in case.libraries)


@fact
def _in_packages(case: Case, site: str) -> _Index:
    packages = (each for each in matching(site, "*/") if not each[:-1].endswith("-info"))
    return _by_name(x for each in packages for x in files_below(case, each, _LEVELS_IN_A_PACKAGE))


@fact
def _machine_folders(case: Case) -> list[str]:
    target = case.target
    if (windows := target.windows) is None:
        return []
    variables = {name.upper(): slashed(value) for name, value in target.environ.items()}
    programs = (windows.program, target.python and target.python.command)
    prefixes = [os.path.dirname(each).removesuffix("/Scripts") for each in programs if each]
    folders = [*(windows.path or ()), *prefixes, *(f"{each}/Library/bin" for each in prefixes)]
    for variable, patterns in say.tables["dll_folders"].items():
        for name in (each for each in variables if re.fullmatch(variable, each)):
            root = target.files.at(variables[name])
            folders += [found for pattern in patterns for found in matching(root, pattern)]
    return list(dict.fromkeys(map(slashed, folders)))
