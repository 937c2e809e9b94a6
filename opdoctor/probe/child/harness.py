"""Runs a probe script in the target's Python, and records each step as it starts and ends."""

from __future__ import annotations

import os
import sys

if __name__ == "__main__":
    if not (getattr(sys.flags, "safe_path", False) or sys.flags.isolated):
        del sys.path[0]
    # The probe's own imports come from the standard library, whatever PYTHONPATH holds.
    _THEIR_PATH, _THEIR_MODULES = sys.path[:], set(sys.modules)
    _STANDARD = os.path.dirname(os.__file__)
    sys.path.sort(
        key=lambda each: _STANDARD not in (each, os.path.dirname(each)) or "-packages" in each
    )

import contextlib
import ctypes
import functools
import json
import signal
from importlib import import_module
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any, Callable, Iterator

# Written into the output, so that the parent can cut it by step and restart the clock.
MARK = b"\0opdoctor-step"
_LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
# Windows' loader has no such choices.
_LAZY, _NOW, _GLOBAL = (getattr(os, f"RTLD_{name}", 0) for name in ("LAZY", "NOW", "GLOBAL"))
_NO_ERROR_BOXES = 0x8003
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class StepError(Exception):
    """Ends the probe; the failed step holds the reason."""


class Probe:
    def __init__(self, request: dict[str, Any]) -> None:
        self.request = request
        self._output = os.dup(1)
        self._pid = os.getpid()
        self._results: dict[tuple[str, str], dict[str, Any]] = {}
        self._runtime_threads = _threads()
        self.kept: dict[str, Any] = {}
        """What a script leaves for the calls that follow it."""

    @contextlib.contextmanager
    def step(self, name: str, subject: str = "", plugin: bool = False) -> Iterator[dict[str, Any]]:
        """Yields the dictionary to put results in. `plugin`: the user's code runs in this step."""
        self._record({"begin": name, "subject": subject, "plugin": plugin})
        self.mark(plugin)
        result = self._results[name, subject] = {}
        try:
            yield result
        except Exception as error:
            result["error"] = str(error) or type(error).__name__
            result["cause"] = _first_cause(error)
            raise StepError from error
        finally:
            self.end_step(result)

    def mark(self, plugin: bool) -> None:
        with contextlib.suppress(OSError):
            os.write(self._output, MARK + (b"P" if plugin else b"H"))

    def result(self, name: str, subject: str = "") -> dict[str, Any]:
        """What an earlier step found; empty if there was none."""
        return self._results.get((name, subject), {})

    @property
    def may_fork(self) -> bool:
        """A fork lacks the threads that a plugin started, and would wait for them for ever."""
        return sys.platform == "linux" and 0 < _threads() <= self._runtime_threads

    def end_step(self, result: dict[str, Any]) -> None:
        if os.getpid() != self._pid:  # The plugin forked.
            os._exit(0)
        _LIBC.fflush(None)
        self._record({"end": result})

    def prepare_host(self) -> None:
        self._runtime_threads = _threads()
        sys.path[:0] = self.request.get("path", [])
        for module in self.request.get("import", []):
            with self.step("import", module):
                __import__(module)
        if sys.platform == "win32" and sys.version_info >= (3, 8):
            for folder in self.request.get("dll_folders", []):
                os.add_dll_directory(folder)
        for path in self.request.get("preload", []):
            with self.step("preload", path):
                dlopen(path, _NOW)
        for path in self.request.get("preload_globally", []):
            with self.step("preload", path):
                dlopen(path, _NOW | _GLOBAL)

    def load_plugin(self, path: str, load: Callable[[str], object] | None = None) -> ctypes.CDLL:
        """`load` is the runtime's own call, where it has one."""
        with self.step("load", path, plugin=True) as result:
            result["was_loaded"] = is_loaded(path)
            if load:
                load(path)
            elif path in self.request.get("altered", ()) and sys.version_info >= (3, 8):
                # LOAD_WITH_ALTERED_SEARCH_PATH, as its runtime asks: PATH, and no added folder.
                ctypes.CDLL(os.path.abspath(path), winmode=8)
            library = dlopen(path, _LAZY if self.request.get("lazy") else _NOW)
        for symbol in self.request.get("init", {}).get(path, []):
            with self.step("init", symbol, plugin=True):
                library[symbol]()
        return library

    def _record(self, event: dict[str, Any]) -> None:
        # Opened each time: a plugin may close descriptors that it does not own.
        with open(self.request["events"], "a", encoding="ascii") as events:
            events.write(json.dumps(event) + "\n")


def dlopen(path: str, flags: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path, flags)
    except UnicodeDecodeError as error:  # ctypes could not decode the loader's message.
        raise OSError(os.fsdecode(error.object)) from None


def is_loaded(path: str) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(os.path.abspath(path)))
    try:
        dlopen(path, os.RTLD_LAZY | os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _threads() -> int:
    """0 where that is not known."""
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0


def _script(path: str) -> dict[str, Any]:
    names: dict[str, Any] = {"__name__": "probe"}
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), names)
    return names


def _sibling(name: str) -> ModuleType:
    """Under a name that no module of the user's has."""
    package = sys.modules.setdefault("_opdoctor", ModuleType("_opdoctor"))
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    return import_module("_opdoctor." + name)


def _first_cause(error: BaseException) -> str:
    """Frameworks wrap the loader's message in one of their own, which may leave it out."""
    chain = [error]
    while True:
        last = chain[-1]
        inner = last.__cause__ or (None if last.__suppress_context__ else last.__context__)
        if inner is None or inner in chain:
            return f"{type(last).__name__}: {last}"
        chain.append(inner)


def _restore_their_path() -> None:
    """From here on an import finds what it would in the application."""
    sys.path[:] = _THEIR_PATH
    ahead = sys.path[: sys.path.index(_STANDARD)] if _STANDARD in sys.path else []
    for name in set(sys.modules) - _THEIR_MODULES:
        top = name.partition(".")[0]
        spec = None if top in sys.builtin_module_names else PathFinder.find_spec(top, ahead)
        if spec and spec.origin:
            del sys.modules[name]


def _main() -> None:
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(_NO_ERROR_BOXES)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        # So that tether.py's watcher finds a daemon below this process. It needs a shell.
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
        if not os.path.exists("/bin/sh"):
            _LIBC.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    with open(sys.argv[1], encoding="ascii") as file:
        probe = Probe(json.load(file))
    stages = [_script(probe.request["script"])["main"]]
    if "calls" in probe.request:
        list_calls = _script(probe.request["calls"]["script"])["calls"]
        stages.append(functools.partial(_sibling("calling").make_calls, list_calls))
    _restore_their_path()
    with contextlib.suppress(StepError):
        for stage in stages:
            stage(probe)
    # A normal exit runs the plugin's destructors, and some healthy plugins crash in them.
    os._exit(0)


if __name__ == "__main__":
    _main()
