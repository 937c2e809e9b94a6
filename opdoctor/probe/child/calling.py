"""`--call`: after a probe has loaded the plugins, call each op in a copy of that process."""

from __future__ import annotations

import os
import re
import signal
import sys
import tempfile
import threading
import time
from typing import TYPE_CHECKING, Any, Callable

from .call import Call, is_name_of
from .watching import Dumps, follow, seize

if TYPE_CHECKING:
    from .harness import Probe

_KEPT_OUTPUT = 16384
_SECONDS_BETWEEN_LOOKS = 0.2
_KILOBYTES_FOR_MADE_UP = 2 << 20


def make_calls(list_calls: Callable[[Probe], Any], probe: Probe) -> None:
    """The probe's own steps have succeeded, and nothing here may make it look otherwise."""
    request = probe.request["calls"]
    with probe.step("calls") as result:
        descriptor, request["journal"] = tempfile.mkstemp(dir=request["folder"])
        os.close(descriptor)
        result["journal"] = request["journal"]
        record = Call("", request, False).record
        try:
            listed = list(list_calls(probe))
        except Exception as error:  # noqa: BLE001
            record(not_listed=f"{type(error).__name__}: {error}")
            return
        record(ops=[[op, path] for op, path, _ in listed])
    asked = [op for op, _, _ in listed if any(is_name_of(name, op) for name in request["expected"])]
    first = request["first"]
    if first is None and not probe.may_fork:
        return
    for at, (op, _, function) in list(enumerate(listed))[first:]:
        call = Call(op, request, len(listed) == 1 or asked == [op])
        call.record(begin=at)
        if first is None:
            try:
                call.record(**_in_fork(probe, function, call))
            except (OSError, RuntimeError):  # No memory for a copy, say.
                return
        else:
            with probe.step("call", op, plugin=True):
                _make(function, call)
            call.record(status=0)


def _make(function: Callable[[Call], object], call: Call) -> None:
    try:
        function(call)
    except Exception as error:  # noqa: BLE001
        call.record(not_called=str(error) or type(error).__name__)
    call.record(finished=True)


def _in_fork(probe: Probe, function: Callable[[Call], object], call: Call) -> dict[str, Any]:
    assert sys.platform == "linux"
    request = probe.request["calls"]
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    with tempfile.TemporaryFile(dir=request["folder"]) as output:
        gate, opener = os.pipe()
        pid = os.fork()
        if pid == 0:
            try:
                os.close(opener)
                os.read(gate, 1)
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                _make(function, call)
            finally:
                os._exit(0)
        is_seized = seize(pid)
        os.close(opener)
        os.close(gate)
        dumps: Dumps = []
        limits = _Limits(probe, pid)
        limits.start()
        if is_seized:
            follow(pid, dumps, at_stop=True)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # Its number stays its own until then.
        limits.ended.set()
        limits.join()
        status = os.waitpid(pid, 0)[1]
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        said = output.read().decode(errors="replace")
        return {"status": code, "output": said, "dumps": dumps, **limits.breach}


class _Limits(threading.Thread):
    """Ends a call that runs too long, or would use up the machine's memory in that time."""

    def __init__(self, probe: Probe, pid: int) -> None:
        super().__init__()
        self.ended = threading.Event()
        self.breach: dict[str, Any] = {}
        self._probe, self._pid = probe, pid

    def run(self) -> None:
        assert sys.platform == "linux"
        request = self._probe.request["calls"]
        most = _kilobytes("/proc/meminfo", "MemAvailable") * 3 // 4
        if not (request["inputs"] or request["models"] or request["artifacts"]):
            most = min(most, _KILOBYTES_FOR_MADE_UP)
        start, deadline = (
            _kilobytes("/proc/self/status", "RssAnon"),
            time.monotonic() + request["seconds"],
        )
        while not self.breach:
            if self.ended.wait(_SECONDS_BETWEEN_LOOKS):
                return
            self._probe.mark(plugin=False)  # So that the whole probe's time does not run out.
            taken = _kilobytes(f"/proc/{self._pid}/status", "RssAnon") - start
            if 0 < most < taken:
                self.breach = {"status": None, "megabytes": taken >> 10}
            elif time.monotonic() > deadline:
                self.breach = {"status": None}
        os.kill(self._pid, signal.SIGSTOP)  # To see where it is.
        time.sleep(_SECONDS_BETWEEN_LOOKS)
        os.kill(self._pid, signal.SIGKILL)


def _kilobytes(path: str, name: str) -> int:
    with open(path, "rb") as file:
        found = re.search(name.encode() + rb":\s*(\d+)", file.read())
    return int(found[1]) if found else 0
