"""Probe: load each plugin after `import torch`, and list what it adds to the dispatcher."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe


class _Tables:
    """These are private interfaces; there are no public ones."""

    def __init__(self, core: Any) -> None:
        self._core = core
        self.names = self._read()

    def changes(self) -> list[str]:
        before, self.names = self.names, self._read()
        return sorted(self.names - before)

    def describe(self, name: str) -> dict[str, Any]:
        dump = self._core._dispatch_dump(name) if "::" in name else ""
        schema = re.search(r"(?m)^schema: (.*)", dump)
        lines = re.findall(r"(?m)^([A-Z]\w*)(?:\[alias\])?( \(inactive\))?: (.*)", dump)
        active = {key: rest.rpartition("[")[2] for key, inactive, rest in lines if not inactive}
        facts = {
            "schema": schema.group(1) if schema else name,
            "in_dispatcher": bool(dump),
            "keys": [key for key, how in active.items() if "fallthrough" not in how],
            "overridden": [key for key, inactive, _ in lines if inactive],
            "fallthroughs": [key for key, how in active.items() if "fallthrough" in how],
            "boxed": [key for key, how in active.items() if "unboxed" not in how],
        }
        with suppress(AttributeError, ImportError, RuntimeError):  # No schema, or an old release.
            facts.update(_signature(name))
            facts.update(_python_side(name))
        return facts

    def _read(self) -> set[str]:
        core = self._core
        names = set(core._dispatch_get_all_op_names())
        # Ops of the JIT's own table, which TorchScript can call and the dispatcher does not have.
        for schema in core._jit_get_all_schemas():
            names.add(schema.name + ("." + schema.overload_name if schema.overload_name else ""))
        for method in getattr(core, "_jit_get_custom_class_schemas", list)():
            owner = str(method.arguments[0].type) if method.arguments else ""
            names.update(re.findall(r"^__torch__\.torch\.classes\.(\w+\.\w+)$", owner))
        return names


def find_op(name: str) -> Any:
    space, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(sys.modules["torch"].ops, space), packet), overload or "default")


def _signature(name: str) -> dict[str, Any]:
    op = find_op(name)
    schema, tags = op._schema, {str(tag).rpartition(".")[2] for tag in op.tags}
    return {
        "parameters": [
            [each.name, str(each.type), each.N, each.kwarg_only, each.has_default_value()]
            for each in schema.arguments
        ],
        "returns_alias": any(each.alias_info for each in schema.returns)
        and not tags & {"inplace", "out"},
    }


def _python_side(name: str) -> dict[str, Any]:
    """What PyTorch keeps beside the dispatcher's table."""
    op, modules = find_op(name), sys.modules
    stub = modules["torch"]._C._dispatch_pystub(op._schema.name, op._schema.overload_name)
    helpers = import_module("torch._library.utils")
    made = getattr(modules.get("torch._library.custom_ops"), "OPDEFS", {}).get(name)
    decomposed = getattr(modules.get("torch._decomp"), "global_decomposition_table", {})
    # `custom_op` always registers these two keys, with kernels that raise until it is told more.
    hooks = {"Meta": made._abstract_fn, "Autograd": made._backward_fn} if made else {}
    return {
        "python_module": stub[0] if stub else "",
        "placeholders": [key for key, hook in hooks.items() if hook is None],
        "needs_fake": not (
            helpers.can_generate_trivial_fake_impl(op)
            or op.py_kernels
            or op.python_key_table
            or any(op in table for table in decomposed.values())
        ),
    }


def _import_file(path: str) -> None:
    spec = util.spec_from_file_location(os.path.basename(path).partition(".")[0], path)
    if spec and spec.loader:
        spec.loader.exec_module(util.module_from_spec(spec))


def _control(probe: Probe, torch: Any, values: list[float]) -> None:
    with probe.step("model"):
        op = torch.ops.opdoctor.add_one
    with probe.step("compute") as result:
        result["output"] = op(torch.tensor(values)).tolist()


def main(probe: Probe) -> None:
    request = probe.request
    with probe.step("runtime"):
        torch = import_module("torch")
    with probe.step("tables") as result:
        tables = _Tables(torch._C)
        built_in = tables.names
        result["names"] = list(built_in)
    probe.prepare_host()
    with probe.step("host"):
        if request.get("host_adds_ops"):
            tables.changes()
    for path in request["plugins"]:
        probe.load_plugin(path, torch.ops.load_library)
        if path in request.get("modules", ()):
            with probe.step("module", path, plugin=True):
                _import_file(path)
        with probe.step("register", path) as result:
            result["names"] = tables.changes()
    with probe.step("describe") as result:
        result["ops"] = {name: tables.describe(name) for name in sorted(tables.names - built_in)}
    if "compute" in request:
        _control(probe, torch, request["compute"])
