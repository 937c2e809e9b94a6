"""Unpack a snapshot into a root folder of hollow files, which the checks read like a sysroot."""

from __future__ import annotations

import errno
import json
import os
import posixpath
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from ..errors import InputError
from ..formats.unpacking import MOST_MEMBERS, ArchiveLimitError, open_member, open_zip
from . import say
from .collecting import FORMAT, LARGEST_PIECE, MANIFEST, PIECE_HEADER

LARGEST_MANIFEST = 32 << 20
LARGEST_CONTENT = 4 << 30
LARGEST_FILE = 32 << 30
_DAMAGE = (
    zipfile.BadZipFile, struct.error, zlib.error, EOFError, NotImplementedError, RuntimeError,
    ValueError, LookupError, TypeError, AttributeError, OverflowError,
    FileExistsError, NotADirectoryError, IsADirectoryError,
)  # fmt: skip


def restore(path: str, root: Path) -> dict[str, Any]:
    """Returns what the snapshot says beside its files. An `OSError` is about `root`."""
    try:
        manifest = _manifest(path)
        machine = _machine(manifest)
        # Not `open_zip`, which would take a full disk for damage.
        with zipfile.ZipFile(path) as archive:
            _make_files(archive, manifest, root)
        _make_links(manifest["links"], root)
    except InputError:
        raise
    except ArchiveLimitError:
        raise _too_large(path) from None
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise InputError(say("damaged", path=path, reason=reason)) from None
    return machine


def _manifest(path: str) -> dict[str, Any]:
    with open_zip(path) as archive, open_member(archive, archive.getinfo(MANIFEST)) as member:
        members, text = archive.infolist(), member.read(LARGEST_MANIFEST + 1)
    if any(
        each.header_offset < 0 or each.compress_type != zipfile.ZIP_DEFLATED for each in members
    ):
        raise ValueError("a member of another kind")
    if len(text) > LARGEST_MANIFEST:
        raise _too_large(path)
    manifest: dict[str, Any] = json.loads(text)
    if manifest["format"] > FORMAT:
        version = manifest.get("tool_version", "?")
        raise InputError(
            say("newer", path=path, format=manifest["format"], version=version, known=FORMAT)
        )
    paths = sum(len(manifest[key]) for key in ("files", "links", "folders"))
    if paths > MOST_MEMBERS or sum(each.file_size for each in members) > LARGEST_CONTENT:
        raise _too_large(path)
    return manifest


def _too_large(path: str) -> InputError:
    return InputError(say("too-large", path=path, paths=MOST_MEMBERS, size=LARGEST_CONTENT >> 30))


def _machine(manifest: dict[str, Any]) -> dict[str, Any]:
    """With every value in its type, since the file may be a stranger's."""
    python, windows = manifest["python"], manifest.get("windows")
    return {
        "windows": {
            "root": _checked(windows["root"]),
            "version": _text(windows["version"]),
            "is_wine": bool(windows["is_wine"]),
            "known_dlls": list(map(_text, windows["known_dlls"])),
        }
        if windows
        else None,
        "is_image": bool(manifest["is_image"]),
        "python": {
            "command": _checked(python["command"]),
            "executable": _checked(python["executable"]),
            "version": [int(part) for part in python["version"]],
            "search_path": [_checked(each) for each in python["search_path"] if each[:1] == "/"],
        }
        if python
        else None,
        **{
            key: {name: _text(value) for name, value in manifest[key].items()}
            for key in ("environ", "answers")
        },
        **{key: list(map(_checked, manifest[key])) for key in ("listed", "trees", "unreadable")},
    }


def _make_files(archive: zipfile.ZipFile, manifest: dict[str, Any], root: Path) -> None:
    files = [(_checked(path), size) for path, size in manifest["files"]]
    parents = (
        posixpath.dirname(path) for path in (*dict(files), *map(_checked, manifest["links"]))
    )
    for folder in sorted({"/", *map(_checked, manifest["folders"]), *parents}):
        os.makedirs(f"{root}{folder}", exist_ok=True)
    names = set(archive.namelist())
    for index, (path, size) in enumerate(files):
        if not 0 <= size <= LARGEST_FILE:
            raise ValueError(f"the size of {path}")
        with open(f"{root}{path}", "wb") as file:
            file.truncate(size)
            if size or str(index) in names:
                with archive.open(str(index)) as member:
                    _copy_pieces(member, file, size)


def _copy_pieces(member: IO[bytes], file: IO[bytes], size: int) -> None:
    while header := member.read(PIECE_HEADER.size):
        offset, length, columns = PIECE_HEADER.unpack(header)
        if offset + length > size or length > LARGEST_PIECE:
            raise ValueError("a piece lies outside its file")
        content = bytearray(length)
        for column in range(columns):
            wanted = len(range(column, length, columns))
            if len(cells := member.read(wanted)) < wanted:
                raise EOFError("a piece is cut short")
            content[column::columns] = cells
        file.seek(offset)
        file.write(content)


def _make_links(links: dict[str, str], root: Path) -> None:
    """Last, and relative, so that nothing is written through one and none leaves the root."""
    for path, destination in links.items():
        relative = posixpath.relpath(_checked(destination), posixpath.dirname(_checked(path)))
        os.symlink(relative, link := f"{root}{_checked(path)}")
        if not os.path.lexists(link):  # Some file systems only pretend.
            raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))


def _checked(path: str) -> str:
    parts = _text(path).split("/")
    if (
        parts[0]
        or "\\" in path
        or len(path) > 3000
        or any(len(os.fsencode(p)) > 255 for p in parts)
    ):
        raise ValueError(f"the path {path}")
    return posixpath.normpath("/" + path.lstrip("/"))


def _text(value: str) -> str:
    if "\0" in value or not isinstance(value, str):
        raise TypeError("a value that is no text")
    os.fsencode(value)
    return value
