"""What the readers share: mapping a file, and saying that it is damaged."""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager


class MalformedError(ValueError):
    """The file breaks its format's rules."""


class TruncatedError(MalformedError):
    def __init__(self, needed: int) -> None:
        super().__init__(f"needs {needed} bytes")
        self.needed = needed


def map_file(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def c_string(data: mmap.mmap | bytes, start: int) -> bytes:
    end = data.find(b"\0", start)
    if end < 0:
        raise MalformedError("unterminated string")
    return data[start:end]


def decoded(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")


def encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def strings_containing(
    data: mmap.mmap | bytes, start: int, end: int, fragment: bytes
) -> Iterator[tuple[int, bytes]]:
    """The NUL-terminated strings of a table that hold `fragment`, with their offsets in it."""
    position = start
    while (hit := data.find(fragment, position, end)) >= 0:
        first = max(data.rfind(b"\0", start, hit) + 1, start)
        position = data.find(b"\0", hit, end)
        if position < 0:
            return
        yield first - start, data[first:position]
        position += 1


@contextmanager
def bounds_checked() -> Iterator[None]:
    """Turn a read outside the file into `MalformedError`."""
    try:
        yield
    except MalformedError:
        raise
    except (struct.error, LookupError, OverflowError, ValueError) as error:
        raise MalformedError(str(error)) from error
