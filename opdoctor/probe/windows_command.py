"""Run the user's command on Windows, and keep a copy of what it prints."""

from __future__ import annotations

import codecs
import errno
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress

from .children import Run, decoded_output, ended_run
from .kept import KEPT, whole_lines
from .tether import next_output

_SECONDS_TO_WAIT = 0.02
_LAST_READS = 100  # More than a pipe holds, and yet an end.


def run_command(command: Sequence[str], environ: Mapping[str, str]) -> tuple[Run, OSError | None]:
    """Also why its output was lost, if it was. Raises `OSError` if it cannot be started."""
    # Windows itself would look beside opdoctor's own Python first, and only for an .exe.
    program = shutil.which(command[0]) or (os.path.isfile(command[0]) and command[0])
    if not program:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    # In a console Python would write at once, and any character.
    as_in_a_console = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"}
    child = subprocess.Popen(
        [program, *command[1:]],
        env={**as_in_a_console, **environ} if sys.stdout.isatty() else environ,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    pipes = {
        pipe: to for pipe, to in ((child.stdout, sys.stdout), (child.stderr, sys.stderr)) if pipe
    }
    kept, lost, reads_left = bytearray(), None, _LAST_READS
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the command too.
    try:
        while pipes and reads_left:
            reads_left -= (has_ended := child.poll() is not None)
            for pipe, stream in list(pipes.items()):
                chunk = next_output(pipe, 0 if has_ended else _SECONDS_TO_WAIT / len(pipes))
                kept += chunk or b""
                del kept[KEPT : -KEPT - 1]
                try:
                    if chunk:
                        stream.buffer.write(_for_console(chunk) if stream.isatty() else chunk)
                        stream.buffer.flush()
                except OSError as error:
                    # Windows says EINVAL where the reader has left.
                    lost, chunk = None if error.errno in (errno.EPIPE, errno.EINVAL) else error, b""
                if chunk == b"":
                    del pipes[pipe]
                    with suppress(OSError):
                        pipe.close()
        status = child.wait()
    finally:
        signal.signal(signal.SIGINT, before)
    return ended_run([], status, 0, decoded_output(whole_lines(bytes(kept)))), lost


def _for_console(chunk: bytes) -> bytes:
    """Python's console takes UTF-8, of which a read may have cut a character at either end."""
    try:
        codecs.utf_8_decode(chunk.lstrip(bytes(range(0x80, 0xC0))), "strict", False)
    except UnicodeDecodeError:
        return decoded_output(chunk).encode()
    return chunk
