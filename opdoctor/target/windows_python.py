"""A Python for Windows, read from its layout: python.org's, the embedded one, a venv or conda's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PureWindowsPath

from ..formats.files import slashed
from .files import Files
from .python import Python
from .windows import folders_in, in_any_case, listing


def read_windows_python(command: str, environ: Mapping[str, str], files: Files) -> Python:
    prefix, settings = _virtual_environment(command, files)
    executable = _started_by(command, files)
    base = os.path.dirname(executable)
    names = " ".join(sorted(listing(base).values()))
    found = re.search(r"(?m)^version(?:_info)?\s*=\s*(\d)\.(\d+)", settings)
    found = found or re.search(r"(?i)\bpython(\d)(\d+)t?\.dll", names)
    version = (int(found[1]), int(found[2])) if found else ()
    digits = "".join(map(str, version))
    # Both builds can share a folder, and the ordinary one then has the plain name.
    is_free_threaded = f"python{digits}t.dll" in names and (
        f"python{digits}.dll" not in names or executable.endswith("t.exe")
    )
    if fixed := files.text(f"{base}/python{digits}._pth"):  # It replaces the whole search path.
        folders = list(_listed_folders(fixed, base, files))
        sites = [f"{base}/Lib/site-packages"] * bool(re.search(r"(?m)^import site", fixed))
    else:
        folders = list(folders_in(environ.get("PYTHONPATH", ""), files))
        folders += [f"{base}/python{digits}t.zip"] * is_free_threaded + [f"{base}/DLLs"]
        sites = [f"{prefix}/Lib/site-packages"] if settings else []
        if not settings or re.search(r"include-system-site-packages\s*=\s*true", settings):
            if "APPDATA" in environ and not environ.get("PYTHONNOUSERSITE"):
                sites.append(f"{environ['APPDATA']}/Python/Python{digits}/site-packages")
            sites.append(f"{base}/Lib/site-packages")
    for site in filter(os.path.isdir, map(in_any_case, sites)):
        folders.append(site)
        for name in sorted(each for each in listing(site).values() if each.endswith(".pth")):
            folders += _listed_folders(files.text(f"{site}/{name}"), site, files)
    return Python(command, executable, version, tuple(dict.fromkeys(map(files.real, folders))))


def _started_by(command: str, files: Files) -> str:
    """A virtual environment's python.exe only starts the real one, if that can be found."""
    prefix, settings = _virtual_environment(command, files)
    if home := re.search(r"(?m)^home\s*=\s*([^\0\n]+?)\s*$", settings):
        named = re.search(r"(?m)^(?:base-)?executable\s*=\s*([^\0\n]+?)\s*$", settings)
        name = PureWindowsPath(named[1]).name if named else "python.exe"
        if real := seen_from(prefix, f"{home[1]}/{name}", files):
            return files.real(real)
    return files.real(command)


def _virtual_environment(command: str, files: Files) -> tuple[str, str]:
    prefix = slashed(os.path.dirname(os.path.dirname(command)))
    return prefix, files.text(f"{prefix}/pyvenv.cfg")


def _listed_folders(text: str, folder: str, files: Files) -> Iterator[str]:
    for line in filter(None, map(str.strip, text.splitlines())):
        if not line.startswith(("#", "import ")) and (found := seen_from(folder, line, files)):
            yield found


def seen_from(folder: str, written: str, files: Files) -> str | None:
    """A path that a file in the folder names. Seen from elsewhere, its drive is a folder above."""
    path = PureWindowsPath(written)
    if os.name == "nt" or not path.anchor:
        places = [os.path.join(folder, files.at(path.as_posix()))]
    else:
        inside = "/".join(path.parts[1:])
        drives = [*map(str, Path(folder).parents), f"/mnt/{path.drive[:1].lower()}"]
        places = [os.path.join(drive, inside) for drive in drives]
    return next(filter(os.path.exists, (in_any_case(os.path.normpath(x)) for x in places)), None)
