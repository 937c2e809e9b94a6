"""What the text shows beside the findings: packages, the ladder, the table of targets, details."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from ..diagnosis.findings import Detail
from ..diagnosis.report import Inventory, Report
from ..text import Text, say
from .table import Row, columns
from .terminal import Line, Span, cells, line
from .wording import package_title

_FAILED, _OPEN, _SKIPPED = Span("✗", "bold red"), Span("?", "bold yellow"), Span("–", "dim")
MARKS = {"pass": Span("✓", "green"), "fail": _FAILED, "warning": Span("!", "bold yellow")}
MARKS |= {"incomplete": _OPEN, "undecided": _OPEN, "skipped": _SKIPPED, "found": _SKIPPED}


def inventory_lines(inventory: Inventory, lang: str) -> Iterator[Line]:
    yield line(inventory.heading.render(lang), "bold")
    for each in inventory.packages:
        yield Line((Span(" "), MARKS[each.status], Span(f" {package_title(each).render(lang)}")))


def ladder(report: Report, lang: str) -> Line:
    spans: list[Span] = []
    for stage, status in report.stages.items():
        spans += [Span("   " if spans else " "), MARKS[status]]
        spans.append(Span(" " + say(f"stage-{stage}").render(lang)))
    return Line(tuple(spans))


def detail_lines(details: Iterable[Detail], lang: str) -> Iterator[Line]:
    for title, rows in details:
        yield Line()
        yield line(title.render(lang), "bold")
        yield from (line(text.render(lang), label="  " * (depth + 1)) for depth, text in rows)


def table_lines(report: Report, lang: str) -> Iterator[Line]:
    table = [
        [(mark, " " * bool(mark.text) + words.render(lang)) for mark, words in row]
        for row in table_cells(report)
    ]
    sizes = [[cells(mark.text + words) for mark, words in row] for row in table]
    widths = [max(column) + 3 for column in zip(*sizes, strict=True)]
    for row, used in zip(table, sizes, strict=True):
        spans: list[Span] = []
        for (mark, words), size, width in zip(row, used, widths, strict=True):
            spans += [mark, Span(words), Span(" " * (width - size))]
        yield Line(tuple(spans[:-1]), wraps=False)


def table_cells(report: Report) -> list[list[tuple[Span, Text]]]:
    """The table of plugin against target, from its heading down. A cell is a mark and words."""
    table, blank = columns(report), Span("")
    names = [os.path.basename(name) for name in table]
    heading = ["", *(names if len(set(names)) == len(names) else table)]
    return [
        [(blank, say("verbatim", text=name)) for name in heading],
        *(
            [(blank, say("verbatim", text=path)), *(_cell(each[path]) for each in table.values())]
            for path in table[report.targets[0].name]
        ),
    ]


def _cell(row: Row) -> tuple[Span, Text]:
    cause = say("verbatim", text=row.failures[0].id) if row.failures else None
    return MARKS[row.verdict], cause or say(f"verdict-{row.verdict}")
