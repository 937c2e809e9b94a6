"""PyTorch's dispatcher, as the probe found it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library

from ...stages.registration.listing import listing_of
from .backend import BACKEND

_NO_SCHEMA = "(none)"
# A kernel under one of these serves tensors of every device.
_FOR_ANY_DEVICE = ("Composite", "BackendSelect", "Python", "Conjugate", "Negative")
COMPOSITE = "CompositeImplicitAutograd"
_NOT_DEVICES = ("Autograd", "Autocast", "Meta", "ADInplaceOrView", "Func", "Tracer", "Batched")


class Parameter(NamedTuple):
    name: str
    type: str
    """As TorchScript prints it: `List[int]`."""
    length: int | None
    is_keyword_only: bool
    has_default: bool


class Op(NamedTuple):
    name: str
    """With its overload, as in `ns::f.out`; a custom class is `ns.Name`."""
    library: Library | None
    schema: str
    in_dispatcher: bool
    keys: list[str]
    overridden: list[str]
    fallthroughs: list[str]
    boxed: list[str]
    """The keys whose kernels are not typed C++ functions."""
    parameters: Sequence[Parameter] | None = None
    returns_alias: bool = False
    python_module: str = ""
    """What its `set_python_module` names."""
    placeholders: Sequence[str] = ()
    """The keys whose kernels only raise an error."""
    needs_fake: bool = False
    """False if PyTorch can make one up, or if that is not known."""

    @property
    def has_schema(self) -> bool:
        return self.schema != _NO_SCHEMA

    @property
    def runs_on_cpu(self) -> bool:
        return self.runs_on("CPU") or any(map(_is_for_cpu, self.keys))

    def runs_on(self, device: str) -> bool:
        return self.has_kernel_for(device) or bool(self.autograd_keys_doing_the_work(device))

    def has_kernel_for(self, device: str) -> bool:
        """Below autograd, which `inference_mode` skips."""
        served = (key == device or key.startswith(_FOR_ANY_DEVICE) for key in self.keys)
        return not self.in_dispatcher or any(served)

    def autograd_keys_doing_the_work(self, device: str) -> list[str]:
        """Beside a device's kernel, one from Python or that finds an op by name hands calls on."""
        finds_ops = not self.library or self.library.imports_any(b"_ZN3c1010Dispatcher17findSchema")
        has_other = any(not key.startswith(_NOT_DEVICES) for key in self.keys)
        return [
            key
            for key in self.keys
            if key in ("Autograd", f"Autograd{device}", "ADInplaceOrView")
            if not (has_other and (finds_ops or key in self.boxed))
        ]

    @property
    def can_be_dispatched(self) -> bool:
        """Only its tensors lead a call to a device's kernel, or from C++ a generator."""
        if self.parameters is None or self.has_kernel_for("Undefined"):
            return True
        return any(re.search("Tensor|Generator|Any", each.type) for each in self.parameters)

    @property
    def has_fake(self) -> bool:
        return self.has_kernel_for("Meta") and "Meta" not in self.placeholders

    @property
    def has_gradient(self) -> bool:
        """A fallthrough says that the kernel's own ops have it."""
        keys = {*self.keys, *self.fallthroughs}.difference(self.placeholders)
        is_composite = COMPOSITE in keys and "CPU" not in keys
        return is_composite or any(key.startswith("Autograd") for key in keys)

    @property
    def devices(self) -> list[str]:
        """An autograd kernel for one device may do all of that device's work."""
        keys = (key.removeprefix("Autograd") for key in self.keys)
        return list(dict.fromkeys(key for key in keys if key and not key.startswith(_NOT_DEVICES)))


class Tables(NamedTuple):
    built_in: frozenset[str]
    ops: list[Op]
    """Those that plugins and imports added."""
    is_complete: bool

    def overloads(self, name: str) -> list[Op]:
        return [op for op in self.ops if name in (op.name, without_overload(op.name))]

    def has(self, name: str) -> bool:
        return name in self.built_in or any(op.has_schema for op in self.overloads(name))


def without_overload(name: str) -> str:
    return name.partition(".")[0] if "::" in name else name


@fact
def tables_of(case: Case) -> Tables | None:
    listing = listing_of(case, BACKEND)
    start, end = (listing.run.result(step) if listing else None for step in ("tables", "describe"))
    if listing is None or start is None or end is None:
        return None
    owners = {
        name: library
        for library in listing.loaded
        for name in (listing.added_by(library) or {})["names"]
    }
    ops = [_op(name, owners.get(name), facts) for name, facts in end["ops"].items()]
    built_in = frozenset((*start["names"], *map(without_overload, start["names"])))
    return Tables(built_in, ops, listing.is_complete)


def _op(name: str, library: Library | None, facts: dict[str, Any]) -> Op:
    op = Op(name, library, **facts)
    return op._replace(parameters=op.parameters and list(map(Parameter._make, op.parameters)))


def _is_for_cpu(key: str) -> bool:
    return key.endswith("CPU") and not key.startswith("Autocast")
