"""Run the user's command as their shell would, and keep a copy of what it prints."""

from __future__ import annotations

import errno
import os
import re
import shutil
import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from .children import Run
from .streams import Streams, is_inherited
from .watcher import reaped

_FORWARDED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
# The loader's trace takes the lowest free descriptor, and scripts redirect these by number.
_SHELL_DESCRIPTORS = range(10)


def run_command(
    command: Sequence[str],
    environ: Mapping[str, str],
    spawner: Callable[..., int] = os.posix_spawnp,
) -> tuple[Run, OSError | None]:
    """Also why its output was lost, if it was. Raises `OSError` if it cannot be started."""
    streams = Streams()
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_DUP2, *pair) for pair in streams.redirections
    ]
    actions += [
        (os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDONLY, 0)
        for number in _SHELL_DESCRIPTORS
        if not is_inherited(number)
    ]
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If it is ignored, no status is kept.
    try:
        pid = _start(command, environ, actions, spawner)
    finally:
        streams.close_inlets()
    with _signals_passed_to(pid, streams):
        while (status := reaped(pid)) is None:
            streams.pass_on()
        output = streams.finish()
    return Run([], os.waitstatus_to_exitcode(status), 0, output), streams.failure


def _start(
    command: Sequence[str],
    environ: Mapping[str, str],
    actions: Sequence[tuple[object, ...]],
    spawner: Callable[..., int],
) -> int:
    def spawn(*words: str) -> int:
        return spawner(words[0], words, environ, file_actions=actions, setsigdef=_IGNORED_BY_PYTHON)

    if re.match(r"[A-Za-z_]\w*=", command[0]) and not shutil.which(command[0]):
        return spawn("env", *command)
    try:
        return spawn(*command)
    except OSError as error:
        if error.errno != errno.ENOEXEC or not _is_text(path := shutil.which(command[0]) or ""):
            raise
    return spawn("/bin/sh", path, *command[1:])


def _is_text(path: str) -> bool:
    """As a shell tells a script without `#!` from another machine's program."""
    with open(path, "rb") as file:
        return b"\0" not in file.readline(80)


@contextmanager
def _signals_passed_to(pid: int, streams: Streams) -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        if number == signal.SIGWINCH:
            streams.resize()
        elif number == signal.SIGCONT:
            streams.resume()
        elif number not in (signal.SIGINT, signal.SIGQUIT) or not _keyboard_reaches_us():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    numbers = (*_FORWARDED, signal.SIGWINCH, signal.SIGCONT)
    before = {number: signal.signal(number, pass_on) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _keyboard_reaches_us() -> bool:
    """Then Ctrl-C has reached the command too, which is in the same process group."""
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
