"""A log's bytes as text, in the encodings that terminals and Windows save it in."""

from __future__ import annotations

import os
import stat
from typing import BinaryIO

from ..errors import InputError
from ..text import say
from . import limits

LARGEST_LOG = 256 << 20
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "latin_1"]


def read_log(path: str) -> str:
    try:
        is_pipe = stat.S_ISFIFO(os.stat(path).st_mode)
        with open(path, "rb", opener=_open_pipe if is_pipe else None) as file:
            _refuse_if_too_large(os.fstat(file.fileno()).st_size, path)
            text = read_stream(file, path)
    except OSError as error:
        raise InputError(say("unreadable-path", path=path, reason=error.strerror)) from None
    if is_pipe and not text:
        raise InputError(limits.say("pipe-is-empty", path=path))
    return text


def read_stream(stream: BinaryIO, name: str) -> str:
    from charset_normalizer import from_bytes

    data = stream.read(LARGEST_LOG + 1)
    _refuse_if_too_large(len(data), name)
    # Colour codes and mangled names look like a wrong decoding, so no amount of them disqualifies.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    # A few characters score by chance: accents as GBK, and a Chinese name as Latin-1.
    best = min(readings, key=lambda each: min(map(_ENCODINGS.index, each.could_be_from_charset)))
    text = str(best)
    # Beside line feeds, a carriage return redraws a progress bar and ends no line.
    return text if "\n" in text else text.replace("\r", "\n")


def _open_pipe(path: str, flags: int) -> int:
    """Wait for a writer's output, as of `<(command)`, but not for a writer to come along."""
    if not hasattr(os, "O_NONBLOCK"):
        return os.open(path, flags)
    descriptor = os.open(path, flags | os.O_NONBLOCK)
    os.set_blocking(descriptor, True)
    return descriptor


def _refuse_if_too_large(size: int, name: str) -> None:
    if size > LARGEST_LOG:
        raise InputError(say("log-too-large", path=name, limit=LARGEST_LOG >> 20))
