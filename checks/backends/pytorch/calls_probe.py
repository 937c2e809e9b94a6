"""Probe for `--call`: call each op with arguments made from its schema, or each model once."""

from __future__ import annotations

import gc
import os
import re
import sys
import zipfile
from contextlib import suppress
from functools import partial
from importlib import import_module, util
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable, Iterator

if TYPE_CHECKING:
    from opdoctor.probe.child.call import Call
    from opdoctor.probe.child.harness import Probe

torch: Any = None
_SIDE, _LONG_SIDE = 4, 300
# The rank of the first tensor, and that of the others.
_RANKS = ((2, 2), (1, 1), (2, 1), (3, 3), (4, 4), (3, 2), (3, 1), (4, 1))
_TYPES = ("float32", "int64", "int32", "uint8", "float64", "float16", "bfloat16", "bool")
_ABOUT_TYPES = re.compile(r"(?i)type|not implemented for|float|double|half|long|int\d|bool")
_INDEX = re.compile(r"(?i)(^|_)(ind(ex|ices)|idx|ids?|len(gth)?s?|offsets|labels?|targets?)($|_)")
# Its other errors may be checks of the inputs that the real kernel does not make.
_FAKE_FAULTS = r"When comparing|positional argument|keyword argument|set_python_module|has no attr"
_PLAIN = {"float": 0.5, "number": 2, "complex": 1j, "bool": False, "str": "a", "Device": "cpu"}
_TENSORS = ("Tensor", "List[Tensor", "List[Optional[Tensor")
_OPTIONS = {"ScalarType": "float32", "Layout": "strided", "MemoryFormat": "contiguous_format"}


def calls(probe: Probe) -> Iterator[tuple[str, str | None, Callable[[Call], None]]]:
    global torch
    torch = sys.modules["torch"]
    torch.default_generator.manual_seed(0)
    models = probe.request["calls"]["artifacts"]
    for path in models:
        yield os.path.basename(path), path, partial(_call_model, path)
    ops = [] if models else list(_ops(probe))
    if ops:
        _import_opcheck()
    for name, path, facts in ops:
        yield name, path, _Op(name, facts).call


def _ops(probe: Probe) -> Iterator[tuple[str, str | None, dict[str, Any]]]:
    """Those of the plugins, and those of a package whose import loaded them."""
    plugins = probe.request["plugins"]
    owners = {name: path for path in plugins for name in probe.result("register", path)["names"]}
    early = [path for path in plugins if probe.result("load", path)["was_loaded"]]
    own_spaces = {name.partition("::")[0] for name in probe.result("tables")["names"]}
    modules = (each for name, each in list(sys.modules.items()) if name.startswith("torch."))
    members = (
        each for module in modules for each in list(getattr(module, "__dict__", {}).values())
    )
    own_spaces |= {each.ns for each in members if type(each) is torch.library.Library}
    for name, facts in probe.result("describe")["ops"].items():
        if facts.get("parameters") is None or not facts["in_dispatcher"]:
            continue
        if name in owners:
            yield name, owners[name], facts
        elif (early or not plugins) and not _is_pytorchs(name, own_spaces):
            yield name, early[0] if len(early) == 1 else None, facts


def _is_pytorchs(name: str, own_spaces: set[str]) -> bool:
    """Its modules define more ops when a package imports them."""
    if name.partition("::")[0] in own_spaces:
        return True
    made = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {}).get(name)
    if made:
        return str(made._init_fn.__module__).partition(".")[0] == "torch"
    place = torch._C._dispatch_dump(name).partition("debug: registered at ")[2]
    return bool(place.startswith(os.path.dirname(torch.__file__) + os.sep))


def _import_opcheck() -> None:
    """Without the compiler, which takes as long to import as torch, and which no test here uses."""
    gc.disable()
    if "torch._dynamo" not in sys.modules:
        finish = _defer_dynamo()
        unused: Any = ModuleType("functorch.compile")
        unused.__getattr__ = lambda name: getattr(None, name) if name.startswith("__") else None
        sys.modules["functorch.compile"] = unused
        try:
            torch.library.opcheck(torch.ops.aten.alias.default, (torch.ones(1),), test_utils=())
            import_module("torch.fx.experimental.symbolic_shapes").ShapeEnv()
        except Exception:  # noqa: BLE001  another release may need all of it
            finish()
        finally:
            del sys.modules["functorch.compile"]
    with suppress(ImportError):
        import_module("torch.testing._internal.optests")
    gc.freeze()  # So that a fork's collector does not copy every page.
    gc.enable()


def _defer_dynamo() -> Callable[[], None]:
    """Its submodules can be imported, and the first use of anything else imports the rest."""
    spec: Any = util.find_spec("torch._dynamo")
    dynamo: Any = util.module_from_spec(spec)

    def finish() -> None:
        if vars(dynamo).pop("__getattr__", None):
            spec.loader.exec_module(dynamo)

    def look_up(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if util.find_spec(f"torch._dynamo.{name}"):
            return import_module(f"torch._dynamo.{name}")
        finish()
        return getattr(dynamo, name)

    dynamo.__getattr__ = look_up
    dynamo.disable = lambda function=None, *_, **__: function or (lambda later: later)
    sys.modules["torch._dynamo"] = torch._dynamo = dynamo
    return finish


class _Callee:
    """Something with a schema: an op, or a TorchScript model."""

    def __init__(self, call: Call, function: Any, parameters: list[Any], device: str) -> None:
        self._call, self._function, self._device = call, function, device
        self._parameters = parameters
        self._needed = [each for each in parameters if not each.has_default_value()]
        self._tensors = [each for each in self._needed if _kind(each).startswith(_TENSORS)]
        self._accepted: tuple[str, tuple[int, int]] | None = None
        self.result: Any = None
        self.passed: dict[str, Any] = {}
        """The arguments as the last call left them."""

    def first_accepted(self) -> dict[str, Any] | None:
        """The arguments of the first attempt that returns."""
        tensors = [each.name for each in self._needed if str(each.type) == "Tensor"]
        given = self._call.given(tensors)
        try:
            if given is not None:
                arguments = self._from_arrays(given)
                return arguments if self.attempt(arguments) else None
            return self._search()
        except NotImplementedError as error:
            self._call.skip("cannot-make", type=str(error))
            return None

    def attempt(self, arguments: dict[str, Any], examine: bool = True) -> bool:
        def run() -> list[Any]:
            self.result = self.invoke(arguments)
            return [_array(each) for each in _leaves(self.result)]

        return self._call.attempt(run, arguments, examine=examine)

    def invoke(self, arguments: dict[str, Any]) -> Any:
        self.passed = _each_tensor(arguments, lambda tensor: tensor.clone())
        return self._function(self.passed)

    def try_variants(self) -> None:
        """A longer input, since a buffer of a fixed size holds the small one, and another type."""
        if self._accepted and self._tensors:
            dtype, ranks = self._accepted
            self.attempt(self._made_up(dtype, ranks, _LONG_SIDE))
            if dtype == "float32":
                self.attempt(self._made_up("float64", ranks))

    def _search(self) -> dict[str, Any] | None:
        plans = [each for each in _RANKS if len(self._tensors) > 1 or each[0] == each[1]]
        for dtype in _TYPES if self._tensors else _TYPES[:1]:
            refusals = []
            for ranks in plans if self._tensors else plans[:1]:
                arguments = self._made_up(dtype, ranks)
                if self.attempt(arguments):
                    self._accepted = dtype, ranks
                    return arguments
                refusals.append(self._call.refusal)
            if not any(map(_ABOUT_TYPES.search, refusals)):
                break
        return None

    def _made_up(self, dtype: str, ranks: tuple[int, int], rows: int = _SIDE) -> dict[str, Any]:
        first, others = ([rows] + [_SIDE] * (rank - 1) for rank in ranks)
        return {
            each.name: self._value(
                each, _kind(each), dtype, first if each in self._tensors[:1] else others
            )
            for each in self._needed
        }

    def _from_arrays(self, arrays: dict[str, Any]) -> dict[str, Any]:
        arguments = {}
        for each in self._parameters:
            if each.name in arrays and "Tensor" in _kind(each):
                tensor = torch.tensor(arrays[each.name], device=self._device)
                arguments[each.name] = list(tensor) if "List" in _kind(each) else tensor
            elif each.name in arrays:
                arguments[each.name] = arrays[each.name].tolist()
            elif each in self._needed and _kind(each).startswith("Optional"):
                arguments[each.name] = None
            elif each in self._needed:
                self._call.has_real_inputs = False  # A size that is made up may not suit them.
                arguments[each.name] = self._value(each, _kind(each), "float32", [_SIDE])
        return arguments

    def _value(self, parameter: Any, kind: str, dtype: str, shape: list[int]) -> Any:
        outer, _, inner = re.sub(r"\]$", "", kind).partition("[")
        if outer == "Optional":
            return None
        if outer == "List":
            return [self._value(parameter, inner, dtype, shape) for _ in range(parameter.N or 2)]
        if outer == "Tensor":
            if _INDEX.search(parameter.name) and "int" not in dtype:
                dtype, shape = "int64", shape[:1]
            count = torch.Size(shape).numel()
            values = self._call.numbers(count, whole="float" not in dtype)
            return torch.tensor(values).reshape(shape).to(self._device, getattr(torch, dtype))
        if outer in ("int", "SymInt"):
            return 0 if re.fullmatch("dim|axis", parameter.name) else 1
        if outer in _OPTIONS:
            return getattr(torch, _OPTIONS[outer])
        if outer not in _PLAIN:
            raise NotImplementedError(kind)
        return _PLAIN[outer]


class _Op:
    def __init__(self, name: str, facts: dict[str, Any]) -> None:
        space, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        self._op = getattr(getattr(getattr(torch.ops, space), packet), overload or "default")
        self._keys = [key for key in facts["keys"] if key not in facts.get("placeholders", ())]
        self._is_faked = "Meta" in facts["keys"]

    def call(self, call: Call) -> None:
        is_for_gpu = "CUDA" in self._keys and not any(
            key.startswith(("CPU", "Composite")) for key in self._keys
        )
        if is_for_gpu and not torch.cuda.is_available():
            call.skip("needs-gpu")
            return
        parameters = self._op._schema.arguments
        callee = _Callee(call, self._by_position, parameters, "cuda" if is_for_gpu else "cpu")
        arguments = callee.first_accepted()
        if arguments is None:
            return
        self._check_results(call, callee, arguments)
        checks: list[Callable[..., None]] = [self._opcheck]
        checks += [] if call.has_real_inputs else [partial(self._check_backward, callee)]
        for check in checks:  # As attempts, so that a crash is put down to these arguments.
            call.attempt(partial(check, call, arguments), arguments, examine=False)
        if not call.has_real_inputs:
            self._check_strides(call, callee, arguments)
            callee.try_variants()

    def _split(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A parameter may be called `self`, which a keyword cannot be."""
        rest, leading = dict(arguments), []
        for each in self._op._schema.arguments:
            if each.kwarg_only or each.name not in rest:
                break
            leading.append(rest.pop(each.name))
        return tuple(leading), rest

    def _by_position(self, arguments: dict[str, Any]) -> Any:
        leading, rest = self._split(arguments)
        return self._op(*leading, **rest)

    def _check_results(self, call: Call, callee: _Callee, arguments: dict[str, Any]) -> None:
        schema = self._op._schema
        promised = {str(each.type) for each in schema.returns}
        if promised == {"Tensor"} and all(each is None for each in _leaves(callee.result)):
            call.report("output-not-written", "returns-undefined", "fix-returns-undefined")
        for each in schema.arguments:
            is_output = each.alias_info and each.alias_info.is_write and each.name.startswith("out")
            before = arguments.get(each.name) if is_output and not call.has_real_inputs else None
            if torch.is_tensor(before) and _are_alike(before, callee.passed[each.name]):
                call.report("output-not-written", "out-unchanged", "fix-out", name=each.name)

    def _opcheck(self, call: Call, arguments: dict[str, Any]) -> None:
        if not hasattr(torch.library, "opcheck"):
            return
        # Otherwise a kernel that reads a fake tensor's data gets a null pointer.
        config: Any = import_module("torch._functorch.config")
        config.fake_tensor_allow_unsafe_data_ptr_access = False
        leading, rest = self._split(arguments)

        def failure(test: str) -> str:
            check = partial(torch.library.opcheck, test_utils=test, raise_exception=False)
            outcome = check(self._op, leading, rest)[test]
            return "" if outcome == "SUCCESS" else " ".join(str(outcome).split())[:300]

        if re.search("as mutable|alias|directly return inputs", failure("test_schema")):
            said = failure("test_schema")
            fix = "fix-declare-write" if "as mutable" in said else "fix-clone"
            call.report(
                "kernel-breaks-contract", "breaks-schema", fix, said=said, severity="warning"
            )
        elif "Meta" in self._keys and re.search(_FAKE_FAULTS, failure("test_faketensor")):
            said, rule = failure("test_faketensor"), "output-contradicts-declaration"
            call.report(rule, "fake-differs", "fix-fake-differs", said=said, severity="warning")
        elif not self._is_faked and self._reads_fake_data(leading, rest):
            call.report("kernel-missing-for-mode", "reads-data", "fix-reads-data", severity="note")

    def _reads_fake_data(self, leading: tuple[Any, ...], rest: dict[str, Any]) -> bool:
        """A kernel that is registered for no device is given the fake tensors too."""
        if not any(key.startswith("Composite") for key in self._keys):
            return False
        mode = torch._subclasses.FakeTensorMode()
        fakes, fake_rest = _each_tensor([leading, rest], mode.from_tensor)
        try:
            with mode:
                self._op(*fakes, **fake_rest)
        except Exception as error:  # noqa: BLE001
            return "data pointer" in str(error) or "not allocated" in str(error)
        return False

    def _check_strides(self, call: Call, callee: _Callee, arguments: dict[str, Any]) -> None:
        def transposed(tensor: Any) -> Any:
            return tensor.mT.contiguous().mT if tensor.dim() > 1 else tensor

        def twice(given: dict[str, Any]) -> Any:
            """None unless both results agree, as random or unwritten ones do not."""
            results = [callee.result for _ in range(2) if callee.attempt(given, examine=False)]
            return results[0] if len(results) == 2 and _are_alike(*results) else None

        if any(torch.is_tensor(each) and each.dim() > 1 for each in _leaves(arguments)):
            results = [twice(arguments), twice(_each_tensor(arguments, transposed))]
            if not any(each is None for each in results) and not _are_alike(*results):
                call.report("kernel-breaks-contract", "ignores-strides", "fix-strides")

    def _check_backward(self, callee: _Callee, call: Call, arguments: dict[str, Any]) -> None:
        def tracked(tensor: Any) -> Any:
            return tensor.clone().requires_grad_(tensor.is_floating_point())

        if not any(key.startswith("Autograd") for key in self._keys):
            return
        try:
            results = _leaves(callee.invoke(_each_tensor(arguments, tracked)))
            outputs = [each for each in results if getattr(each, "requires_grad", False)]
            # Not the gradient of a sum, whose one element stands for all.
            torch.autograd.backward(outputs, [torch.ones_like(each) for each in outputs])
        except Exception as error:  # noqa: BLE001  many have no gradient on purpose
            if re.search("number of gradients|invalid gradient|Expected the return", str(error)):
                said = " ".join(str(error).split())[:300]
                call.report("kernel-breaks-contract", "bad-gradient", "fix-backward", said=said)


def _call_model(path: str, call: Call) -> None:
    with zipfile.ZipFile(path) as archive:
        is_scripted = any(name.endswith("/constants.pkl") for name in archive.namelist())
    if is_scripted:
        model = torch.jit.load(path, map_location="cpu")
        parameters = model.forward.schema.arguments[1:]
        _Callee(call, lambda given: model(**given), parameters, "cpu").first_accepted()
        return
    program = torch.export.load(path)
    nodes = (node for node in program.graph.nodes if node.op == "placeholder")
    kinds = (spec.kind.name for spec in program.graph_signature.input_specs)
    values = {n.name: n.meta.get("val") for n, kind in zip(nodes, kinds) if kind == "USER_INPUT"}
    names = [name for name, value in values.items() if torch.is_tensor(value)]

    def slot(name: str) -> Any:
        shape = [size if isinstance(size, int) else str(size) for size in values[name].shape]
        return (
            name,
            str(values[name].dtype).rpartition(".")[2].replace("bfloat16", "float32"),
            shape,
        )

    def run(arrays: list[Any]) -> list[Any]:
        given = {n: torch.tensor(a, dtype=values[n].dtype) for n, a in zip(names, arrays)}
        flat = list({**values, **given}.values())
        leading, rest = torch.utils._pytree.tree_unflatten(flat, program.call_spec.in_spec)
        return [_array(each) for each in _leaves(program.module()(*leading, **rest))]

    call.tensors(run, [slot(name) for name in names])


def _kind(parameter: Any) -> str:
    return str(getattr(parameter, "real_type", parameter.type))


def _leaves(value: Any) -> list[Any]:
    return list(torch.utils._pytree.tree_flatten(value)[0])


def _each_tensor(value: Any, change: Callable[[Any], Any]) -> Any:
    return torch.utils._pytree.tree_map(lambda v: change(v) if torch.is_tensor(v) else v, value)


def _array(value: Any) -> Any:
    if torch.is_tensor(value):
        tensor = value.detach().cpu()  # This also waits for a GPU, and raises its errors.
        with suppress(RuntimeError, TypeError):  # No numpy, or not a type of its.
            return tensor.numpy()
    return value


def _are_alike(first: Any, second: Any) -> bool:
    def alike(ours: Any, theirs: Any) -> bool:
        if not (torch.is_tensor(ours) and ours.layout == torch.strided and not ours.is_quantized):
            return True
        close = partial(torch.allclose, rtol=0.02, atol=1e-4, equal_nan=True)
        return bool(ours.shape == theirs.shape and close(ours, theirs))

    return all(map(alike, _leaves(first), _leaves(second)))
