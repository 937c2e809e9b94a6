"""Shorter sentences: short paths, and less of each long list or quotation.

Only parameters change, so the catalogue's words, and a command among them, stay whole.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from string import Formatter
from typing import cast

from ..diagnosis.report import Report
from ..privacy import shortened, without_secrets
from ..text import LANGUAGES, Text, say
from .terminal import WIDTH, cells

_CUTS = ((240, 6), (240, 3), (160, 2), (140, 1), (100, 1), (60, 1))
"""Tried in turn: the characters of a parameter, and the items of a list."""

# Not inside a flag, an assignment, a quoted value or an address.
_STARTS = r"(?:^|(?<=[\s(（：，、]))"
_SEPARATOR = r"[/\\]"
_ENDS = r"(?=$|[,;:)]?(?:\s|$))"
_SITE = re.compile(rf"{_STARTS}(?:[A-Z]:)?{_SEPARATOR}\S*?(?:site|dist)-packages(?={_SEPARATOR})")


class Paths:
    """Spells paths from site-packages, the working folder or `~`."""

    def __init__(self, report: Report) -> None:
        self._site = _only_site(report)
        self._roots = [(os.path.expanduser("~"), "~")]
        with suppress(OSError):  # The working folder is gone.
            self._roots.insert(0, (os.getcwd(), "."))

    def __call__(self, text: str) -> str:
        if self._site:
            text = re.sub(rf"{_STARTS}{re.escape(self._site)}{_SEPARATOR}(?=\w)", "", text)
        return self.from_here(text)

    def from_here(self, text: str) -> str:
        for root, name in self._roots:
            if root in text and os.path.dirname(root) != root:
                start = _STARTS + re.escape(root)
                if name == ".":  # A bare name would not read as a path.
                    text = re.sub(rf"{start}{_SEPARATOR}(?=[^\s/\\]+{_SEPARATOR}\w)", "", text)
                text = re.sub(rf"{start}(?={_SEPARATOR}|{_ENDS})", name, text)
        return text

    def in_advice(self, text: str) -> str:
        """A folder may be meant for a variable, where it must be absolute."""
        return self.from_here(text) if os.path.isfile(text) else text


def respelt(text: Text, change: Callable[[str], str], most: int | None = None) -> Text:
    """With `change` applied to each parameter, and at most so many items in a list."""

    def walk(value: object) -> object:
        if isinstance(value, Text):
            return respelt(value, change, most)
        if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            items = list(map(walk, value[:most]))
            more = len(value) - len(items)
            return say("some-of", items=items, more=more) if more else items
        # A secret that was changed first could no longer be recognised.
        return value if isinstance(value, int) else change(without_secrets(str(value)))

    # A log's sentences are given all its clues, and searching the long ones for secrets is slow.
    wording = "".join(text.templates[lang] for lang in LANGUAGES)
    given = {name: value for name, value in text.parameters.items() if "{" + name in wording}
    if most and text.templates == say.tables["text"]["some-of"]:
        items, more = cast("list[object]", given["items"]), cast("int", given["more"])
        given = {"items": items[:most], "more": more + len(items[most:])}
    kept = set(_literal_parameters(text))
    for name, value in given.items():
        if name not in kept:
            given[name] = walk(value)
        elif most and name != "command" and type(value) is str:
            given[name] = _ends(without_secrets(value), _CUTS[0][0])
    return Text(text.templates, given)


def abridged(text: Text, lang: str, room: int) -> Text:
    """The same text if it fits so many cells, or else the fullest one that does."""
    shown = text
    for longest, most in _CUTS:
        if cells(shown.render(lang)) <= room:
            break
        shown = respelt(text, partial(_ends, longest=longest), most)
    return shown


def paragraphs(text: str) -> list[str]:
    """Cut between sentences, so that a long text does not become one enormous line."""
    parts = [""]
    for sentence in re.split(r"(?<=[^\s.]{2}\. )(?=[A-Z])|(?<=。)", text):
        is_a_list = cells(sentence) > 2.5 * WIDTH
        for piece in re.split(r"(?<=, )|(?<=、)", sentence) if is_a_list else [sentence]:
            is_in_code = parts[-1].count("`") % 2
            if parts[-1] and piece and not is_in_code and cells(parts[-1] + piece) > 1.8 * WIDTH:
                parts.append("")
            parts[-1] += piece
    return [part.rstrip() for part in parts]


def _ends(text: str, longest: int) -> str:
    """A message often gives its reason last. Half a private name would not be recognised."""
    if len(text) <= longest:
        return text
    tail = re.sub(r"^\S*", "", text[-longest // 2 :])
    return shortened(text, longest - len(tail) - 1) + tail


def _literal_parameters(text: Text) -> Iterator[str]:
    """Those that are to be copied, or whose exact spelling is the point."""
    before = ""
    for words, name, _, _ in Formatter().parse(text.templates["en"]):
        before += words
        is_attached = re.search(r"""(?:[="',]|\s-\w)$""", words)
        if name and (name == "command" or is_attached or before.count("`") % 2):
            yield name


def _only_site(report: Report) -> str | None:
    """Where there are two, which one a file is in may be the fault."""
    places = [each.path or "" for each in report.findings]
    places += [each.location for each in report.target.runtimes]
    said = [text for each in report.findings for text in (each.message, *each.evidence)]
    own = _sites(places)
    return own.pop() if len(own) == 1 and _sites(said) <= own else None


def _sites(texts: Iterable[str]) -> set[str]:
    return {site for text in texts if "-packages" in text for site in _SITE.findall(text)}
