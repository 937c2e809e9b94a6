"""Record a Windows machine. Its drives become folders: `C:\\x` is `/C/x`."""

from __future__ import annotations

import posixpath
import re

from .recording import Recording

DLL_NAME = re.compile(r"(?i)\.(dll|pyd)$")


def below_drives(native: str) -> str:
    """A path that is not absolute stays as it is."""
    path = re.sub(r"^//\?/(UNC(?=/))?", lambda x: "/" if x[1] else "", native.replace("\\", "/"))
    if re.match(r"[A-Za-z]:(/|$)", path):
        return ("/" + path[0].upper() + posixpath.normpath("/" + path[2:].lstrip("/"))).rstrip("/")
    return posixpath.normpath("/UNC" + path[1:]) if path.startswith("//") else native


def with_drive(path: str) -> str:
    """The reverse, with slashes."""
    return re.sub(r"^/(?:([A-Z])|UNC)(?![\w.-])/?", lambda x: f"{x[1]}:/" if x[1] else "//", path)


class WindowsRecording(Recording):
    """A junction is recorded as the folder that it shows, so that unpacking needs no links."""

    library_name = DLL_NAME

    def __init__(self) -> None:
        super().__init__("")
        self._named: set[str] = set()

    def on_disk(self, path: str) -> str:
        native = with_drive(path)
        return "" if native == path else native

    def spelt(self, native: str) -> str:
        path = below_drives(native)
        return self.resolve(path) if path != native else ""

    def resolve(self, path: str, links_left: int = 0) -> str:
        """In the case that the disk has, since the snapshot may be opened where that matters."""
        key = posixpath.normpath(path).lower()
        if key not in self._real:
            parent, name = posixpath.split(posixpath.normpath(path))
            parent = self.resolve(parent)
            if parent not in self._named:
                self._named.add(parent)
                for entry in self._entries(parent) or ():
                    inside = posixpath.join(parent, entry.name)
                    self._real[inside.lower()] = inside
            self._real.setdefault(key, posixpath.join(parent, name))
        return self._real[key]
