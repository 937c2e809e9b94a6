"""Members of a published wheel, read through HTTP range requests."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPResponse
from typing import Any
from urllib.error import HTTPError
from zipfile import ZipFile

from packaging.metadata import RawMetadata, parse_email

from opdoctor.formats.binary import Image
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.pe import PeImage

from .index import File, get

_CHUNK = 1 << 20


class _RemoteFile(io.RawIOBase):
    """Keeps one response open for as long as the reads follow each other."""

    def __init__(self, file: File) -> None:
        self._file, self._at = file, 0
        self._response: HTTPResponse | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        at = max(0, offset + (0, self._at, self._file.size)[whence])
        if at != self._at:
            self._hang_up()
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._file.size:
            return 0
        if self._response is None:
            self._response = get(self._file.url, Range=f"bytes={self._at}-")
            if self._at and self._response.status != 206:
                raise OSError(f"{self._file.url} does not answer range requests")
        count = self._response.readinto(buffer)
        self._at += count
        return count

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
        self._response = None


@contextmanager
def opened(file: File) -> Iterator[ZipFile]:
    with io.BufferedReader(_RemoteFile(file), _CHUNK) as stream, ZipFile(stream) as wheel:
        yield wheel


def members(wheel: ZipFile, pattern: str) -> list[str]:
    return [name for name in wheel.namelist() if re.search(pattern, name)]


def libraries(wheel: ZipFile, pattern: str) -> Iterator[tuple[str, Image]]:
    """Each is inflated whole: patchelf moves a library's names to its end."""
    for name in members(wheel, pattern):
        with wheel.open(name) as member, tempfile.NamedTemporaryFile() as copy:
            head = member.peek(4)  # type: ignore[attr-defined]
            if not head.startswith((b"\x7fELF", b"MZ")):
                continue
            shutil.copyfileobj(member, copy, _CHUNK)
            copy.flush()
            yield name, PeImage(copy.name) if head.startswith(b"MZ") else ElfImage(copy.name)


def metadata(file: File) -> RawMetadata:
    try:
        with get(f"{file.url}.metadata") as response:
            return parse_email(response.read())[0]
    except HTTPError:
        with opened(file) as wheel:
            return parse_email(wheel.read(members(wheel, r"^[^/]+\.dist-info/METADATA$")[0]))[0]
