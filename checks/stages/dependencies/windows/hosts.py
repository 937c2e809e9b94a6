"""The Windows process that will load a plugin, and how it asks for it."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching
from opdoctor.formats.python_syntax import parse_source
from opdoctor.loader.windows import WindowsProcess
from opdoctor.loader.windows_search import Order
from opdoctor.target.ownership import is_installed_file
from opdoctor.target.windows_python import seen_from

from ..copies import site_folders

_CONDA_FOLDERS = ("bin", "Scripts", "Library/bin", "Library/usr/bin", "Library/mingw-w64/bin")
_ADDS_FOLDERS = r"(?m)^[^#\n]*?add_dll_directory(.*)"
_ABSOLUTE_PATH = r"""[rR]?(?:'[A-Za-z]:[^']*'|"[A-Za-z]:[^"]*")"""
_STEERING = (b"LoadLibraryEx", b"SetDllDirectory", b"AddDllDirectory")


@fact
def windows_host(case: Case) -> WindowsProcess | None:
    if (windows := case.target.windows) is None:
        return None
    process = WindowsProcess.start(windows)
    if windows.program and not case.target.named_host:
        # CPython loads it before any extension.
        process.preload(f"{os.path.dirname(windows.program)}/python3.dll")
        process.added += [*_added_by_conda(case), *_added_at_start(case), *_added_by_code(case)]
    for path in filter(os.path.isfile, case.options.preloads):
        process.preload(os.path.abspath(path))
    return process


@fact
def host_with_runtime(case: Case, backend: Backend | None) -> WindowsProcess:
    host, runtime = windows_host(case), case.runtime(backend) if backend else None
    assert host is not None
    process = host.fork(runtime.dll_folders if runtime else ())
    for path in runtime.preloaded if runtime else ():
        # One that adds folders, as torch does, falls back on PATH for its own DLLs.
        process.preload(
            path, last_resort=(host.windows.path or ()) if runtime and runtime.dll_folders else ()
        )
    return process


def order_for(case: Case, library: Library) -> Order:
    backend, python = case.backend_of(library), case.target.python
    if backend and backend.alters_dll_search and not library.is_python_module:
        return "altered"
    if case.target.named_host:
        return "either" if _may_steer(case) else "standard"
    return "altered" if python and () < python.version < (3, 8) else "python"


def conda_prefix(case: Case) -> str | None:
    windows = case.target.windows
    folder = os.path.dirname(windows.program) if windows and windows.program else None
    return folder if folder and os.path.isdir(f"{folder}/conda-meta") else None


def may_change(case: Case, path: str) -> bool:
    """Whether a command may name it: the target is this machine, and no package owns the file."""
    windows = case.target.windows
    is_here = windows is not None and windows.root is not None and not windows.files.sysroot
    return is_here and not is_installed_file(path)


def _added_by_conda(case: Case) -> list[str]:
    """Its patched CPython adds the environment's folders, and on request all of PATH."""
    if not ((prefix := conda_prefix(case)) and (windows := case.target.windows)):
        return []
    asked = case.target.environ.get("CONDA_DLL_SEARCH_MODIFICATION_ENABLE", "0") != "0"
    own = filter(os.path.isdir, (f"{prefix}/{each}" for each in _CONDA_FOLDERS))
    return [*reversed((windows.path or ()) if asked else ()), *own]


def _added_by_code(case: Case) -> Iterator[str]:
    """Those that a .pth file or a given script spells out."""
    files = case.target.files
    at_start = (path for site in site_folders(case) for path in matching(site, "*.pth"))
    for path in (*at_start, *map(os.path.abspath, case.inputs.scripts)):
        calls = "\n".join(re.findall(_ADDS_FOLDERS, files.text(path)))
        for literal in re.findall(_ABSOLUTE_PATH, calls):
            with suppress(SyntaxError, ValueError):
                parts = ast.walk(parse_source(literal))
                written = next(str(each.value) for each in parts if isinstance(each, ast.Constant))
                yield from filter(None, [seen_from(os.path.dirname(path), written, files)])


def _added_at_start(case: Case) -> Iterator[str]:
    """A .pth file may import a module that adds a folder beside it, as pywin32's does."""
    python, text = case.target.python, case.target.files.text
    for site in site_folders(case):
        names = re.findall(r"(?m)^import (\w+)\s*$", "\n".join(map(text, matching(site, "*.pth"))))
        for code in (text(path) for name in names if python for path in python.find(f"{name}.py")):
            words = re.findall(r"\w+", code) if "add_dll_directory" in code else ()
            folders = (f"{site}/{word}" for word in dict.fromkeys(words))
            yield from (each for each in folders if matching(each, "*.dll"))


@fact
def _may_steer(case: Case) -> bool:
    """A program with nothing but LoadLibrary does not look beside the plugin."""
    host = windows_host(case)
    images = (each.image for each in (host.objects if host else ()))
    own = (each for each in images if "runtime140" not in each.path.lower())
    return any(each.data.find(name) >= 0 for each in own for name in _STEERING)
