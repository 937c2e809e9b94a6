"""Watch those of a command's processes that may host a plugin, and are none the worse for it."""

from __future__ import annotations

import os
import re
import signal
import stat
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from ..formats.elf import ElfImage
from ..formats.files import MalformedError
from ..target.python import is_python
from .watcher import Watcher

if sys.platform != "win32":
    import fcntl

# These go on to execute other programs, and a watched process gains no rights from setuid.
_LAUNCHERS = r"^(/usr)?/(s?bin|lib|libexec)/|/(\w{0,2}sh|fish|env|busybox|g?make|perl[\d.]*|uvx?)$"
# LeakSanitizer attaches to its own process at the end, and fails if it cannot.
_SANITIZERS = (b"__asan_init", b"__lsan_init", b"__hwasan_init")
_SANITIZER_LIBRARY = r"(hwa|a|l)san[.-]"
_SECONDS_TO_PASS_ON = 0.1
_ABOVE_REDIRECTIONS = 10


class Crash(NamedTuple):
    program: str
    dump: Mapping[str, Any]
    is_command: bool


class Suspects:
    def __init__(self, executable: str | None, environ: Mapping[str, str]) -> None:
        self._watchers: list[tuple[int, str, Watcher]] = []
        self._pid: int | None = None
        self._has_debugger = False
        path = os.path.realpath(executable) if executable else ""
        self._first = path if self._may_watch(path, environ) else None

    def spawn(
        self, name: str, words: Sequence[str], environ: Mapping[str, str], **options: Any
    ) -> int:
        """As `os.posix_spawnp`, but watched from its first instruction."""
        if self._first is None:
            self._pid = os.posix_spawnp(name, list(words), environ, **options)
            return self._pid
        (gate, opener), (reasons, low) = os.pipe(), os.pipe()
        complaints = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _ABOVE_REDIRECTIONS)
        os.close(low)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of threads, which the child does not meet.
            pid = os.fork()
        if pid == 0:
            try:
                os.close(opener)
                os.read(gate, 1)
                _prepare(**options)
                os.execvpe(name, list(words), environ)
            except OSError as error:
                os.write(complaints, b"%d" % (error.errno or 0))
            finally:
                os._exit(127)
        self._watch(pid, self._first, before_exec=True).has_tried.wait()
        for each in (gate, opener, complaints):
            os.close(each)
        with open(reasons, "rb") as file:
            if number := int(file.read() or 0):
                raise OSError(number, os.strerror(number))
        self._pid = pid
        return pid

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

    def _watch(self, pid: int, executable: str, before_exec: bool = False) -> Watcher:
        watcher = Watcher(pid, past_exec=False, before_exec=before_exec)
        watcher.begin()
        self._watchers.append((pid, executable, watcher))
        return watcher

    def _may_watch(self, path: str, environ: Mapping[str, str]) -> bool:
        is_host, is_debugger = _nature_of(path)
        self._has_debugger |= is_debugger  # A process can have only one.
        is_sanitized = re.search(_SANITIZER_LIBRARY, environ.get("LD_PRELOAD", ""))
        return sys.platform == "linux" and is_host and not (self._has_debugger or is_sanitized)


def _prepare(file_actions: Sequence[tuple[Any, ...]], setsigdef: Sequence[int]) -> None:
    for number in setsigdef:
        signal.signal(number, signal.SIG_DFL)
    for kind, first, second, *rest in file_actions:
        is_copy = kind == os.POSIX_SPAWN_DUP2
        source, target = (first, second) if is_copy else (os.open(second, *rest), first)
        os.dup2(source, target)
        os.set_inheritable(target, True)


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
        is_host &= bool(image.interpreter) and not (is_sanitized or _gains_rights(path))
        return is_host, b"ptrace" in names
    return False, False


def _gains_rights(path: str) -> bool:
    with suppress(OSError):
        if sys.platform == "linux" and "security.capability" in os.listxattr(path):
            return True
    return bool(os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID))
