"""The target's files, which are this machine's or those below a sysroot."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from ..formats.elf import ElfImage
from ..formats.files import slashed
from ..formats.loadable import Defect, open_elf, open_pe

if TYPE_CHECKING:
    from ..formats.pe import PeImage

_MOST_LINKS = 40
LARGEST_READ = 64 << 20
RECORDED_ROOT = "recorded-root"
"""The name of the folder into which a snapshot is unpacked."""


class Files:
    """Every path that goes in or out is a path on this machine."""

    def __init__(self, sysroot: str | None = None) -> None:
        self.sysroot = slashed(os.path.realpath(sysroot)).rstrip("/") if sysroot else ""
        self._opened: dict[str, ElfImage | Defect] = {}
        self._opened_pe: dict[str, PeImage | Defect] = {}

    def at(self, target_path: str) -> str:
        """Where a path that the target spells is found here."""
        return self.sysroot + target_path if target_path.startswith("/") else target_path

    def holds(self, path: str) -> bool:
        """Whether a path lies in the sysroot."""
        return bool(self.sysroot) and f"{path}/".startswith(f"{self.sysroot}/")

    def covers(self, path: str) -> bool:
        """False where a snapshot cannot tell whether a library is there."""
        return True

    def as_spelt(self, path: str) -> str:
        """As a recorded machine spells it, to compare it with where an input lies here."""
        return path

    def place_of(self, path: str) -> str:
        """Equal for two paths to one file, also if one is a snapshot's."""
        return self.as_spelt(self.real(path))

    def real(self, path: str) -> str:
        """Follow links, without letting an absolute one leave the sysroot."""
        if not self.sysroot or not path.startswith(self.sysroot + "/"):
            return slashed(os.path.realpath(path))
        pending, done, links = path[len(self.sysroot) :].split("/")[::-1], "", 0
        while pending:
            part = pending.pop()
            step = done.rpartition("/")[0] if part == ".." else f"{done}/{part}"
            if part in ("", "."):
                continue
            if not os.path.islink(self.sysroot + step):
                done = step
                continue
            if (links := links + 1) > _MOST_LINKS:
                return path + "/"  # Names nothing that can be opened.
            destination = os.readlink(self.sysroot + step)
            done = "" if destination.startswith("/") else done
            pending += destination.split("/")[::-1]
        return self.sysroot + done

    def elf(self, path: str) -> ElfImage | Defect:
        if path not in self._opened:
            self._opened[path] = open_elf(self.real(path) if self.sysroot else path)
        return self._opened[path]

    def pe(self, path: str) -> PeImage | Defect:
        if path not in self._opened_pe:
            self._opened_pe[path] = open_pe(self.real(path) if self.sysroot else path)
        return self._opened_pe[path]

    def image(self, path: str) -> ElfImage | None:
        opened = self.elf(path)
        return opened if isinstance(opened, ElfImage) else None

    def read(self, path: str) -> bytes:
        """Empty if the file is missing, unreadable or past `LARGEST_READ`."""
        real = self.real(path)
        try:
            is_small = os.path.isfile(real) and os.path.getsize(real) <= LARGEST_READ
            return Path(real).read_bytes() if is_small else b""
        except OSError:
            return b""

    def text(self, path: str) -> str:
        return self.read(path).decode("utf-8-sig", errors="replace")
