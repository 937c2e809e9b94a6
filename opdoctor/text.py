"""Translatable text: every sentence of a report is a catalogue key with parameters."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from .privacy import excerpt, shortened

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LANGUAGES = ("en", "zh")
_LIST_SEPARATORS = {"en": ", ", "zh": "、"}
_LONGEST_PARAMETER = 1200
_Cut = Callable[[str, int], str]
# Controls, direction overrides, and the surrogates that stand for undecodable bytes.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Text(str):
    """An English string that can also be rendered in another language.

    Only `render` is for showing, since it hides secrets.
    """

    templates: Mapping[str, str]
    parameters: Mapping[str, object]

    def __new__(cls, templates: Mapping[str, str], parameters: Mapping[str, object]) -> Text:
        text = super().__new__(cls, _fill(templates, parameters, "en", shortened))
        text.templates, text.parameters = templates, parameters
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return Text, (self.templates, self.parameters)

    def render(self, lang: str) -> str:
        return _fill(self.templates, self.parameters, lang, excerpt)


class Catalogue:
    """One TOML file of wording and tables, read when first used. Call it to get a `Text`."""

    def __init__(self, beside: str, name: str = "rules.toml") -> None:
        self.path = Path(beside).with_name(name)

    @cached_property
    def tables(self) -> dict[str, Any]:
        return read_toml(self.path)

    def __call__(self, key: str, /, **parameters: object) -> Text:
        return Text(self.tables["text"][key], parameters)


say = Catalogue(__file__, "messages.toml")


def read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def some(items: Iterable[object], most: int = 6) -> Text:
    """A list for a sentence: its first items, and a count of the rest."""
    listed = list(items)
    if not listed:
        return say("none")
    if len(listed) <= most:
        return say("all-of", items=listed)
    return say("some-of", items=listed[:most], more=len(listed) - most)


def sentences(*parts: Text | None) -> Text:
    first, *rest = (part for part in parts if part)
    return say("two-sentences", first=first, second=sentences(*rest)) if rest else first


def shell_word(word: str) -> str:
    """Quote for a suggested command, keeping it on one printable line."""
    if not UNPRINTABLE.search(word):
        return shlex.quote(word)
    raw = word.encode(errors="surrogateescape")
    # The rest stays legible, so that a private name in it is still recognised.
    spelt = re.sub(rb"[^ -~]|['\\!]", lambda byte: b"\\x%02x" % ord(byte[0]), raw)
    return f"$'{spelt.decode()}'"


def shell_line(words: Sequence[str]) -> str:
    return " ".join(map(shell_word, words))


def prepending(variable: str, value: str) -> str:
    """The shell's assignment that puts a value before those that a list holds already."""
    return f'{variable}={shell_word(value)}"${{{variable}:+:${variable}}}"'


def _fill(
    templates: Mapping[str, str], parameters: Mapping[str, object], lang: str, cut: _Cut
) -> str:
    template = templates[lang]
    used = (name for name in parameters if "{" + name in template)
    return template.format_map({name: _show(parameters[name], lang, cut) for name in used})


def _show(value: object, lang: str, cut: _Cut) -> str:
    if isinstance(value, Text):
        return _fill(value.templates, value.parameters, lang, cut)
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return _LIST_SEPARATORS[lang].join(_show(item, lang, cut) for item in value)
    return printable(cut(str(value), _LONGEST_PARAMETER))
