"""Spinners and bars for slow steps: on a terminal only, and only after the first second."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

from .text import Text

if TYPE_CHECKING:
    from rich.console import RenderableType

_QUIET_SECONDS = 1.0
_FRAME_SECONDS = 0.1
_BAR_WIDTH = 24


class _Task:
    def __init__(self, description: Text | None, total: int | None) -> None:
        self.description, self.total, self.done = description, total, 0

    def advance(self) -> None:
        self.done += 1


class _Display:
    """One row for each task under way. A thread of its own draws them."""

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._tasks: list[_Task] = []

    @contextmanager
    def showing(self, task: _Task) -> Iterator[None]:
        finished = threading.Event()
        painter = None if self._tasks else threading.Thread(target=self._paint, args=(finished,))
        self._tasks.append(task)
        try:
            if painter:
                with suppress(RuntimeError):  # A limit allows no more threads.
                    painter.start()
            yield
        finally:
            self._tasks.remove(task)
            finished.set()
            if painter and painter.is_alive():
                painter.join()

    def _paint(self, finished: threading.Event) -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner

        spinner, console = Spinner("dots", style="green"), Console(stderr=True)
        with Live(console=console, auto_refresh=False, transient=True) as live:
            while not finished.is_set():
                live.update(self._rows(spinner), refresh=True)
                finished.wait(_FRAME_SECONDS)
            live.update("")

    def _rows(self, spinner: RenderableType) -> RenderableType:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text as Plain

        from .report.wording import phrase

        rows = Table.grid(padding=(0, 1))
        tasks = list(self._tasks)
        for task in [each for each in tasks if each.description] or tasks:
            words = (task.description or phrase("examining")).render(self._lang)
            cells = [spinner, Plain(words, no_wrap=True)]
            if task.total:
                cells += [ProgressBar(task.total, task.done, _BAR_WIDTH)]
                cells += [Plain(f"{task.done}/{task.total}")]
            rows.add_row(*cells)
        return rows


# A worker thread does not inherit it, so its steps stay behind the bar that counts them.
_display: ContextVar[_Display | None] = ContextVar("progress_display", default=None)


def show_progress(lang: str) -> None:
    _display.set(_Display(lang) if sys.stderr.isatty() else None)


@contextmanager
def activity(
    description: Text | None = None, total: int | None = None
) -> Iterator[Callable[[], None]]:
    """With a `total` it is a bar, and the function that it yields counts one as done.

    One with no description spans a command's work, and shows while no step has a row of its own.
    """
    task, display = _Task(description, total), _display.get()
    if display is None:
        yield task.advance
        return
    with display.showing(task):
        yield task.advance
