"""Styled lines, printed with rich on a terminal and as plain text everywhere else."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import ceil
from typing import NamedTuple, TextIO
from unicodedata import east_asian_width

WIDTH = 100
"""Of the terminal that a report is measured for."""

# Chinese has no spaces, so a line may break after any character that no punctuation clings to.
_UNBREAKABLE = re.compile(r"[（“]*(?:[^\s一-鿿（“，。；：、）”]+|.)[，。；：、？）”]*\s*")


class Span(NamedTuple):
    text: str
    style: str = ""


class Line(NamedTuple):
    spans: tuple[Span, ...] = ()
    label: Span = Span("")
    """Printed first; wrapped text lines up behind it."""
    wraps: bool = True
    """False for commands, which must survive being copied."""
    hangs: int | None = None
    """The indent of wrapped text, where lining it up would waste the screen."""

    @property
    def indent(self) -> int:
        return cells(self.label.text) if self.hangs is None else self.hangs

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


def line(text: str, style: str = "", label: str = "") -> Line:
    return Line((Span(text, style),), Span(label))


def plain_text(lines: Iterable[Line]) -> str:
    return "".join(f"{row.label.text}{row.text}\n" for row in lines)


def cells(text: str) -> int:
    """Importing rich for this would slow down a static check."""
    return len(text) + (0 if text.isascii() else sum(east_asian_width(c) in "WF" for c in text))


def height(lines: Iterable[Line]) -> int:
    """The rows that they take at `WIDTH`, commands aside."""
    rows = 0
    for row in (each for each in lines if each.wraps):
        text, indent = row.text, cells(row.label.text)
        for start, end in pairwise([0, *_line_breaks(row, WIDTH), len(text)]):
            rows += max(ceil((indent + cells(text[start:end].rstrip())) / WIDTH), 1)
            indent = row.indent
    return rows


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    if not stream.isatty():
        stream.write(plain_text(lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, highlight=False)
    for row in lines:
        label, body = Text(*row.label), Text.assemble(*row.spans)
        parts = body.divide(_line_breaks(row, console.width)) if row.wraps else [body]
        for index, part in enumerate(parts):
            part.rstrip()
            console.print(Text(" " * row.indent) if index else label, part, sep="", soft_wrap=True)


def _line_breaks(row: Line, width: int) -> Iterator[int]:
    """A word that is longer than the line stays whole, so that a path can be copied."""
    used, width = cells(row.label.text), max(width, row.indent + 20)
    for word in _UNBREAKABLE.finditer(row.text):
        if word.start() and used + cells(word[0].rstrip()) > width:
            yield word.start()
            used = row.indent
        used += cells(word[0])
