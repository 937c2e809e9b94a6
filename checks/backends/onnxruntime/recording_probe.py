"""Probe: play ONNX Runtime's part for `RegisterCustomOps`, and write down what it registers."""

from __future__ import annotations

import ctypes
import os
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe

_API_SLOTS = 1024
_MOST_ARGUMENTS = 1024
_WORD = ctypes.sizeof(c_void_p)


class _Host:
    """An OrtApi table with only the functions that registration needs."""

    def __init__(self, probe: Probe, result: dict[str, Any]) -> None:
        self._probe, self._result = probe, result
        self._alive: list[Any] = []
        self._codes: dict[int, int] = {}
        self.domains: dict[int, tuple[str, list[int]]] = {}
        self.attached: list[int] = []
        self._version = ctypes.create_string_buffer(probe.request["version"].encode())
        self._table = (c_void_p * _API_SLOTS)(*map(self._unknown, range(_API_SLOTS)))
        self._table[0] = self._function(self._create_status, c_int, c_char_p)
        self._table[1] = self._function(self._codes.get, c_void_p)
        self._table[2] = self._function(lambda status: status, c_void_p)
        self._table[26] = self._function(self._create_domain, c_char_p, ctypes.POINTER(c_void_p))
        self._table[27] = self._function(
            lambda at, op: self.domains[at][1].append(op), c_void_p, c_void_p
        )
        self._table[28] = self._function(lambda _, at: self.attached.append(at), c_void_p, c_void_p)
        self._table[93] = self._table[101] = self._function(lambda _: None, c_void_p)
        self.base = (c_void_p * 2)(
            self._function(self._get_api, c_uint32),
            self._function(lambda: ctypes.addressof(self._version)),
        )

    def _function(self, function: Callable[..., Any], *arguments: Any) -> int | None:
        self._alive.append(CFUNCTYPE(c_void_p, *arguments)(function))
        return ctypes.cast(self._alive[-1], c_void_p).value

    def _unknown(self, slot: int) -> int | None:
        def stop() -> None:
            # Returning would claim success and leave the plugin's out-parameters unset.
            self._probe.end_step(dict(self._result, unknown_slot=slot))
            os._exit(0)

        return self._function(stop)

    def _get_api(self, version: int) -> int | None:
        self._result["api"] = max(version, self._result["api"])
        limit = self._probe.request["refuse_above"]
        return None if limit and version > limit else ctypes.addressof(self._table)

    def _keep(self, text: bytes | None) -> int:
        self._alive.append(ctypes.create_string_buffer(text or b""))
        return ctypes.addressof(self._alive[-1])

    def _create_status(self, code: int, message: bytes) -> int:
        status = self._keep(message)
        self._codes[status] = code
        return status

    def _create_domain(self, name: bytes, out: Any) -> None:
        out[0] = self._keep(name)
        self.domains[out[0]] = (os.fsdecode(name or b""), [])


def _describe(op: int) -> dict[str, Any]:
    version = c_uint32.from_address(op).value

    def ask(slot: int, returns: Any, *index: int, since: int = 0, default: Any = None) -> Any:
        address = version >= since and c_void_p.from_address(op + _WORD * (1 + slot)).value
        if not address:
            return default
        return CFUNCTYPE(returns, c_void_p, *[c_size_t] * len(index))(address)(op, *index)

    def arguments(type_slot: int, count_slot: int, kind_slot: int) -> list[list[int]]:
        indexes = range(min(ask(count_slot, c_size_t, default=0), _MOST_ARGUMENTS))
        return [
            [ask(type_slot, c_int, i), ask(kind_slot, c_int, i, since=8, default=0)]
            for i in indexes
        ]

    def has(slot: int) -> bool:
        return bool(c_void_p.from_address(op + _WORD * (1 + slot)).value)

    # As the runtime chooses between the two forms.
    is_v2 = version >= 16 and not has(7) and (has(16) or has(17))
    needed = (
        {"CreateKernelV2": 16, "KernelComputeV2": 17}
        if is_v2
        else {"CreateKernel": 0, "KernelCompute": 7}
    )
    return {
        "lacks": [name for name, slot in {**needed, "KernelDestroy": 8}.items() if not has(slot)],
        "name": os.fsdecode(ask(1, c_char_p) or b""),
        "version": version,
        "provider": os.fsdecode(ask(2, c_char_p) or b"CPUExecutionProvider"),
        "inputs": arguments(3, 4, 9),
        "outputs": arguments(5, 6, 10),
        "since": ask(19, c_int, since=17, default=1),
    }


def main(probe: Probe) -> None:
    probe.prepare_host()
    entry = probe.load_plugin(probe.request["plugins"][0])["RegisterCustomOps"]
    entry.restype, entry.argtypes = c_char_p, [c_void_p, c_void_p]
    options = ctypes.create_string_buffer(4096)
    with probe.step("record", "RegisterCustomOps", plugin=True) as result:
        result["api"] = 0
        host = _Host(probe, result)
        status = entry(options, host.base)
        result["status"] = None if status is None else os.fsdecode(status)
        result["created"] = [[name, len(ops)] for name, ops in host.domains.values()]
        attached = [host.domains[handle] for handle in host.attached]
        result["attached"] = [[name, [_describe(op) for op in ops]] for name, ops in attached]
