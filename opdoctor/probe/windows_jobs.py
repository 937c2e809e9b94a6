"""A child on Windows, in a job that ends with opdoctor and takes all that the child started."""

from __future__ import annotations

import ctypes
import msvcrt
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int64, c_size_t, c_uint32, c_void_p
from typing import IO

assert sys.platform == "win32"

_KERNEL = ctypes.WinDLL("kernel32", use_last_error=True)
_KERNEL.CreateJobObjectW.restype = _KERNEL.OpenProcess.restype = c_void_p
_EXTENDED_LIMITS = 9
_KILL_ON_CLOSE, _NO_CRASH_BOX = 0x2000, 0x400
_SUSPENDED = 0x4
_TO_ASSIGN_AND_RESUME = 0x901
_SECONDS_BETWEEN_PEEKS = 0.005


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION."""

    _fields_ = (
        ("times", c_int64 * 2), ("flags", c_uint32), ("working_set", c_size_t * 2),
        ("processes", c_uint32), ("affinity", c_size_t), ("classes", c_uint32 * 2),
        ("counters", c_int64 * 6), ("memory", c_size_t * 4),
    )  # fmt: skip


@contextmanager
def in_job(command: Sequence[str], environ: Mapping[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    with ExitStack() as cleanup:
        job = _handle(_KERNEL.CreateJobObjectW(None, None), cleanup)
        limits = _Limits(flags=_KILL_ON_CLOSE | _NO_CRASH_BOX)
        _KERNEL.SetInformationJobObject(job, _EXTENDED_LIMITS, byref(limits), ctypes.sizeof(limits))
        # Suspended, so that it starts nothing before it is in the job.
        child = subprocess.Popen(
            command,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            creationflags=_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        cleanup.enter_context(child)
        cleanup.callback(child.kill)
        cleanup.callback(_KERNEL.TerminateJobObject, job, 1)
        process = _handle(_KERNEL.OpenProcess(_TO_ASSIGN_AND_RESUME, False, child.pid), cleanup)
        if not _KERNEL.AssignProcessToJobObject(job, process):
            raise ctypes.WinError(ctypes.get_last_error())
        ctypes.WinDLL("ntdll").NtResumeProcess(process)
        yield child


def read_pipe(pipe: IO[bytes], seconds: float) -> bytes | None:
    """Windows cannot wait for a pipe and a clock at once."""
    handle, waiting = c_void_p(msvcrt.get_osfhandle(pipe.fileno())), c_uint32()
    deadline = time.monotonic() + seconds
    while _KERNEL.PeekNamedPipe(handle, None, 0, None, byref(waiting), None):
        if waiting.value:
            return os.read(pipe.fileno(), waiting.value)
        if time.monotonic() >= deadline:
            return None
        time.sleep(_SECONDS_BETWEEN_PEEKS)
    return b""


def _handle(value: int | None, cleanup: ExitStack) -> c_void_p:
    if not value:
        raise ctypes.WinError(ctypes.get_last_error())
    cleanup.callback(_KERNEL.CloseHandle, c_void_p(value))
    return c_void_p(value)
