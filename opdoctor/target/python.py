"""The target's Python: its real executable, its version and where it finds packages."""

from __future__ import annotations

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..formats.files import matching, slashed
from .files import Files

QUESTION = (
    "import sys; sys.path[0] or sys.path.pop(0); import json; "
    # On Windows a virtual environment's python.exe only starts the real one.
    "real = sys.platform == 'win32' and getattr(sys, '_base_executable', '') or sys.executable; "
    "print('\\n' + json.dumps([real, list(sys.version_info[:3]), sys.path]))"
)
_SECONDS_TO_ANSWER = 30
_ACTIVATED = (
    {"VIRTUAL_ENV": r"\Scripts\python.exe", "CONDA_PREFIX": r"\python.exe"}
    if os.name == "nt"
    else {"VIRTUAL_ENV": "/bin/python", "CONDA_PREFIX": "/bin/python"}
)


@dataclass(frozen=True)
class Python:
    command: str
    """What to run; a virtual environment's link, or a wrapper script."""
    executable: str
    version: tuple[int, ...]
    search_path: tuple[str, ...]

    @property
    def release(self) -> str:
        return ".".join(map(str, self.version[:2]))

    @property
    def is_free_threaded(self) -> bool:
        """Told by its own archive, since `PYTHONPATH` may name another build's folders."""
        return _free_threaded_archive(self.version) in map(os.path.basename, self.search_path)

    @property
    def implementation(self) -> str:
        name = os.path.basename(self.executable).lower()
        return next((each for each in ("PyPy", "GraalPy") if each.lower() in name), "CPython")

    @property
    def flavour(self) -> str:
        """What an extension module is built for: `3.14`, `3.14t` or `3.11 (PyPy)`."""
        if self.implementation != "CPython":
            return f"{self.release} ({self.implementation})"
        return self.release + "t" * self.is_free_threaded

    @property
    def prefix(self) -> Path:
        """Its environment's folder. On Windows, conda has python.exe at the top of that."""
        folder = Path(self.command).parent
        return folder if os.path.isdir(folder / "conda-meta") else folder.parent

    def has_inside(self, path: str) -> bool:
        return Path(path).resolve().is_relative_to(self.prefix.resolve())

    def searches(self, folder: str) -> bool:
        return os.path.realpath(folder) in map(os.path.realpath, self.search_path)

    def find(self, pattern: str) -> list[str]:
        """The matches in the first folder of the search path that has any."""
        matches = (matching(folder, pattern) for folder in self.search_path)
        return next(filter(None, matches), [])


def _free_threaded_archive(version: tuple[int, ...]) -> str:
    return "python" + "".join(map(str, version[:2])) + "t.zip"


def is_python(program: str) -> bool:
    name = os.path.basename(program)
    return bool(
        re.fullmatch(r"(platform-)?python[\d.]*[a-z]{0,2}|(?i:pythonw?[\d.]*t?\.exe)", name)
    )


def default_python(environ: Mapping[str, str], files: Files) -> str | None:
    if files.sysroot:
        paths = (files.at(f"{prefix}/bin/python3") for prefix in ("/usr/local", "/usr"))
        return next(filter(files.image, paths), None)
    for variable, inside in _ACTIVATED.items():
        if environ.get(variable) and os.path.isfile(path := environ[variable] + inside):
            return path
    # The offline archive's Python is no part of the user's machine.
    own = None if "opdoctor_bundled" in sys._xoptions else sys.executable
    if os.name != "nt":
        return shutil.which("python3", path=environ.get("PATH")) or own
    # Not `which`, which tries the working directory first. The Store's alias may only open a shop.
    folders = (each.strip('"') for each in environ.get("PATH", "").split(";") if each)
    paths = (os.path.join(each, "python.exe") for each in folders if "WindowsApps" not in each)
    return next(filter(os.path.isfile, paths), own)


def ask_python(command: str, environ: Mapping[str, str]) -> Python | None:
    import json
    import subprocess

    from ..probe.tether import tethered

    try:
        with tethered([command, "-B", "-c", QUESTION], environ) as child:
            lines = child.communicate(timeout=_SECONDS_TO_ANSWER)[0].splitlines()
        answers = [line for line in lines if line.startswith(b'["')]
        executable, version, search_path = json.loads(answers[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
        return None
    if Path(command).parent.name == "shims" and os.path.isfile(executable):
        command = executable  # A shim only chooses the Python, and is slow at it.
    real = slashed(os.path.realpath(executable))
    return Python(command, real, tuple(version), tuple(map(slashed, search_path)))


def read_python(command: str, environ: Mapping[str, str], files: Files) -> Python:
    """The same facts from the installation's layout, running nothing."""
    launcher = _behind_pyenv_shim(command, environ, files)
    executable = files.real(launcher)
    prefix, base = Path(launcher).parent.parent, Path(executable).parent.parent
    settings = files.text(str(prefix / "pyvenv.cfg"))
    if settings and (home := re.search(r"(?m)^home\s*=\s*([^\0\n]+?)\s*$", settings)):
        base = Path(files.at(home[1])).parent
    standard_libraries = matching(str(base), "lib*/python3.*/os.py")
    clues = " ".join([os.path.basename(executable), settings, *standard_libraries])
    named = re.search(r"(?:python|version(?:_info)?\s*=\s*)(\d)\.(\d+)", clues)
    version = (int(named[1]), int(named[2])) if named else ()

    name = "python" + ".".join(map(str, version))
    # Both builds can share a prefix, and the ordinary one then has the plain name.
    installed = {Path(each).parent.name for each in standard_libraries} & {name, f"{name}t"}
    is_free_threaded = installed == {f"{name}t"} or f"{name}t" in os.path.basename(executable)
    name += "t" * is_free_threaded
    sites = [f"{prefix}/lib*/{name}/site-packages"] if settings else []
    if not settings or re.search(r"include-system-site-packages\s*=\s*true", settings):
        sites += [f"{environ['HOME']}/.local/lib/{name}/site-packages"] if "HOME" in environ else []
        sites += [f"{base}/local/lib*/{name}/*-packages", f"{base}/lib*/{name}/site-packages"]
        sites += [f"{base}/lib/python3/dist-packages"]
    folders = list(filter(None, environ.get("PYTHONPATH", "").split(os.pathsep)))
    folders += [f"{base}/lib/{_free_threaded_archive(version)}"] * is_free_threaded
    for site in (found for pattern in sites for found in sorted(glob.glob(_only_stars(pattern)))):
        folders += [site, *_added_by_pth_files(site, files)]
    return Python(command, executable, version, tuple(dict.fromkeys(map(files.real, folders))))


def _only_stars(pattern: str) -> str:
    return "*".join(map(glob.escape, pattern.split("*")))


def _added_by_pth_files(site: str, files: Files) -> Iterator[str]:
    for path in matching(site, "*.pth"):
        for line in filter(None, map(str.strip, files.text(path).splitlines())):
            if os.path.isdir(folder := os.path.join(site, files.at(line))):
                yield folder


def _behind_pyenv_shim(command: str, environ: Mapping[str, str], files: Files) -> str:
    shims, name = Path(command).parent, Path(command).name
    if shims.name != "shims" or files.image(command):
        return command
    version_files = [folder / ".python-version" for folder in (Path.cwd(), *Path.cwd().parents)]
    choices = (files.text(str(path)) for path in (*version_files, shims.parent / "version"))
    chosen = environ.get("PYENV_VERSION") or next(filter(None, choices), "system")
    for version in re.split(r"[:\s]+", chosen.strip()):
        if found := matching(f"{shims.parent}/versions", f"{glob.escape(version)}*/bin/{name}"):
            return min(found, key=len)
    elsewhere = [part for part in environ.get("PATH", "").split(os.pathsep) if Path(part) != shims]
    return shutil.which(name, path=os.pathsep.join(elsewhere)) or command
