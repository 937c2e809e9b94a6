"""TensorFlow's op and kernel tables, as the probe found them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library

from ...stages.registration.listing import listing_of
from .backend import BACKEND


class Argument(NamedTuple):
    name: str
    type: int
    """0 where an attribute gives it."""
    type_attr: str
    is_list: bool


class Attr(NamedTuple):
    kind: str
    allowed: list[int]
    """The types that it may be; empty for any."""
    has_default: bool

    @property
    def holds_types(self) -> bool:
        return self.kind in ("type", "list(type)")


class Definition(NamedTuple):
    inputs: list[Argument]
    outputs: list[Argument]
    attrs: dict[str, Attr]
    parameters: list[tuple[str, bool]]
    """Of its Python function, each with whether it has a default. Empty if not known."""
    has_gradient: bool


class Kernel(NamedTuple):
    op: str
    device: str
    constraints: Sequence[tuple[str, list[int]]]
    """In the order in which they are tried. One on other values than types has none."""
    host_memory: list[str]
    label: str
    priority: int
    library: Library | None = None

    @property
    def types(self) -> dict[str, list[int]]:
        """For each attribute, those that meet all the constraints on it."""
        met: dict[str, list[int]] = {}
        for name, numbers in self.constraints:
            if numbers:
                met[name] = [each for each in numbers if each in met.get(name, numbers)]
        return met

    def accepts(self, types: tuple[tuple[str, int], ...]) -> bool:
        return all(number in self.types.get(name, [number]) for name, number in types)

    def competes_with(self, other: Kernel) -> bool:
        ours, theirs = ((each.op, each.device, each.label, each.priority) for each in (self, other))
        if ours != theirs:
            return False
        shared = self.types.keys() & other.types.keys()
        return all(set(self.types[name]) & set(other.types[name]) for name in shared)


@dataclass
class Tables:
    built_in: frozenset[str]
    type_names: Mapping[str, str]
    is_complete: bool
    signatures: dict[str, str] = field(default_factory=dict)
    """Of the ops that plugins and imports added."""
    definitions: dict[str, Definition] = field(default_factory=dict)
    owners: dict[str, Library] = field(default_factory=dict)
    kernels: list[Kernel] = field(default_factory=list)
    """Those that plugins and imports added."""
    built_in_kernels: list[Kernel] = field(default_factory=list)
    """For the built-in ops that a plugin added kernels to."""

    def has(self, op: str) -> bool:
        return op in self.built_in or op in self.signatures

    def kernels_of(self, op: str) -> list[Kernel]:
        return [kernel for kernel in self.kernels if kernel.op == op]

    def type_name(self, number: int) -> str:
        return self.type_names.get(str(number), str(number))

    def describe(self, kernel: Kernel) -> str:
        """As TensorFlow's own errors list kernels."""
        constraints = (
            f"; {name} in [{', '.join(map(self.type_name, numbers))}]"
            for name, numbers in kernel.constraints
        )
        label = f"; label='{kernel.label}'" if kernel.label else ""
        return f"device='{kernel.device}'{label}" + "".join(constraints)

    def add(self, changes: Mapping[str, Any], library: Library | None) -> None:
        known = [kernel._replace(library=None) for kernel in self.kernels] + self.built_in_kernels
        older = (Kernel(**each) for each in changes.get("older_kernels", ()))
        self.built_in_kernels += [kernel for kernel in older if kernel not in known]
        self.signatures |= changes.get("ops", {})
        self.definitions |= {
            op: _defined(each) for op, each in changes.get("definitions", {}).items()
        }
        self.owners |= dict.fromkeys(changes.get("ops", ()), library) if library else {}
        self.kernels += [Kernel(**each, library=library) for each in changes.get("kernels", ())]


@fact
def tables_of(case: Case) -> Tables | None:
    listing = listing_of(case, BACKEND)
    start = listing.run.result("tables") if listing else None
    if listing is None or start is None:
        return None
    tables = Tables(frozenset(start["ops"]), start["types"], listing.is_complete)
    tables.add(listing.run.result("host") or {}, None)
    for library in listing.loaded:
        tables.add(listing.added_by(library) or {}, library)
    return tables


def _defined(facts: Mapping[str, Any]) -> Definition:
    inputs, outputs = ([*map(Argument._make, facts[side])] for side in ("inputs", "outputs"))
    attrs = {name: Attr(*each) for name, each in facts["attrs"].items()}
    return Definition(inputs, outputs, attrs, facts["parameters"], facts["has_gradient"])
