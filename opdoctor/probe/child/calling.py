"""`--call`: after a probe has loaded the plugins, call their ops in copies of that process."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import sys
import tempfile
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Sequence

from .call import Call, is_name_of
from .watching import Dumps, follow, seize

if TYPE_CHECKING:
    from .harness import Probe

Job = Callable[[], None]

_KEPT_OUTPUT, _DONE = 16384, 86
_SECONDS_TOGETHER = 5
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
    jobs = [
        partial(_make, at, function, Call(op, request, len(listed) == 1 or asked == [op]))
        for at, (op, _, function) in enumerate(listed)
    ]
    if request["first"] is None and probe.may_fork:
        with contextlib.suppress(OSError, RuntimeError):  # No memory for a copy, say.
            _in_forks(probe, jobs, record)
        return
    for (op, _, _), job in list(zip(listed, jobs))[request["first"] :]:
        with probe.step("call", op, plugin=True):
            job()


def _make(at: int, function: Callable[[Call], object], call: Call) -> None:
    call.record(begin=at)
    try:
        function(call)
    except Exception as error:  # noqa: BLE001
        call.record(not_called=str(error) or type(error).__name__)
    call.record(finished=True)


def _in_forks(probe: Probe, jobs: Sequence[Job], record: Callable[..., None]) -> None:
    """One fork serves if all goes well, and costs far less. Otherwise each op gets its own."""
    request = probe.request["calls"]
    if len(jobs) > 1:
        size = os.path.getsize(request["journal"])
        if _in_fork(probe, jobs, min(request["seconds"], _SECONDS_TOGETHER))["status"] == _DONE:
            return
        os.truncate(request["journal"], size)
    for job in jobs:
        record(**_in_fork(probe, [job], request["seconds"]))


def _in_fork(probe: Probe, jobs: Sequence[Job], seconds: float) -> dict[str, Any]:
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
                for job in jobs:
                    job()
                os._exit(_DONE)
            finally:
                os._exit(0)
        is_seized = seize(pid)
        os.close(opener)
        os.close(gate)
        dumps: Dumps = []
        limits = _Limits(probe, pid, seconds, len(jobs) > 1)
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

    def __init__(self, probe: Probe, pid: int, seconds: float, per_step: bool) -> None:
        super().__init__()
        self.ended = threading.Event()
        self.breach: dict[str, Any] = {}
        self._probe, self._pid, self._seconds, self._per_step = probe, pid, seconds, per_step

    def run(self) -> None:
        assert sys.platform == "linux"
        request = self._probe.request["calls"]
        most = _kilobytes("/proc/meminfo", "MemAvailable") * 3 // 4
        if not (request["inputs"] or request["models"] or request["artifacts"]):
            most = min(most, _KILOBYTES_FOR_MADE_UP)
        start, written = _kilobytes("/proc/self/status", "RssAnon"), 0
        deadline = time.monotonic() + self._seconds
        while not self.breach:
            if self.ended.wait(_SECONDS_BETWEEN_LOOKS):
                return
            self._probe.mark(plugin=False)  # So that the whole probe's time does not run out.
            before, written = written, os.path.getsize(request["journal"])
            if self._per_step and written > before:
                deadline = time.monotonic() + self._seconds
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
