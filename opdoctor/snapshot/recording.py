"""Walk a machine's files, and note those that a snapshot is to hold."""

from __future__ import annotations

import fnmatch
import mmap
import os
import posixpath
import re
from collections.abc import Iterator

from .pe_skeleton import PeSkeleton
from .skeleton import Piece, Skeleton

LIBRARY_NAME = re.compile(r"\.so(\.|$)")
_MOST_LINKS = 40
_MOST_ENTRIES_OF_A_TREE = 500_000
_HEAD_OF_ANOTHER_FORMAT = 128
_NO_LIBRARIES_INSIDE = ("__pycache__", "include", "node_modules", ".git", ".venv")
_CPU_SUBFOLDERS = ("glibc-hwcaps", "tls", "haswell", "avx512_1", "x86_64", "aarch64", "v7l", "i686")


class Recording:
    """Every path is spelt as on the machine, and those that are noted lead through no link."""

    library_name = LIBRARY_NAME

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")
        self.links: dict[str, str] = {}
        self.folders: set[str] = set()
        self.listed: set[str] = set()
        """The folders whose libraries and subfolders were all noted, or that do not exist."""
        self.trees: set[str] = set()
        """The same, at any depth."""
        self.unreadable: set[str] = set()
        self.binaries: dict[str, tuple[int, list[Piece]]] = {}
        """The size of each, and the pieces that are kept."""
        self.excerpts: dict[str, list[bytes]] = {}
        self.known_as: dict[str, str] = {}
        """The file behind each path at which a binary was found."""
        self._searches: list[str] = []
        self._real: dict[str, str] = {"/": "/"}

    def on_disk(self, path: str) -> str:
        return self.root + path

    def spelt(self, native: str) -> str:
        """As a snapshot spells a path of the machine's."""
        return native

    def resolve(self, path: str, links_left: int = _MOST_LINKS) -> str:
        """Notes the links on the way. An absolute one stays inside the root."""
        if path not in self._real:
            parent, name = posixpath.split(path)
            parent = self.resolve(parent, links_left) if parent != path else "/"
            real = posixpath.normpath(posixpath.join(parent, name))
            if links_left and os.path.islink(self.on_disk(real)):
                written = posixpath.join(parent, os.readlink(self.on_disk(real)))
                folder, name = posixpath.split(written)
                folder = self.resolve(folder, links_left - 1)
                self.links[real] = posixpath.normpath(posixpath.join(folder, name))
                real = self.resolve(self.links[real], links_left - 1)
            self._real[path] = real
        return self._real[path]

    def read(self, path: str) -> bytes:
        """Empty if it is missing, unreadable or no plain file."""
        real = self.on_disk(self.resolve(path))
        try:
            if not os.path.isfile(real):
                return b""
            with open(real, "rb") as file:
                return file.read()
        except OSError:
            return b""

    def matching(self, folder: str, pattern: str) -> Iterator[str]:
        """As `glob`, where `**` is any number of folders."""
        part, _, rest = pattern.lstrip("/").partition("/")
        if part in ("", "."):
            yield folder
        elif part == "**":
            yield from self.matching(folder, rest)
            for entry in self._entries(folder) or ():
                if entry.is_dir(follow_symlinks=False):
                    yield from self.matching(posixpath.join(folder, entry.name), pattern)
        elif re.search(r"[*?\[]", part):
            names = (entry.name for entry in self._entries(folder) or ())
            for name in fnmatch.filter(names, part):
                yield from self.matching(posixpath.join(folder, name), rest)
        else:
            yield from self.matching(posixpath.join(folder, part), rest)

    def add_excerpt(self, path: str, keep: str) -> None:
        """The distinct matches of a pattern; with none, only that the file or folder exists."""
        real = self.resolve(path)
        if os.path.isdir(self.on_disk(real)):
            self.folders.add(real)
        elif os.path.exists(self.on_disk(real)):
            matches = re.finditer(keep.encode(), self.read(real)) if keep else ()
            self.excerpts.setdefault(real, []).extend(dict.fromkeys(each[0] for each in matches))

    def add_strings(self, real: str, keep: str) -> None:
        """Of a binary that was added. Each distinct match stays where it first occurs."""
        with open(self.on_disk(real), "rb") as file, self._mapped(file.fileno()) as data:
            found: dict[bytes, int] = {}
            for match in re.finditer(keep.encode(), data):
                found.setdefault(match[0], match.start())
        self.binaries[real][1].extend(Piece(offset, text) for text, offset in found.items())

    def add_binary(self, path: str) -> None:
        real = self.resolve(path)
        if real not in self.binaries and os.path.isfile(self.on_disk(real)):
            try:
                self._read_binary(real, posixpath.dirname(path))
            except OSError:
                self.unreadable.add(real)
        if real in self.binaries:
            self.known_as[path] = real

    def add_folder(self, path: str) -> None:
        real = self.resolve(path)
        entries = None if real in self.listed else self._entries(real)
        if entries is None:
            return
        self.listed.add(real)
        self.folders.update([real] if os.path.isdir(self.on_disk(real)) else [])
        for entry in entries:
            inside = posixpath.join(path, entry.name)
            if self.library_name.search(entry.name):
                self.add_binary(inside)
            if os.path.isdir(self.on_disk(self.resolve(inside))):
                self.folders.add(self.resolve(inside))
                if entry.name in _CPU_SUBFOLDERS:
                    self.add_tree(inside)

    def add_tree(self, path: str) -> None:
        top, seen = self.resolve(path), 0
        if top in self.trees:
            return
        self.trees.add(top)
        self.folders.update([top] if os.path.isdir(self.on_disk(top)) else [])
        queue = [top]
        for folder in queue:
            entries = self._entries(folder)
            seen += len(entries or ())
            if entries is None or seen > _MOST_ENTRIES_OF_A_TREE:
                self.unreadable.add(folder)
                continue
            for entry in entries:
                inside = posixpath.join(folder, entry.name)
                if entry.is_dir(follow_symlinks=False):
                    queue += [] if entry.name in _NO_LIBRARIES_INSIDE else [inside]
                elif self.library_name.search(entry.name):
                    self.add_binary(inside)
                elif entry.is_symlink() and os.path.isdir(self.on_disk(self.resolve(inside))):
                    self.add_folder(inside)

    def follow_search_paths(self) -> None:
        """Add the folders in which the binaries so far look for what they need."""
        while self._searches:
            self.add_folder(self._searches.pop())

    def _read_binary(self, real: str, found_in: str) -> None:
        with open(self.on_disk(real), "rb") as file:
            size, head = os.fstat(file.fileno()).st_size, file.read(_HEAD_OF_ANOTHER_FORMAT)
            if head.startswith(b"MZ") and self.library_name is not LIBRARY_NAME:
                with self._mapped(file.fileno()) as data:
                    self.binaries[real] = size, PeSkeleton(data).pieces
                return
            if not head.startswith(b"\x7fELF"):
                self.binaries[real] = (
                    size,
                    [Piece(0, head if self.library_name.search(real) else head[:2])],
                )
                return
            with self._mapped(file.fileno()) as data:
                skeleton = Skeleton(data)
        self.binaries[real] = size, skeleton.pieces
        for entry in skeleton.search_path:
            for origin in (found_in, posixpath.dirname(real)):
                folder = entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin)
                self._searches += [folder] if folder.startswith("/") else []
        for path in skeleton.needed:
            if path.startswith("/"):
                self.add_binary(path)
                self._searches.append(posixpath.dirname(self.resolve(path)))

    def _entries(self, folder: str) -> list[os.DirEntry[str]] | None:
        """None if it cannot be told what the folder holds."""
        try:
            return sorted(
                os.scandir(self.on_disk(self.resolve(folder))), key=lambda each: each.name
            )
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError:
            return None

    @staticmethod
    def _mapped(descriptor: int) -> mmap.mmap:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
