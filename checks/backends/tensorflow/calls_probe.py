"""Probe for `--call`: run each op alone in a graph, or each model once.

A graph has the shape function's word on the outputs, and its executor notices a missing one.
"""

from __future__ import annotations

import os
import re
import sys
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, Callable, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call
    from opdoctor.probe.child.harness import Probe

tf: Any = None
_SIDE, _LONG_SIDE = 4, 300
# The rank of the first input, and that of the others.
_RANKS = ((2, 2), (1, 1), (2, 0), (1, 0), (0, 0), (0, 1), (2, 1), (3, 3), (4, 4), (4, 1))
_TYPES = ("float32", "float64", "int32", "int64", "string", "bool", "float16", "uint8")
_PLAIN = {"float": 0.5, "bool": False, "string": "a", "shape": [_SIDE]}
# What TensorFlow says of a kernel that breaks its op's definition: the rule, and whether any
# input would do the same.
_FAULTS = (
    (r"No attr named '.*?' in NodeDef", "op-signature-mismatch", "reads-attr", True),
    (r"AttrValue had value with type .*? expected", "op-signature-mismatch", "reads-attr", True),
    (r"Signature mismatch, have: .*", "op-signature-mismatch", "other-signature", False),
    (r"Missing \d+-th output", "output-not-written", "output-not-set", False),
    (
        r"Output \d+ of type \w+ does not match declared output type \w+",
        "output-contradicts-declaration",
        "output-of-other-type",
        False,
    ),
)


def calls(probe: Probe) -> Iterator[tuple[str, str | None, Callable[[Call], None]]]:
    global tf
    tf, plugins = sys.modules["tensorflow"], probe.request["plugins"]
    owners = {op: path for path in plugins for op in probe.result("register", path)["ops"]}
    early = [path for path in plugins if probe.result("load", path)["was_loaded"]]
    if early or not plugins:  # A package's import loaded them.
        only = early[0] if len(early) == 1 else None
        owners.update(dict.fromkeys(probe.result("host").get("ops", ()), only))
    models = probe.request["calls"]["artifacts"]
    for path in models:
        built_in = set(probe.result("tables")["ops"])
        yield os.path.basename(os.path.normpath(path)), path, partial(_call_model, path, built_in)
    for op, path in sorted(owners.items()) if not models else ():
        yield op, path, partial(_call_op, op)


def _call_op(name: str, call: Call) -> None:
    try:
        _Op(name, call).make_attempts()
    except NotImplementedError as error:
        call.skip("cannot-make", type=str(error))


class _Op:
    def __init__(self, name: str, call: Call) -> None:
        self._name, self._call = name, call
        self._op = import_module("tensorflow.python.framework.op_def_registry").get(name)
        kernels = import_module("tensorflow.python.framework.kernels")
        self._kernels = kernels.get_registered_kernels_for_op(name).kernel
        self._attrs = {each.name: each for each in self._op.attr}
        told = {
            name
            for each in self._op.input_arg
            for name in (each.type_attr, each.type_list_attr, each.number_attr)
        }
        rest = [each for each in self._op.attr if each.name not in told]
        self._defaults = {each.name: None for each in rest if each.HasField("default_value")}
        self._needed = [each.name for each in rest if each.name not in self._defaults]

    def make_attempts(self) -> None:
        devices = {each.device_type for each in self._kernels}
        if devices == {"GPU"} and not tf.config.list_physical_devices("GPU"):
            self._call.skip("needs-gpu")
            return
        given = self._call.given([each.name for each in self._op.input_arg])
        if given is not None:
            self._attempt(self._from_arrays(given))
            return
        choices = max([len(self._types(name)) for name in self._attrs], default=1)
        for first, others in _RANKS if self._op.input_arg else _RANKS[:1]:
            shapes = [_SIDE] * first, [_SIDE] * others
            if self._attempt(self._made_up(0, *shapes)):
                # A buffer of a fixed size holds the small one.
                long = [[_LONG_SIDE, *each[1:]] if len(each) == first else each for each in shapes]
                if first and self._op.input_arg:
                    self._attempt(self._made_up(0, *long))
                for choice in range(1, min(choices, 4)):
                    self._attempt(self._made_up(choice, *shapes))
                return
            if self._call.has_reported:
                return

    def _types(self, name: str) -> list[Any]:
        """What to try for an attribute: those that it allows, first the ones that have a kernel."""
        attr = self._attrs[name]
        if "type" not in attr.type:
            return []
        limits = (each for kernel in self._kernels for each in kernel.constraint)
        served = {n for each in limits if each.name == name for n in each.allowed_values.list.type}
        allowed = set(attr.allowed_values.list.type) or served
        usual = [tf.as_dtype(each) for each in _TYPES]
        known = [each for each in usual if each.as_datatype_enum in allowed]
        known.sort(key=lambda each: each.as_datatype_enum not in served)
        return known or [tf.as_dtype(each) for each in sorted(allowed)] or usual[:1]

    def _type(self, name: str, choice: int) -> Any:
        types = self._types(name)
        return types[min(choice, len(types) - 1)]

    def _made_up(self, choice: int, first: list[int], others: list[int]) -> dict[str, Any]:
        arguments = {}
        for at, each in enumerate(self._op.input_arg):
            attr = each.type_attr or each.type_list_attr
            dtype = self._type(attr, choice) if attr else tf.as_dtype(each.type)
            if each.is_ref or not dtype.is_numpy_compatible or dtype.is_quantized:
                raise NotImplementedError(dtype.name + "_ref" * each.is_ref)
            spelt = "object" if dtype == tf.string else dtype.name
            count = self._attrs.get(each.number_attr or each.type_list_attr)
            arrays = [
                self._call.array(spelt, others if at else first)
                for _ in range(max(count.minimum, 1) if count else 1)
            ]
            if each.name.endswith("splits") and dtype.is_integer:  # A ragged tensor of one row.
                rows = max(first[:1] + others[:1], default=0)
                arrays = [sys.modules["numpy"].array([0, rows], spelt) for _ in arrays]
            arguments[each.name] = arrays if count else arrays[0]
        arguments.update((name, self._attr(name, choice)) for name in self._needed)
        return arguments

    def _from_arrays(self, arrays: dict[str, Any]) -> dict[str, Any]:
        arguments = {name: arrays[name].tolist() for name in self._attrs if name in arrays}
        for each in self._op.input_arg:
            array = arrays[each.name]
            array = array.astype(object) if array.dtype.kind in "SU" else array
            is_list = each.number_attr or each.type_list_attr
            arguments[each.name] = list(array) if is_list else array
        for name in self._needed:
            if name not in arguments:
                self._call.has_real_inputs = False  # A value that is made up may not suit them.
                arguments[name] = self._attr(name, 0)
        return arguments

    def _attr(self, name: str, choice: int) -> Any:
        attr = self._attrs[name]
        kind = re.sub(r"list\((\w+)\)", r"\1", attr.type)
        known = {**_PLAIN, "int": max(attr.minimum, 1)}
        if kind == "type":
            value = self._type(name, choice)
        elif attr.allowed_values.list.s:
            value = attr.allowed_values.list.s[0].decode()
        elif kind in known:
            value = known[kind]
        else:
            raise NotImplementedError(attr.type)
        return value if kind == attr.type else [value] * max(attr.minimum, 1)

    def _attempt(self, arguments: dict[str, Any]) -> bool:
        graph, feeds = tf.Graph(), {}
        slots: list[Any] = []

        def fed(array: Any) -> Any:
            if isinstance(array, list):
                return [fed(each) for each in array]
            tensor = tf.compat.v1.placeholder(tf.as_dtype(array.dtype), array.shape)
            feeds[tensor.name] = array
            return tensor

        def run() -> list[Any]:
            if not graph.get_operations():
                with graph.as_default():
                    inputs = {each.name: fed(arguments[each.name]) for each in self._op.input_arg}
                    library = import_module("tensorflow.python.framework.op_def_library")
                    library._apply_op_helper(
                        self._name, **{**self._defaults, **arguments, **inputs}
                    )
                slots.extend(map(_slot, _arrays_of(graph.get_operations()[-1:])))
                for at, each in enumerate(self._op.output_arg):
                    if len(slots) == len(self._op.output_arg):
                        slots[at] = (each.name, *slots[at][1:])
            return _run(graph, graph.get_operations()[-1:], feeds)

        if self._call.attempt(run, arguments, slots):
            return True
        _report_fault(self._call)
        return False


def _report_fault(call: Call) -> None:
    for pattern, rule, key, is_certain in _FAULTS:
        found = re.search(pattern, call.refusal)
        if found:
            weight = {"severity": "error"} if is_certain else {}
            call.report(rule, key, f"fix-{key}", said=found.group(), **weight)


def _arrays_of(operations: list[Any]) -> list[Any]:
    outputs = (tensor for each in operations for tensor in each.outputs)
    return [
        each for each in outputs if each.dtype.is_numpy_compatible and not each.dtype.is_quantized
    ]


def _slot(tensor: Any) -> Any:
    shape = None if tensor.shape.rank is None else tensor.shape.as_list()
    dtype = tensor.dtype.base_dtype
    return re.sub(":0$", "", tensor.name), "object" if dtype == tf.string else dtype.name, shape


def _run(graph: Any, operations: list[Any], feeds: dict[str, Any]) -> list[Any]:
    config = tf.compat.v1.ConfigProto(inter_op_parallelism_threads=-1, allow_soft_placement=True)
    # The optimizers would run a kernel early, or not at all.
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = -1
    with tf.compat.v1.Session(graph=graph, config=config) as session:
        try:
            results = session.run([_arrays_of(operations), operations], feeds)[0]
        except tf.errors.OpError as error:
            # Without the Python stack on which the node was made, which is the probe's.
            lines = error.message.partition("Original stack trace")[0].splitlines()
            kept = (
                each for each in lines if not re.match(r"\s|Graph exec|Detected at|Node: ", each)
            )
            raise RuntimeError(" ".join(kept)) from None
    return [sys.modules["numpy"].asarray(each) for each in results]


def _call_model(path: str, built_in: set[str], call: Call) -> None:
    if os.path.basename(path).startswith("saved_model.pb"):
        path = os.path.dirname(path)
    if os.path.isdir(path):
        _call_saved_model(path, call)
    else:
        _call_graph(path, built_in, call)
    _report_fault(call)


def _call_saved_model(path: str, call: Call) -> None:
    model = tf.saved_model.load(path)
    if not model.signatures:
        call.skip("no-signature")
        return
    function = model.signatures.get("serving_default") or next(iter(model.signatures.values()))
    specs, promised = function.structured_input_signature[1], function.structured_outputs

    def slots(tensors: dict[str, Any]) -> list[Any]:
        return [
            (name, *_slot(tf.TensorSpec(t.shape, t.dtype, name="t"))[1:])
            for name, t in tensors.items()
        ]

    def run(arrays: list[Any]) -> list[Any]:
        results = function(**{name: tf.constant(each) for name, each in zip(specs, arrays)})
        return [sys.modules["numpy"].asarray(results[name]) for name in promised]

    call.tensors(run, slots(specs), slots(promised))


def _call_graph(path: str, built_in: set[str], call: Call) -> None:
    """As far as its custom ops: its other ends may save files."""
    definition, graph = tf.compat.v1.GraphDef(), tf.Graph()
    with open(path, "rb") as file:
        if path.endswith(".pbtxt"):
            import_module("google.protobuf.text_format").Parse(file.read(), definition)
        else:
            definition.ParseFromString(file.read())
    with graph.as_default():
        tf.import_graph_def(definition, name="")
    operations = graph.get_operations()
    ends = [each for each in operations if each.type not in built_in or "Call" in each.type]
    inputs = _arrays_of([each for each in operations if each.type == "Placeholder"])
    if not ends:
        call.skip("no-custom-node")
        return

    def run(arrays: list[Any]) -> list[Any]:
        return _run(graph, ends, {tensor.name: each for tensor, each in zip(inputs, arrays)})

    call.tensors(run, list(map(_slot, inputs)), list(map(_slot, _arrays_of(ends))))
