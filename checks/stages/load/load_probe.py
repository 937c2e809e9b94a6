"""Probe: import a package if one is named, and open each plugin as its runtime would."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe


def main(probe: Probe) -> None:
    request = probe.request
    failure = _import_package(probe) if "package" in request else None
    try:
        probe.prepare_host()
        for path in request["plugins"]:
            if request.get("apart"):
                _load_apart(probe, path)
            else:
                probe.load_plugin(path)
    finally:
        if failure:  # Last, since that is where a limit of this machine is looked for.
            with probe.step("import", failure[0]):
                raise failure[1]


def _import_package(probe: Probe) -> tuple[str, BaseException] | None:
    """As an application would. Returns the module that failed, and why."""
    opened, failure = set(), None

    def watch(event: str, arguments: Any) -> None:
        if event == "ctypes.dlopen":
            opened.add(str(arguments[0]))
        elif event == "import" and arguments[1]:  # Only an extension module has its file here.
            opened.add(str(arguments[1]))

    if sys.version_info >= (3, 8):
        sys.addaudithook(watch)
    sys.path[:0] = probe.request.pop("path")
    for module in probe.request["package"]:
        try:
            with probe.step("import", module):
                __import__(module)
        except Exception as error:  # noqa: BLE001
            failure = module, error.__cause__ or error
            break
    with probe.step("imported") as result:
        modules = list(sys.modules.items())
        files = (str(getattr(each, "__dict__", {}).get("__file__")) for _, each in modules)
        result["modules"] = list(map(os.path.basename, files))
        result["packages"] = [name for name, _ in modules if "." not in str(name)]
        result["opened"] = list(map(os.path.basename, opened))
        result["loaded"] = list(filter(_is_loaded, probe.request["own"]))
    return failure


def _load_apart(probe: Probe, path: str) -> None:
    """In a fork, so that one plugin neither helps nor harms the next."""
    probe.request["lazy"] = path in probe.request["lazily"]
    status = 0
    if _is_loaded(path) and not probe.request["init"].get(path):
        probe.load_plugin(path)
    elif sys.platform == "win32":
        with contextlib.suppress(Exception):
            probe.load_plugin(path)
    elif sys.platform != "linux":
        return
    else:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of threads. What hangs here is tried again alone.
            child = os.fork()
        if child == 0:
            with contextlib.suppress(BaseException):
                type(probe)(probe.request).load_plugin(path)
            os._exit(0)
        status = os.waitpid(child, 0)[1]
    with probe.step("ended", path) as result:
        result["status"] = status


def _is_loaded(path: str) -> bool:
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(os.path.abspath(path)))
    try:
        ctypes.CDLL(path, os.RTLD_LAZY | os.RTLD_NOLOAD)
    except (OSError, UnicodeDecodeError):
        return False
    return True
