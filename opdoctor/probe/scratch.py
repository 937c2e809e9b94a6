"""Choose where temporary files go: a folder with room, from which code can be loaded."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ..cache import cache_folder
from ..errors import HinderedError
from .hindrance import hindrance_behind, say

_USUAL = ("/tmp", "/var/tmp", "/dev/shm") if os.name == "posix" else ()
_ENOUGH_ROOM, _ENOUGH_FILES = 64 << 20, 1000


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Raises `HinderedError`."""
    # Windows cannot remove a file that is still mapped.
    return tempfile.TemporaryDirectory(
        prefix="opdoctor-", dir=temporary_root(), ignore_cleanup_errors=True
    )


def temporary_root() -> str:
    """The first place without a flaw, or else the best. Raises `HinderedError`."""
    flawed, errors = {}, []
    for place in _places():
        try:
            flawed[place] = _flaws(place)
        except OSError as error:
            errors.append(OSError(error.errno, error.strerror, place))
            continue
        if not any(flawed[place]):
            return place
    if flawed:
        return min(flawed, key=flawed.__getitem__)
    otherwise = say("hindered", cause=say("no-folder"), symptom=errors[0])
    raise HinderedError(hindrance_behind(errors[0]) or otherwise)


def usable_tmpdir(environ: Mapping[str, str]) -> dict[str, str]:
    """For a child, which would stumble over the folder that opdoctor has passed over."""
    if not _USUAL:  # Windows has none of those flaws.
        return {}
    theirs = os.path.abspath(environ.get("TMPDIR") or _USUAL[0])
    with suppress(OSError):
        if not any(_flaws(theirs)):
            return {}
    with suppress(HinderedError):
        return {"TMPDIR": temporary_root()}
    return {}


def is_noexec(folder: str) -> bool:
    return hasattr(os, "statvfs") and bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))


def _places() -> Iterator[str]:
    """Unlike `tempfile`, never the working directory, which is the user's."""
    named = (*map(os.environ.get, ("TMPDIR", "TEMP", "TMP")), tempfile.tempdir)
    yield from map(os.path.abspath, filter(None, (*named, *_USUAL)))
    last = cache_folder(os.environ, "temporary")
    with suppress(OSError):
        last.mkdir(parents=True, exist_ok=True)
    yield str(last)


def _flaws(place: str) -> tuple[bool, ...]:
    """The worst first. Raises `OSError` if nothing can be written there."""
    with tempfile.TemporaryFile(dir=place) as file:
        file.write(b"x")
    # The loader splits its lists of paths at these.
    splits = os.name == "posix" and bool(re.search(r"[:;\s]", place))
    return is_noexec(place), _is_nearly_full(place), splits


def _is_nearly_full(place: str) -> bool:
    if not hasattr(os, "statvfs"):
        return False
    disk = os.statvfs(place)
    # A file system without a fixed number of inodes gives 0.
    lacks_inodes = disk.f_files > 0 and disk.f_favail < _ENOUGH_FILES
    return lacks_inodes or disk.f_bavail * disk.f_frsize < _ENOUGH_ROOM
