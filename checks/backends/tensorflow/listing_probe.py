"""Probe: load each plugin with `tf.load_op_library`, and list the ops and kernels that it adds."""

from __future__ import annotations

import inspect
import os
from collections import Counter
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe


class _Tables:
    def __init__(self) -> None:
        self._kernels_module = import_module("tensorflow.python.framework.kernels")
        self._api = self._kernels_module.c_api
        self._op_list = import_module("tensorflow.core.framework.op_def_pb2").OpList
        self._kernel_def = import_module("tensorflow.core.framework.kernel_def_pb2").KernelDef
        self.types = import_module("tensorflow.core.framework.types_pb2").DataType
        self._gradients = import_module("tensorflow.python.framework.ops")._gradient_registry
        self.ops, self.kernels = self._read()

    def changes(self, module: Any = None) -> dict[str, Any]:
        """The new ops and kernels, and the older kernels of the ops that got new ones.

        `module` has the new ops' Python functions.
        """
        old_ops, old_kernels = self.ops, self.kernels
        self.ops, self.kernels = self._read()
        added = [self._kernel(raw) for raw in (self.kernels - old_kernels).elements()]
        older = self._kernels_of({kernel["op"] for kernel in added}, old_kernels)
        ops = {name: self._signature(op) for name, op in self.ops.items() if name not in old_ops}
        defined = {name: self._definition(self.ops[name], module) for name in ops}
        return {"ops": ops, "definitions": defined, "kernels": added, "older_kernels": older}

    def _definition(self, op: Any, module: Any) -> dict[str, Any]:
        def arguments(definitions: Any) -> list[Any]:
            return [
                [
                    each.name,
                    each.type,
                    each.type_attr,
                    bool(each.number_attr or each.type_list_attr),
                ]
                for each in definitions
            ]

        function = getattr(module, op.name, None)
        parameters = inspect.signature(function).parameters.values() if function else ()
        return {
            "inputs": arguments(op.input_arg),
            "outputs": arguments(op.output_arg),
            "attrs": {
                each.name: [
                    each.type,
                    [*each.allowed_values.list.type],
                    each.HasField("default_value"),
                ]
                for each in op.attr
            },
            "parameters": [[each.name, each.default is not each.empty] for each in parameters],
            "has_gradient": op.name in self._gradients.list(),
        }

    def _kernels_of(self, ops: set[str], kernels: Counter[bytes]) -> list[dict[str, Any]]:
        names = [name.encode() for name in ops]
        likely = (raw for raw in kernels if any(name in raw for name in names))
        return [kernel for kernel in map(self._kernel, likely) if kernel["op"] in ops]

    def _read(self) -> tuple[dict[str, Any], Counter[bytes]]:
        ops = self._op_list.FromString(self._api.TF_GetBuffer(self._api.TF_GetAllOpList())).op
        kernels = self._kernels_module.get_all_registered_kernels().kernel
        return {op.name: op for op in ops}, Counter(each.SerializeToString() for each in kernels)

    def _kernel(self, raw: bytes) -> dict[str, Any]:
        kernel = self._kernel_def.FromString(raw)
        return {
            "op": kernel.op,
            "device": kernel.device_type,
            "constraints": [
                [each.name, [*each.allowed_values.list.type]] for each in kernel.constraint
            ],
            "host_memory": list(kernel.host_memory_arg),
            "label": kernel.label,
            "priority": getattr(kernel, "priority", 0),
        }

    def _type_of(self, argument: Any) -> Any:
        return argument.type_attr or argument.type_list_attr or self.types.Name(argument.type)

    def _signature(self, op: Any) -> str:
        def arguments(definitions: Any) -> str:
            return ", ".join(f"{each.name}: {self._type_of(each)}" for each in definitions)

        return f"{op.name}({arguments(op.input_arg)}) -> ({arguments(op.output_arg)})"


def _control(probe: Probe, tf: Any, values: list[float]) -> None:
    module = tf.load_op_library(probe.request["plugins"][0])
    with probe.step("model"):
        graph = tf.Graph()
        with graph.as_default():
            output = module.opdoctor_add_one(tf.constant(values))
    with probe.step("compute") as result, tf.compat.v1.Session(graph=graph) as session:
        result["output"] = session.run(output).tolist()


def main(probe: Probe) -> None:
    request = probe.request
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with probe.step("runtime"):
        tf = import_module("tensorflow")
    with probe.step("tables") as result:
        tables = _Tables()
        result["ops"] = list(tables.ops)
        result["types"] = {str(number): name for name, number in tables.types.items()}
    probe.prepare_host()
    with probe.step("host") as result:
        result.update(tables.changes() if request.get("host_adds_ops") else {})
    modules = {}

    def load(path: str) -> None:
        modules[path] = tf.load_op_library(path)

    for path in request["plugins"]:
        library = probe.load_plugin(path, load)
        if hasattr(library, "TF_InitKernel") and not hasattr(library, "SE_InitPlugin"):
            with probe.step("init", "TF_InitKernel", plugin=True):
                library["TF_InitKernel"]()
        with probe.step("register", path) as result:
            result.update(tables.changes(modules[path]))
    if "compute" in request:
        _control(probe, tf, request["compute"])
