"""Watch a process from a thread of opdoctor's, for a record of where it was if it crashes."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import threading

from .child.watching import CLD_TRAPPED, Dumps, follow, seize


class Watcher(threading.Thread):
    """While it is alive, `waitpid` on that process would take the stops that are meant for it."""

    def __init__(self, pid: int, past_exec: bool, before_exec: bool = False) -> None:
        super().__init__(daemon=True)
        self.dumps: Dumps = []
        self.has_tried = threading.Event()
        self._pid, self._execs = pid, math.inf if past_exec else int(before_exec)

    def begin(self) -> None:
        try:
            self.start()
        except RuntimeError:  # No thread is to be had.
            self.has_tried.set()

    def run(self) -> None:
        with contextlib.suppress(MemoryError):
            try:
                is_seized = seize(self._pid)
            finally:
                self.has_tried.set()
            if is_seized:
                follow(self._pid, self.dumps, self._execs)

    def outlasts(self, seconds: float) -> bool:
        if self.is_alive():
            self.join(seconds)
        return self.is_alive()


def reaped(pid: int) -> int | None:
    """The wait status of a child that has ended. It leaves a `Watcher` its stops."""
    if sys.platform == "linux":
        found = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if found is None or found.si_code == CLD_TRAPPED:
            return None
    ended, status = os.waitpid(pid, os.WNOHANG)
    return status if ended else None
