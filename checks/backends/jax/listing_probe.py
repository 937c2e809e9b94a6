"""Probe: start JAX on the CPU, and record each target that is registered and jaxlib's answer."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from importlib import import_module, util
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe

_POINTER = ctypes.c_void_p
_PJRT_CAPSULE = b"pjrt_c_api"
_VERSION_WORD, _TABLE_WORDS = 4, 1024
_SUCCEED = ctypes.CFUNCTYPE(_POINTER, _POINTER)(lambda _: None)


def _python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _capsule(pointer: Any, name: bytes | None = None) -> Any:
    make = _python_api("PyCapsule_New", ctypes.py_object, _POINTER, ctypes.c_char_p, _POINTER)
    return make(ctypes.cast(pointer, _POINTER), name, None)


def _file_of(handler: Any) -> str:
    """Of the function in a capsule, or in a dictionary of them by stage."""
    capsule = handler.get("execute") if isinstance(handler, dict) else handler
    with contextlib.suppress(Exception):
        name = _python_api("PyCapsule_GetName", _POINTER, ctypes.py_object)(capsule)
        unwrap = _python_api("PyCapsule_GetPointer", _POINTER, ctypes.py_object, _POINTER)
        info = (ctypes.c_char_p * 4)()
        ctypes.CDLL(None).dladdr(_POINTER(unwrap(capsule, name)), info)
        return os.path.realpath(os.fsdecode(cast("bytes", info[0])))
    return ""


class _Registry:
    """Holds every registration back until the CPU client exists, as jaxlib itself does."""

    def __init__(self, client: Any) -> None:
        self.targets: list[dict[str, Any]] = []
        self._handlers: list[Any] = []
        self._queue, self._register = (
            client.register_custom_call_target,
            client._xla.register_custom_call_target,
        )
        client.register_custom_call_target = self._note
        client._xla.register_custom_call_target = self._deliver

    def add(self, name: Any, handler: Any, platform: str, version: int, **more: Any) -> None:
        platform = {"cpu": "Host", "gpu": "CUDA"}.get(platform, platform)
        target = {"name": os.fsdecode(name), "platform": platform, "is_typed": bool(version)}
        self.targets.append({**target, "file": _file_of(handler), **more})
        self._handlers.append(handler)

    def try_the_rest(self, files: list[str]) -> None:
        """A GPU plugin refuses the same handlers as the CPU client, but in silence."""
        for at, target in enumerate(self.targets):
            if "known_as" not in target and target["file"] in files:
                is_own = target["platform"] == "Host" and target.get("is_certain")
                name = target["name"] if is_own else f"{target['name']}.{at}"
                self._answer(target, name, self._handlers[at], "Host", int(target["is_typed"]))

    def _note(self, name: Any, fn: Any, platform: str = "cpu", *rest: Any, **named: Any) -> None:
        self.add(name, fn, platform, rest[0] if rest else named.get("api_version", 0))
        self._queue(name, fn, platform, *rest, **named)

    def _deliver(self, name: Any, handler: Any, *rest: Any, **named: Any) -> None:
        own = (x for x, each in zip(self.targets, self._handlers) if each is handler)
        self._answer(
            next((x for x in own if "known_as" not in x), {}), name, handler, *rest, **named
        )

    def _answer(self, target: dict[str, Any], name: Any, *rest: Any, **named: Any) -> None:
        target["known_as"] = os.fsdecode(name)
        try:
            self._register(name, *rest, **named)
        except Exception as error:  # noqa: BLE001
            target["refusal"] = str(error)


def _handlers(library: ctypes.CDLL, path: str, function: str) -> Any:
    if not function.endswith("()"):
        return _capsule(library[function])
    name = os.path.basename(path).partition(".")[0]
    spec: Any = util.spec_from_file_location(name, path)
    module = sys.modules[name] = sys.modules.get(name) or util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, function[:-2])()


def _watch_discovery(client: Any, found: list[str]) -> None:
    def load(name: str, path: str, real: Any = client.load_pjrt_plugin_dynamically) -> Any:
        found.append(str(path))
        return real(name, path)

    client.load_pjrt_plugin_dynamically = load


def _pjrt_refusal(client: Any, name: str, version: int) -> str:
    """jaxlib's verdict on an empty plugin of this version: a real one's start takes the device."""
    table = (_POINTER * _TABLE_WORDS)(*[ctypes.cast(_SUCCEED, _POINTER)] * _TABLE_WORDS)
    table[: _VERSION_WORD + 1] = [8 * _TABLE_WORDS, 0, 24, 0, version]
    try:
        client.load_pjrt_plugin_with_c_api(name, _capsule(table, _PJRT_CAPSULE))
        client.initialize_pjrt_plugin(name)
    except Exception as error:  # noqa: BLE001
        return str(error)
    return ""


def _examine_pjrt(probe: Probe, client: Any, path: str) -> None:
    with probe.step("pjrt", path, plugin=True) as result:
        entry = ctypes.CDLL(path, os.RTLD_LAZY).GetPjrtApi
        entry.restype = ctypes.POINTER(ctypes.c_uint64)
        version = entry()[_VERSION_WORD]
        result["version"] = [version & 0xFFFFFFFF, version >> 32]
        refusal = result["refusal"] = _pjrt_refusal(client, f"copy of {path}", version)
    if "calls" in probe.request and not refusal:
        with probe.step("start", path, plugin=True) as result:
            try:
                client.load_pjrt_plugin_dynamically(path, path)
                client.initialize_pjrt_plugin(path)
                probe.kept.setdefault("clients", {})[path] = client.make_c_api_client(path)
            except Exception as error:  # noqa: BLE001
                result["refusal"] = str(error)


def main(probe: Probe) -> None:
    request = probe.request
    with probe.step("runtime"):
        named = os.environ.pop("PJRT_NAMES_AND_LIBRARY_PATHS", "").split(",")
        found = [each.partition(os.pathsep)[2] for each in named if not each.endswith(".json")]
        takes_plugins = os.environ.get("JAX_PLATFORMS") != "cpu" and "compute" not in request
        os.environ.update(JAX_PLATFORMS="cpu", XLA_PYTHON_CLIENT_PREALLOCATE="false")
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "0"  # Only its log has jaxlib's PJRT version.
        client = import_module("jaxlib.xla_client")
        _watch_discovery(client, found)
        registry = probe.kept["registry"] = _Registry(client)
        jax = import_module("jax")
    probe.prepare_host()
    libraries = {path: probe.load_plugin(path) for path in request["plugins"]}
    with probe.step("client", plugin=bool(request["import"])):
        jax.devices("cpu")
    for path, library in libraries.items():
        with probe.step("register", path, plugin=True):
            for name, function, platform, version, more in request["targets"].get(path, ()):
                handlers = _handlers(library, path, function)
                for each in [(name, handlers)] if name else dict(handlers).items():
                    registry.add(*each, platform, version, **more)
            registry.try_the_rest([os.path.realpath(path)])
    with probe.step("targets") as result:
        result["all"] = registry.targets
    given = request.get("pjrt", [])
    others = set(map(os.path.realpath, filter(os.path.isfile, found))) if takes_plugins else set()
    for path in [*given, *sorted(others - set(map(os.path.realpath, given)))]:
        _examine_pjrt(probe, client, path)
    if "compute" in request:
        with probe.step("model"):
            values = import_module("numpy").array(request["compute"], "float32")
            ffi = getattr(jax, "ffi", None) or import_module("jax.extend.ffi")
            lowered = jax.jit(ffi.ffi_call("add_one", values)).lower(values).compile()
        with probe.step("compute") as result:
            result["output"] = lowered(values).tolist()
