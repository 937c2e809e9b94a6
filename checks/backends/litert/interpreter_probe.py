"""Probe: ask the real interpreter's resolver for ops, and open each model with the plugins."""

from __future__ import annotations

import ctypes
import os
import re
from contextlib import suppress
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_int, c_void_p
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe

_CODES, _VERSIONS = range(512), range(1, 33)
_IN_EVERY_RELEASE = b"TFLite_Detection_PostProcess"
_MOST_BYTES_SEARCHED = 64 << 20


class Resolver:
    """The two virtual `FindOp` of a `tflite::OpResolver`. MSVC has them in the other order."""

    def __init__(self, address: int) -> None:
        slots = ctypes.cast(address, POINTER(POINTER(c_void_p)))[0][:2]
        by_name = CFUNCTYPE(c_void_p, c_void_p, c_char_p, c_int)
        built_in, custom = reversed(slots) if os.name == "nt" else slots
        self._custom = partial(by_name(custom), address)
        self._built_in = partial(CFUNCTYPE(c_void_p, c_void_p, c_int, c_int)(built_in), address)
        if not self._custom(_IN_EVERY_RELEASE, 1):
            raise LookupError("the resolver's layout is not known")

    def highest_versions(self) -> list[int]:
        """By built-in code; 0 for an op that it lacks."""
        found = [max(v * bool(self._built_in(code, v)) for v in _VERSIONS) for code in _CODES]
        return found[: max(code for code in _CODES if found[code]) + 1]

    def custom(self, names: list[str], versions: Any = _VERSIONS) -> dict[str, list[int]]:
        found = {x: [v for v in versions if self._custom(os.fsencode(x), v)] for x in names}
        return {name: each for name, each in found.items() if each}

    def named_in(self, path: str) -> list[str]:
        """It cannot list its custom ops, so it is asked for each string of a library."""
        with open(path, "rb") as file:
            strings = set(re.findall(rb"([!-~]{2,80})\0", file.read(_MOST_BYTES_SEARCHED)))
        return sorted(self.custom([each.decode() for each in strings], (1, 2)))


def with_resolver(api: Any, model: bytes, use: Callable[[Resolver, int], None]) -> None:
    """A registerer that is written in Python is given the resolver's address."""
    api.InterpreterWithCustomOps([lambda at: use(Resolver(at), at)], model_content=model)


def _register(probe: Probe, resolver: Resolver, address: int) -> None:
    request = probe.request
    with probe.step("stock") as result:
        result.update(built_in=resolver.highest_versions(), custom=resolver.custom(request["ops"]))
    for path, name in request["registerers"]:
        before = resolver.named_in(path)
        with probe.step("register", name, plugin=True):
            ctypes.CDLL(path)[name](c_void_p(address))
        with probe.step("added", name) as result:
            names = [each for each in resolver.named_in(path) if each not in before]
            result["ops"] = resolver.custom(names + request["ops"])


def _open(probe: Probe, path: str, result: dict[str, Any]) -> Any:
    make = probe.kept["make"]
    try:
        interpreter = make(model_path=path)
        result["opened"] = True
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        result["refusal"] = str(error) or type(error).__name__
        return None
    return interpreter


def main(probe: Probe) -> None:
    request = probe.request
    with probe.step("runtime"):
        api = import_module(request["module"])
        with open(request["tiny"], "rb") as file:
            tiny = file.read()
        api.Interpreter(model_content=tiny)  # Only now does it bind to NumPy.
    probe.prepare_host()
    for path in request["plugins"]:
        is_looked_in = any(path == each for each, _ in request["registerers"])
        probe.load_plugin(path, partial(ctypes.CDLL, mode=ctypes.RTLD_GLOBAL * is_looked_in))
    with suppress(TypeError, AttributeError, LookupError):  # Old releases take only names.
        with_resolver(api, tiny, partial(_register, probe))
    delegates = []
    for path, options in request["delegates"]:
        with probe.step("register", path, plugin=True) as result:
            try:
                delegates.append(api.load_delegate(path, options))
            except ValueError as error:
                result["refusal"] = str(error).partition("\n")[2]
    names = [name for _, name in request["registerers"]]
    make = partial(api.InterpreterWithCustomOps, names) if names else api.Interpreter
    probe.kept["make"] = partial(make, experimental_delegates=delegates * request["applies"])
    for path in request["models"]:
        with probe.step("model", path, plugin=bool(request["plugins"])) as result:
            interpreter = _open(probe, path, result)
            if "compute" in request and interpreter is None:
                raise RuntimeError(result["refusal"])
    if "compute" in request:
        with probe.step("compute") as result:
            interpreter.set_tensor(0, import_module("numpy").array(request["compute"], "float32"))
            interpreter.invoke()
            result["output"] = interpreter.get_tensor(1).tolist()
