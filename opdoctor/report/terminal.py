"""Styled lines, printed with rich on a terminal and as plain text everywhere else."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    text: str
    style: str = ""


class Line(NamedTuple):
    spans: tuple[Span, ...] = ()
    label: Span = Span("")
    """Printed first; wrapped text lines up behind it."""
    wraps: bool = True
    """False for commands, which must survive being copied."""


def line(text: str, style: str = "", label: str = "") -> Line:
    return Line((Span(text, style),), Span(label))


def plain_text(lines: Iterable[Line]) -> str:
    return "".join("".join(span.text for span in (row.label, *row.spans)) + "\n" for row in lines)


def print_lines(lines: Iterable[Line]) -> None:
    if not sys.stdout.isatty():
        sys.stdout.write(plain_text(lines))
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(highlight=False)
    for row in lines:
        label, body = Text(*row.label), Text.assemble(*row.spans)
        width = max(console.width - label.cell_len, 20)
        for index, part in enumerate(body.wrap(console, width) if row.wraps else [body]):
            part.rstrip()
            console.print(
                Text(" " * label.cell_len) if index else label, part, sep="", soft_wrap=True
            )
