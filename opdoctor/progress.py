"""A spinner for slow steps: on a terminal only, and only after the first second."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from .text import Text

_QUIET_SECONDS = 1.0
_language: ContextVar[str | None] = ContextVar("progress_language", default=None)


def show_progress(lang: str) -> None:
    _language.set(lang if sys.stderr.isatty() else None)


@contextmanager
def activity(description: Text) -> Iterator[None]:
    lang = _language.get()
    if lang is None:
        yield
        return
    with ExitStack() as spinner:
        timer = threading.Timer(_QUIET_SECONDS, _spin, (spinner, description.render(lang)))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _spin(spinner: ExitStack, description: str) -> None:
    from rich.console import Console
    from rich.text import Text as Plain

    spinner.enter_context(Console(stderr=True).status(Plain(description)))
