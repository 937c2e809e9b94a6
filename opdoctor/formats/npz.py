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


def array_names(path: str) -> list[str]:
    """In the file's order. Raises `InputError` unless each is a whole array of numbers or text."""
    try:
        with open(path, "rb") as file:
            start = file.read(len(_MAGIC))
        if not start.startswith(b"PK"):
            raise InputError(say("npz-is-npy" if start == _MAGIC else "npz-not-one", path=path))
        with open_zip(path) as archive:
            faults = {each.filename: _fault(archive, each) for each in archive.infolist()}
    except (OSError, ArchiveError) as error:
        reason = error.strerror if isinstance(error, OSError) else error.args[0]
        raise InputError(say("npz-unreadable", path=path, reason=reason)) from None
    if not faults:
        raise InputError(say("npz-empty", path=path))
    for name, fault in faults.items():
        if fault:
            raise InputError(say(fault, path=path, name=name.removesuffix(".npy")))
    return [name.removesuffix(".npy") for name in faults]


def _fault(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> str | None:
    with open_member(archive, member) as content:
        try:
            dtype, count = _header(content)
        except (ValueError, SyntaxError, TypeError, KeyError, RecursionError):
            return "npz-not-an-array"
        left = member.file_size - content.tell()
    plain = re.fullmatch(r"[<>|=]?([biufcSU])(\d+)", dtype)
    if plain is None:
        return "npz-pickled" if "O" in dtype[:2] else "npz-odd-type"
    return "npz-cut" if left < count * int(plain[2]) * (4 if plain[1] == "U" else 1) else None


def _header(content: IO[bytes]) -> tuple[str, int]:
    start = content.read(len(_MAGIC) + 2)
    if start[:-2] != _MAGIC:
        raise ValueError
    length = int.from_bytes(content.read(2 if start[-2] == 1 else 4), "little")
    header = ast.literal_eval(content.read(min(length, _LONGEST_HEADER)).decode())
    if not all(isinstance(size, int) and size >= 0 for size in header["shape"]):
        raise ValueError
    return str(header["descr"]), math.prod(header["shape"])
