"""Python packages as inputs: a wheel, a package's folder, or a project that holds one."""

from __future__ import annotations

import os
import shutil
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..formats.files import matching
from ..target.distributions import distributions_in, is_public_module
from ..target.python import Python
from ..text import say

PROJECT_FILES = ("setup.py", "pyproject.toml")


class Package(NamedTuple):
    path: str
    """As the user wrote it."""
    folder: str
    root: str
    """Where Python must search to import it."""
    modules: tuple[str, ...]
    is_wheel: bool = False
    beside: tuple[str, ...] = ()
    """Other folders and files of its distribution, whose libraries are judged as its own."""

    def holds(self, location: str) -> bool:
        own = (start for each in (self.folder, *self.beside) for start in _spellings(each))
        return os.path.join(os.path.normpath(location), "").startswith(tuple(own))

    def is_installed_in(self, python: Python | None) -> bool:
        return python is not None and python.searches(self.root)


@lru_cache(maxsize=4096)
def _spellings(path: str) -> tuple[str, ...]:
    """An environment is often reached through a link, and the loader finds its real folders."""
    real = os.path.realpath(path) if os.path.isabs(path) else path
    return tuple(os.path.join(os.path.normpath(each), "") for each in (path, real))


def package_at(path: str) -> Package | None:
    """A folder with an `__init__.py`, or a wheel that someone has unpacked."""
    folder = root = Path(os.path.abspath(path))
    while os.path.isfile(root / "__init__.py") and root.name.isidentifier():
        root = root.parent
    if root != folder:
        return Package(path, str(folder), str(root), (".".join(folder.relative_to(root).parts),))
    wheels = distributions_in(path) if os.path.isdir(path) else []
    return Package(path, str(folder), str(folder), wheels[0].modules) if len(wheels) == 1 else None


def project_packages(path: str) -> list[Package]:
    if not any(os.path.isfile(os.path.join(path, name)) for name in PROJECT_FILES):
        return []
    found = (each for below in ("*", "src/*") for each in matching(path, f"{below}/__init__.py"))
    folders = sorted(map(os.path.dirname, found))
    public = (each for each in folders if is_public_module(os.path.basename(each)))
    return list(filter(None, map(package_at, public)))


def folders_of(module: str, python: Python | None) -> list[str]:
    """Each copy of a module's top-level package, in the order in which `python -c` finds them."""
    roots = (os.getcwd(), *(python.search_path if python else ()))
    folders = (os.path.join(root, module.partition(".")[0]) for root in roots)
    return list(dict.fromkeys(each for each in folders if os.path.isfile(f"{each}/__init__.py")))


def find_package(module: str, python: Python | None) -> str:
    if not (folders := folders_of(module, python)):
        raise InputError(
            say("no-such-package", module=module, python=python.command if python else "Python")
        )
    return folders[0]


def unpack_wheel(path: str, cleanup: ExitStack) -> Package:
    """Into a temporary folder, laid out as pip would install it. Raises `ArchiveError`."""
    from ..formats.unpacking import unpack_zip
    from ..probe.scratch import temporary_folder

    folder = cleanup.enter_context(temporary_folder())
    unpack_zip(path, folder)
    for scheme in Path(folder).glob("*.data/*/"):
        if scheme.name in ("purelib", "platlib"):
            shutil.copytree(scheme, folder, dirs_exist_ok=True, copy_function=os.replace)
    modules = tuple(name for each in distributions_in(folder) for name in each.modules)
    return Package(path, folder, folder, modules, is_wheel=True)
