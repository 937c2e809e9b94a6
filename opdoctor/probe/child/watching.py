"""See where a process is when a signal kills it, through Linux's ptrace.

No code is added to the process, and each signal is passed on as it came.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import math
import os
import re
import signal
import sys
from typing import Any, Dict, List

Dump = Dict[str, Any]
"""One thread's `registers` and `stack`, the `signal`, and the process's `maps` of code."""
Dumps = List[Dump]

_CONT, _DETACH, _GETSIGINFO, _GETREGSET, _SEIZE, _LISTEN = 7, 17, 0x4202, 0x4204, 0x4206, 0x4208
_THREADS_AND_EXEC = 0x8 | 0x10
_EVENT_EXEC, _EVENT_STOP = 4, 128
_OWN_TRACEES = 0x40000000 | 0x20000000  # __WALL | __WNOTHREAD
CLD_TRAPPED, _SI_TKILL = 4, -6
_FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS")
# By the number of words in the set: x86-64 and AArch64.
_STACK_POINTERS = {27: 19, 34: 31}
_PAGE, _STACK_BYTES, _MOST_THREADS = 4096, 1 << 18, 64
_LIBC: Any = ctypes.CDLL(None) if sys.platform == "linux" else None
OFF_SWITCH = "OPDOCTOR_NO_PTRACE"


def seize(pid: int) -> bool:
    """The thread that did this must `follow`, or end."""
    if sys.platform != "linux" or sys.maxsize < 1 << 32 or os.environ.get(OFF_SWITCH):
        return False
    if not _ptrace(_SEIZE, pid, 0, _THREADS_AND_EXEC):
        return False
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            _ptrace(_SEIZE, int(thread), 0, _THREADS_AND_EXEC)
    return True


def follow(pid: int, dumps: Dumps, execs: float = math.inf, at_stop: bool = False) -> None:
    """Until the process ends, which is left for its parent to reap, or has had its `execs`.

    `dumps` gets the thread that a fault kills, and with `at_stop` each one that SIGSTOP stops.
    """
    assert sys.platform == "linux"
    handled: dict[int, Dump] = {}
    while True:
        try:
            found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | _OWN_TRACEES)
        except ChildProcessError:
            return
        assert found is not None
        thread, (event, number) = found.si_pid, divmod(found.si_status, 256)
        if found.si_code != CLD_TRAPPED:
            if thread == pid:
                return
            with contextlib.suppress(ChildProcessError):
                os.waitpid(thread, _OWN_TRACEES)
        elif event == _EVENT_EXEC and execs < 1:
            _ptrace(_DETACH, thread)
            return
        elif event == _EVENT_STOP and number != signal.SIGTRAP:
            if at_stop and len(dumps) < _MOST_THREADS:
                with contextlib.suppress(OSError, LookupError):
                    dumps.append({**_state(thread), "maps": _maps(thread), "signal": None})
            _ptrace(_LISTEN, thread)
        else:
            execs -= event == _EVENT_EXEC
            if not event and number in (getattr(signal, name) for name in _FAULTS):
                with contextlib.suppress(OSError, LookupError):
                    _note_fault(thread, number, handled, dumps)
            _ptrace(_CONT, thread, 0, 0 if event else number)


def _note_fault(thread: int, number: int, handled: dict[int, Dump], dumps: Dumps) -> None:
    info = (ctypes.c_int * 32)()
    _ptrace(_GETSIGINFO, thread, 0, ctypes.addressof(info))
    with open(f"/proc/{thread}/status", "rb") as file:
        status = dict(re.findall(rb"(\w+):\s*(\S+)", file.read()))
    is_fault = info[2] > 0
    # A signal that was sent to the whole process strikes wherever that happens to be.
    is_own = not is_fault and info[4] == int(status.get(b"NStgid", status[b"Tgid"]))
    is_raised = is_own and info[2] == _SI_TKILL
    before = handled.pop(thread, None)
    if before is None and is_own and not is_raised:
        # glog's handler passes it on to the whole process, and another thread may take it.
        before = next(reversed([*handled.values()]), None)
    if before and not is_fault and before["signal"] == number:
        dump = before  # A handler has printed its report, and passes the signal on.
    elif is_fault or is_raised:
        address = ctypes.c_uint64.from_buffer(info, 16).value if 0 < info[2] < 128 else None
        dump = {**_state(thread), "signal": number, "address": address}
    else:
        return
    if (int(status[b"SigCgt"], 16) | int(status[b"SigIgn"], 16)) >> (number - 1) & 1:
        handled[thread] = dump
    elif not dumps:
        dumps.append({**dump, "maps": _maps(thread)})


def _state(thread: int) -> Dump:
    words = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
    _ptrace(_GETREGSET, thread, 1, ctypes.addressof(vector))
    registers = words[: vector[1] // 8]
    sp = registers[_STACK_POINTERS[len(registers)]]
    lowest = sp // _PAGE * _PAGE - _PAGE
    stack, start = b"", lowest
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        # After an overflow the first pages are not there.
        for start in range(lowest, lowest + _STACK_BYTES, _PAGE):
            with contextlib.suppress(OSError, OverflowError, ValueError):
                memory.seek(start)
                stack = memory.read(_STACK_BYTES)
                break
    encoded = base64.b64encode(stack).decode()
    return {"registers": registers, "sp": sp, "start": start, "stack": encoded}


def _maps(thread: int) -> list[list[Any]]:
    """Each start, end, offset in the file, and path."""
    with open(f"/proc/{thread}/maps", "rb") as file:
        rows = re.findall(rb"(?m)^(\w+)-(\w+) ..x. (\w+) \S+ \d+ *(.*)", file.read())
    return [[*(int(each, 16) for each in row[:3]), os.fsdecode(row[3])] for row in rows]


def _ptrace(request: int, thread: int, address: int = 0, data: int = 0) -> bool:
    return bool(_LIBC.ptrace(*map(ctypes.c_ulong, (request, thread, address, data))) == 0)
