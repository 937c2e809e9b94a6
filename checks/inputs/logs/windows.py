"""Which system wrote a message, and which of Windows' errors it is, in any language."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from opdoctor.text import Catalogue

from .messages import Clues
from .origin import system_of
from .pasting import as_printed

_WORDS = Catalogue(__file__, "windows_errors.toml")
_NUMBER = re.compile(r"(?i)\b(?:Win)?error(?: code)?:? ?(\d{1,5})\b(?!\.\d)")
_HRESULT = re.compile(r"(?i)0x8007([\da-f]{4})\b")
_ESCAPES = re.compile(r"\\x[\da-f]{2}|\\u[\da-f]{4}")
_DROPPED = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\xad'’]")
_FEWEST_SIGNS = 4


def windows_clues(context: Clues) -> Iterator[tuple[str, str]]:
    line = context["line"]
    system = system_of(line) or system_of(context["near"])
    yield "search_path", "PATH" if system == "Windows" else "LD_LIBRARY_PATH"
    if system == "Windows":
        yield "system", system
        # A console may have broken the line after the colon.
        following = context["after"].partition("\n")[2].partition("\n")[0]
        said = line + following * line.endswith(":")
        yield "windows_error", context.get("number") or _error_in(said)


def _error_in(line: str) -> str:
    """Its number; empty if that cannot be told."""
    if found := _NUMBER.search(line):
        return found[1]
    if found := _HRESULT.search(line):
        return str(int(found[1], 16))
    plain, errors = _plain(line), _WORDS.tables["error"]
    for number, error in errors.items():
        if any(_plain(phrase) in plain for phrase in error.get("says", ())):
            return str(number)
    if not line.isascii() or "??" in line or _ESCAPES.search(line):
        garbled = [spelling for spelling in _garbled() if spelling in plain]
        if len(numbers := _garbled().get(max(garbled, key=len, default=""), ())) == 1:
            return next(iter(numbers))
    said = re.split(r"DLL load failed[^:]*:", line)[-1]
    marked = (each for each in errors if re.search(errors[each].get("mark", "(?!)"), said))
    return next(marked, "")


def _plain(text: str) -> str:
    return " ".join(_DROPPED.sub("", as_printed(text)).split()).lower()


@cache
def _garbled() -> dict[str, set[str]]:
    """What each phrase becomes when it is written in one encoding and read in another."""
    spellings: dict[str, set[str]] = {}
    for number, error in _WORDS.tables["error"].items():
        for phrase in (each for each in error.get("says", ()) if not each.isascii()):
            for spelling in map(_plain, _misreadings(phrase)):
                # Of one that is all lost, the lengths of the words may still tell.
                if len(set(spelling)) >= _FEWEST_SIGNS or spelling.count(" ") > 2:
                    spellings.setdefault(spelling, set()).add(number)
    return spellings


def _misreadings(phrase: str) -> Iterator[str]:
    yield from (ascii(phrase)[1:-1], phrase.encode("ascii", "replace").decode())
    encodings = _WORDS.tables["encodings"]
    for written in encodings:
        with suppress(UnicodeEncodeError):
            raw = phrase.encode(written)
            yield from (repr(raw)[2:-1], raw.decode(errors="backslashreplace"))
            for read in encodings:
                text = raw.decode(read, "replace")[:-1]  # Its last byte may pair with the next.
                yield from (text, text.replace("\ufffd", "?"), text.replace("\ufffd", ""))
