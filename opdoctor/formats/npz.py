"""NumPy's .npz, as `--inputs` takes it. Only the headers are read, so nothing is unpickled."""

from __future__ import annotations

import ast
import math
import re
import zipfile
from typing import IO

from ..errors import InputError
from ..text import Catalogue
from .unpacking import ArchiveError, open_member, open_zip

say = Catalogue(__file__, "messages.toml")

_MAGIC = b"\x93NUMPY"
_LONGEST_HEADER = 10_000  # NumPy's own limit.


def array_names(path: str) -> dict[str, list[int]]:
    """With their shapes. Raises `InputError` unless each is a whole array of numbers or text."""
    try:
        with open(path, "rb") as file:
            start = file.read(len(_MAGIC))
        if not start.startswith(b"PK"):
            raise InputError(say("npz-is-npy" if start == _MAGIC else "npz-not-one", path=path))
        with open_zip(path) as archive:
            found = {each.filename: _examined(archive, each) for each in archive.infolist()}
    except (OSError, ArchiveError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.args[0]
        raise InputError(say("npz-unreadable", path=path, reason=reason)) from None
    if not found:
        raise InputError(say("npz-empty", path=path))
    for name, fault in found.items():
        if isinstance(fault, str):
            raise InputError(say(fault, path=path, name=name.removesuffix(".npy")))
    return {
        name.removesuffix(".npy"): each for name, each in found.items() if isinstance(each, list)
    }


def _examined(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> list[int] | str:
    """Its shape, or the key of what is wrong with it."""
    with open_member(archive, member) as content:
        try:
            dtype, shape = _header(content)
        except (ValueError, SyntaxError, TypeError, KeyError, RecursionError):
            return "npz-not-an-array"
        left = member.file_size - content.tell()
    plain = re.fullmatch(r"[<>|=]?([biufcSU])(\d+)", dtype)
    if plain is None:
        return "npz-pickled" if "O" in dtype[:2] else "npz-odd-type"
    size = math.prod(shape) * int(plain[2]) * (4 if plain[1] == "U" else 1)
    return "npz-cut" if left < size else shape


def _header(content: IO[bytes]) -> tuple[str, list[int]]:
    start = content.read(len(_MAGIC) + 2)
    if start[:-2] != _MAGIC:
        raise ValueError
    length = int.from_bytes(content.read(2 if start[-2] == 1 else 4), "little")
    header = ast.literal_eval(content.read(min(length, _LONGEST_HEADER)).decode())
    if not all(isinstance(size, int) and size >= 0 for size in header["shape"]):
        raise ValueError
    return str(header["descr"]), list(header["shape"])
