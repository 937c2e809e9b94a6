"""End a child and all that it started, even if opdoctor is killed before it can."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

# Its input ends when opdoctor does. Descendants are followed too, as one may leave the group.
_WATCHER = """
end() {
  kill -s STOP "$1"
  for list in /proc/"$1"/task/*/children; do
    below=; read -r below < "$list"
    for each in $below; do end "$each"; done
  done
  kill -s KILL "$1"
}
read -r child || exit
read -r _
end "$child"
kill -s KILL -- "-$child"
"""
_SECONDS_TO_END = 5
_Selector = getattr(
    selectors, "PollSelector", selectors.SelectSelector
)  # These take no descriptor.


@contextmanager
def tethered(
    command: Sequence[str], environ: Mapping[str, str]
) -> Iterator[subprocess.Popen[bytes]]:
    """A child in a session of its own, with both streams in one pipe. Raises `OSError`."""
    if sys.platform == "win32":
        from .windows_jobs import in_job

        with in_job(command, environ) as child:
            yield child
        return
    with ExitStack() as cleanup:
        watcher = None
        with suppress(FileNotFoundError):  # An image without a shell.
            watcher = cleanup.enter_context(_start_watcher())
        child = subprocess.Popen(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        cleanup.enter_context(child)
        cleanup.callback(_end, child, watcher)
        if watcher and watcher.stdin:
            with suppress(BrokenPipeError):
                watcher.stdin.write(b"%d\n" % child.pid)
        yield child


def next_output(pipe: IO[bytes], seconds: float) -> bytes | None:
    """None if nothing came in that time, and empty at the end."""
    if sys.platform == "win32":
        from .windows_jobs import read_pipe

        return read_pipe(pipe, seconds)
    with _Selector() as selector:
        selector.register(pipe, selectors.EVENT_READ)
        return os.read(pipe.fileno(), 65536) if selector.select(seconds) else None


def _start_watcher() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHER],
        bufsize=0,
        env={},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _end(child: subprocess.Popen[bytes], watcher: subprocess.Popen[bytes] | None) -> None:
    # Once the child has been waited for, its number may be another process's.
    if watcher and watcher.stdin and child.returncode is None:
        watcher.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            watcher.wait(_SECONDS_TO_END)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    if watcher:
        watcher.kill()
