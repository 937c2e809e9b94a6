"""`--call`: after a probe has loaded the plugins, call each op in a copy of that process."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import tempfile
import threading
from typing import TYPE_CHECKING, Any, Callable

from .call import Call, is_name_of

if TYPE_CHECKING:
    from .harness import Probe

_KEPT_OUTPUT = 16384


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
            except OSError:  # No memory for a copy, say.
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
    request = probe.request["calls"]
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    with tempfile.TemporaryFile(dir=request["folder"]) as output:
        pid = os.fork()
        if pid == 0:
            try:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
                _make(function, call)
            finally:
                os._exit(0)
        ended, overran = threading.Event(), threading.Event()
        clock = threading.Thread(target=_limit, args=(probe, pid, ended, overran))
        clock.start()
        status = os.waitpid(pid, 0)[1]
        ended.set()
        clock.join()
        output.seek(max(0, output.seek(0, os.SEEK_END) - _KEPT_OUTPUT))
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return {
            "status": None if overran.is_set() else code,
            "output": output.read().decode(errors="replace"),
        }


def _limit(probe: Probe, pid: int, ended: threading.Event, overran: threading.Event) -> None:
    left = probe.request["calls"]["seconds"]
    while left > 0:
        probe.mark(plugin=False)  # So that the clock of the whole probe does not run out first.
        if ended.wait(min(left, 60)):
            return
        left -= 60
    overran.set()
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
