"""A copy of an ONNX model without its weights, which a runtime can open in milliseconds."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from .onnx_model import (
    AttributeField,
    FunctionField,
    GraphField,
    ModelField,
    NodeField,
    TensorField,
    canonical_domain,
)
from .protobuf import Field, WireFile, encode

Renames = Mapping[tuple[str, str], tuple[str, str]]

# Shapes and axes are smaller than this, and ops may need them as constants.
_LARGEST_KEPT_TENSOR = 4096


def write_skeleton(source: str, destination: Path, renames: Renames | None = None) -> None:
    """Large and external tensors become graph inputs. `renames` maps (domain, op) to another."""
    with open(source, "rb") as file:
        destination.write_bytes(_Skeleton(WireFile(file), renames or {}).model())


def one_node_model(op_type: str, domain: str, length: int, ir: int = 7, opset: int = 13) -> bytes:
    """y = op(x), on float vectors, by default in versions that old runtimes read too."""
    node = b"".join((
        encode(NodeField.INPUT, "x"), encode(NodeField.OUTPUT, "y"),
        encode(NodeField.OP_TYPE, op_type), encode(NodeField.DOMAIN, domain),
    ))  # fmt: skip
    graph = b"".join((
        encode(GraphField.NODE, node), encode(2, "one_node"),
        encode(GraphField.INPUT, _value_info("x", 1, [length])),
        encode(GraphField.OUTPUT, _value_info("y", 1, [length])),
    ))  # fmt: skip
    imports = _opset_import("", opset) + (_opset_import(domain, 1) if domain else b"")
    return encode(ModelField.IR_VERSION, ir) + encode(ModelField.GRAPH, graph) + imports


def _opset_import(domain: str, version: int) -> bytes:
    return encode(ModelField.OPSET_IMPORT, encode(1, domain) + encode(2, version))


def _value_info(name: str, element_type: int, dims: list[int]) -> bytes:
    shape = b"".join(encode(1, encode(1, dim)) for dim in dims)
    return encode(1, name) + encode(2, encode(1, encode(1, element_type) + encode(2, shape)))


class _Skeleton:
    def __init__(self, wire: WireFile, renames: Renames) -> None:
        self._wire, self._renames = wire, renames
        # Subgraphs see the main graph's inputs, so their weights go there too.
        self._new_inputs: dict[str, bytes] = {}

    def model(self) -> bytes:
        wire, pieces, imported = self._wire, [], set()
        for entry in wire.fields(wire.root):
            if entry.number == ModelField.GRAPH:
                pieces.append(encode(entry.number, self._main_graph(entry)))
            elif entry.number == ModelField.FUNCTION:
                pieces.append(encode(entry.number, self._function(entry)))
            else:
                pieces.append(wire.copy(entry))
            if entry.number == ModelField.OPSET_IMPORT:
                imported.add(canonical_domain(wire.text(wire.find(entry, 1))))
        new_domains = {domain for domain, _ in self._renames.values()} - imported
        return b"".join(pieces + [_opset_import(domain, 1) for domain in sorted(new_domains)])

    def _main_graph(self, graph: Field) -> bytes:
        wire, body = self._wire, self._graph(graph, hoist=True)
        for entry in wire.fields(graph):
            if entry.number == GraphField.INPUT:
                self._new_inputs.pop(wire.text(wire.find(entry, 1)), None)
        return body + b"".join(encode(GraphField.INPUT, new) for new in self._new_inputs.values())

    def _function(self, function: Field) -> bytes:
        return b"".join(
            self._node(entry, hoist=False)
            if entry.number == FunctionField.NODE
            else self._wire.copy(entry)
            for entry in self._wire.fields(function)
        )

    def _graph(self, graph: Field, hoist: bool) -> bytes:
        wire, pieces = self._wire, []
        for entry in wire.fields(graph):
            if entry.number == GraphField.NODE:
                pieces.append(self._node(entry, hoist))
            elif entry.number == GraphField.INITIALIZER and hoist and self._is_weight(entry):
                self._make_input(wire.text(wire.find(entry, TensorField.NAME)), entry)
            else:
                pieces.append(wire.copy(entry))
        return b"".join(pieces)

    def _node(self, node: Field, hoist: bool) -> bytes:
        wire = self._wire
        domain = canonical_domain(wire.text(wire.find(node, NodeField.DOMAIN)))
        key = domain, wire.text(wire.find(node, NodeField.OP_TYPE))
        if key == ("", "Constant") and hoist:
            tensor = wire.find(wire.find(node, NodeField.ATTRIBUTE), AttributeField.TENSOR)
            if tensor and self._is_weight(tensor):
                self._make_input(wire.text(wire.find(node, NodeField.OUTPUT)), tensor)
                return b""
        body = b"".join(
            self._attribute(entry, hoist)
            if entry.number == NodeField.ATTRIBUTE
            else wire.copy(entry)
            for entry in wire.fields(node)
        )
        if key in self._renames:
            # Of a field that is written twice, the last counts.
            domain, op_type = self._renames[key]
            body += encode(NodeField.DOMAIN, domain) + encode(NodeField.OP_TYPE, op_type)
        return encode(node.number, body)

    def _attribute(self, attribute: Field, hoist: bool) -> bytes:
        body = b"".join(
            encode(entry.number, self._graph(entry, hoist))
            if entry.number in (AttributeField.GRAPH, AttributeField.GRAPHS)
            else self._wire.copy(entry)
            for entry in self._wire.fields(attribute)
        )
        return encode(attribute.number, body)

    def _is_weight(self, tensor: Field) -> bool:
        large = tensor.end - tensor.start > _LARGEST_KEPT_TENSOR
        return large or self._wire.find(tensor, TensorField.EXTERNAL_DATA) is not None

    def _make_input(self, name: str, tensor: Field) -> None:
        dims, element_type = [], 0
        for entry in self._wire.fields(tensor):
            if entry.number == TensorField.DIMS:
                dims += self._wire.integers(entry)
            elif entry.number == TensorField.DATA_TYPE:
                element_type = entry.value
        self._new_inputs[name] = _value_info(name, element_type, dims)
