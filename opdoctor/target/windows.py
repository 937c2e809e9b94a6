"""A Windows machine, as far as its loader is concerned."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..formats.binary import Machine
from ..formats.files import slashed
from .files import Files

_MACHINES = {
    0x14C: Machine("i386", 32),
    0x1C4: Machine("arm", 32),
    0x8664: Machine("x86_64"),
    0xAA64: Machine("aarch64"),
}
_HEADERS = 4096


@dataclass
class Windows:
    """Every path is one on this machine, with slashes."""

    files: Files
    machine: Machine
    """That of the host's process."""
    program: str | None
    """The host. For a virtual environment it is the python.exe that its launcher starts."""
    root: str | None = None
    """The Windows folder. None where only the program's own files are at hand."""
    path: tuple[str, ...] | None = None
    """The folders on `PATH`, if they are known."""
    known_dlls: frozenset[str] = frozenset()
    """Those that the registry lists, in lower case."""
    version: str | None = None
    is_wine: bool = False
    """Wine loads a DLL that imports a missing function, where Windows refuses to."""
    _listings: dict[str, dict[str, str]] = field(default_factory=dict, repr=False)

    @property
    def system_folder(self) -> str | None:
        """Where the host's process gets System32's files from."""
        if self.root is None:
            return None
        # Windows shows a 32-bit opdoctor the real System32 under another name.
        names = ("SysWOW64" if self.machine.bits == 32 else "Sysnative", "System32")
        return next(filter(None, (self.find(self.root, name) for name in names)), None)

    @property
    def description(self) -> str:
        details = ", ".join(filter(None, (self.version, "Wine" * self.is_wine)))
        return f"Windows {self.machine}" + (f" ({details})" if details else "")

    def find(self, folder: str, name: str) -> str | None:
        """The file or folder of that name, in whatever case it is written."""
        if folder not in self._listings:
            self._listings[folder] = listing(folder)
        found = self._listings[folder].get(name.lower())
        return f"{slashed(folder).rstrip('/')}/{found}" if found else None


def listing(folder: str) -> dict[str, str]:
    """The names in a folder, by their lower case."""
    try:
        return {name.lower(): name for name in os.listdir(folder)}
    except (OSError, ValueError):
        return {}


def in_any_case(path: str) -> str:
    """As it is written on a disk that minds case, if it is there."""
    parent, name = os.path.split(path)
    if not name or os.path.lexists(path):
        return path
    parent = in_any_case(parent)
    return slashed(os.path.join(parent, listing(parent).get(name.lower(), name)))


def machine_of(program: str) -> Machine | None:
    """None unless it is a Windows program."""
    try:
        with open(program if os.path.isfile(program) else os.devnull, "rb") as file:
            head = file.read(_HEADERS)
        signature, number = struct.unpack_from("<4sH", head, struct.unpack_from("<I", head, 60)[0])
    except (OSError, struct.error):
        return None
    return _MACHINES.get(number) if head[:2] + signature == b"MZPE\0\0" else None


def folders_in(value: str, files: Files) -> tuple[str, ...]:
    """Those of a list such as `PATH`."""
    entries = filter(None, (each.strip().strip('"') for each in value.split(";")))
    return tuple(dict.fromkeys(re.sub(r"(?<=[^:/])/+$", "", slashed(files.at(x))) for x in entries))


def find_windows(files: Files, program: str | None, environ: Mapping[str, str]) -> Windows | None:
    """This machine, or as much as the folder of a Windows program shows of another."""
    if os.name == "nt" and not files.sysroot:
        from ..snapshot.windows_facts import windows_facts

        return windows_from(windows_facts(), files, program, environ)
    machine = machine_of(program) if program else None
    root = in_any_case(f"{files.sysroot}/Windows") if files.sysroot else ""
    found = root if os.path.isdir(root) else None
    return Windows(files, machine, program, found) if machine else None


def windows_from(
    facts: Mapping[str, Any], files: Files, program: str | None, environ: Mapping[str, str]
) -> Windows:
    root = slashed(facts["root"])
    programs = filter(None, (program, in_any_case(f"{root}/System32/kernel32.dll")))
    machine = next(filter(None, map(machine_of, programs)), Machine("x86_64"))
    path, known = folders_in(environ.get("PATH", ""), files), frozenset(facts["known_dlls"])
    return Windows(files, machine, program, root, path, known, facts["version"], facts["is_wine"])
