"""Watch those of a command's processes that may host a plugin, and are none the worse for it."""

from __future__ import annotations

import os
import re
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from ..formats.elf import ElfImage
from ..formats.files import MalformedError
from ..target.python import is_python
from .watcher import Watcher

# These go on to execute other programs, and a watched process gains no rights from setuid.
_LAUNCHERS = r"^(/usr)?/(s?bin|lib|libexec)/|/(\w{0,2}sh|fish|env|busybox|g?make|perl[\d.]*|uvx?)$"
# LeakSanitizer attaches to its own process at the end, and fails if it cannot.
_SANITIZERS = (b"__asan_init", b"__lsan_init", b"__hwasan_init")
_SANITIZER_LIBRARY = r"(hwa|a|l)san[.-]"
_SECONDS_TO_PASS_ON = 0.1


class Crash(NamedTuple):
    program: str
    dump: Mapping[str, Any]
    is_command: bool


class Suspects:
    def __init__(self, executable: str | None, environ: Mapping[str, str]) -> None:
        self._watchers: list[tuple[int, str, Watcher]] = []
        self._pid: int | None = None
        self._has_debugger = False
        # Settled before the start, since a small program is soon over.
        path = os.path.realpath(executable) if executable else ""
        self._first = path if self._may_watch(path, environ) else None

    def started(self, pid: int) -> None:
        self._pid = pid
        if self._first:
            self._watch(pid, self._first)

    def seen(self, pid: int, executable: str, environ: Mapping[str, str]) -> None:
        is_watched = any(
            each == pid and (watcher.is_alive() or path == executable)
            for each, path, watcher in self._watchers
        )
        if self._pid and not is_watched and self._may_watch(executable, environ):
            self._watch(pid, executable)

    @property
    def crashes(self) -> list[Crash]:
        return [
            Crash(path, dump, pid == self._pid)
            for pid, path, watcher in self._watchers
            for dump in watcher.dumps
        ]

    @contextmanager
    def stopping_last(self) -> Iterator[None]:
        """Ctrl-Z stops the watchers too, which must first have passed it on."""

        def stop(number: int, _: object) -> None:
            time.sleep(_SECONDS_TO_PASS_ON if self._watchers else 0)
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
            signal.signal(number, stop)

        if signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
            yield
            return
        signal.signal(signal.SIGTSTP, stop)
        try:
            yield
        finally:
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)

    def _watch(self, pid: int, executable: str) -> None:
        watcher = Watcher(pid, past_exec=False)
        watcher.begin()
        self._watchers.append((pid, executable, watcher))

    def _may_watch(self, path: str, environ: Mapping[str, str]) -> bool:
        is_host, is_debugger = _nature_of(path)
        self._has_debugger |= is_debugger  # A process can have only one.
        is_sanitized = re.search(_SANITIZER_LIBRARY, environ.get("LD_PRELOAD", ""))
        return is_host and not (self._has_debugger or is_sanitized)


@cache
def _nature_of(path: str) -> tuple[bool, bool]:
    """Whether it may host a plugin, and whether it uses ptrace."""
    with suppress(OSError, MalformedError), open(path, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return False, False
        image = ElfImage(path)
        names = {each.name for each in image.imports} if image.interpreter else set()
        is_sanitized = any(re.search(_SANITIZER_LIBRARY, each) for each in image.needed) or (
            bool(image.interpreter) and any(image.data.find(each) >= 0 for each in _SANITIZERS)
        )
        is_host = is_python(path) or not re.search(_LAUNCHERS, path)
        return bool(image.interpreter) and is_host and not is_sanitized, b"ptrace" in names
    return False, False
