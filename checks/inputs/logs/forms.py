"""A message as its program's source spells it, such as `{library}: invalid ELF header`."""

from __future__ import annotations

import re
from functools import cache

from .cues import cue_of

_IN_PATH = r"""[^\s'"`():,;\[\]<>=|&*，。：；（）]"""
_PATH = rf"(?:[a-z]:(?=[\\/]))?{_IN_PATH}{{1,500}}"
_NAME = r"[a-z_][\w.:>/+-]{0,200}(?<=\w)"
# What a placeholder matches. Every repeat is bounded, so that no text makes a search slow.
PLACEHOLDERS = {
    "library": _PATH,
    "plugin": _PATH,
    "spaced_path": r"""[^'"`\n]{1,500}?""",
    "dll": r"""[^'"`\n]{1,500}?\.(?:dll|pyd|exe)\b""",
    "msvc": r"[?\w][?@$\w]{0,4095}",
    "symbol": r"[a-z_][\w$]{0,4095}",
    "signature": r"[^'`\n]{1,2000}",
    "quoted": r'[^"\n]{1,2000}',
    "op": _NAME,
    "module": r"[a-z_][\w.]{0,200}(?<=\w)",
    "word": r"[\w-]{1,200}",
    "version": r"\w[\w.+-]{0,80}(?<=\w)",
    "digest": r"[\da-f]{32,40}",
    "number": r"-?\d{1,10}",
}
_GAP = r"[\s\S]{0,400}?"
_QUOTE = r"""[\\'"`]{0,3}"""
_WORD_OR_SIGN = re.compile(r"[a-z]+|.")
_TOKEN = re.compile(r"(\{[\w:.]+\})")


class Form:
    """`{name}` or `{name:placeholder}` captures, `{...}` skips, and `'` is any quote or none."""

    def __init__(self, spelling: str) -> None:
        self.spelling = spelling
        self.cue = max(map(cue_of, _TOKEN.split(spelling)[::2]), key=len)
        """Letters that every text with this message holds."""

    def pattern(self, broken_words: frozenset[str] = frozenset()) -> re.Pattern[str]:
        """For a text in lower case, where these words may have a line break inside."""
        spelling = self.spelling.lower()
        return _compiled(spelling, broken_words.intersection(_WORD_OR_SIGN.findall(spelling)))


@cache
def _compiled(spelling: str, broken_words: frozenset[str]) -> re.Pattern[str]:
    pieces = _TOKEN.split(spelling)
    parts = [
        _placeholder(piece) if index % 2 else _literal(piece, broken_words)
        for index, piece in enumerate(pieces)
    ]
    start = "" if pieces[0] else _start_of(pieces[1])
    return re.compile(start + "".join(parts), re.ASCII)


def _literal(text: str, broken_words: frozenset[str]) -> str:
    """Allowing a break after every letter would make a pattern several times as slow to compile."""

    def spelt(part: str) -> str:
        if part in broken_words:
            return r"\n?".join(part)
        return _QUOTE if part == "'" else re.escape(part)

    phrases = (map(spelt, _WORD_OR_SIGN.findall(phrase)) for phrase in text.split(" "))
    return r"\s?".join(map(r"\n?".join, phrases))


def _placeholder(token: str) -> str:
    if token == "{...}":
        return _GAP
    name, _, kind = token[1:-1].partition(":")
    return f"(?P<{name}>{PLACEHOLDERS[kind or name]})"


def _start_of(token: str) -> str:
    """A leading placeholder is tried once for each word of the text, not at each letter."""
    kind = token[1:-1].rpartition(":")[2]
    return f"(?<!{_IN_PATH})" if PLACEHOLDERS[kind] == _PATH else r"(?<![\w.-])"
