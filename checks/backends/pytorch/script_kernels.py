"""The kernels that a script registers itself, with `torch.library`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.python_values import HOLE, Event, Foreign, text_of

from ...inputs.scripts.script import Script, scripts
from .tables import COMPOSITE, Op

_FOR_ANY = "CompositeExplicitAutograd"
_KEY_OF_CALL = {"register_fake": "Meta", "impl_abstract": "Meta", "register_autograd": "Autograd"}
_KEY_OF_DEVICE = {"default": _FOR_ANY, "meta": "Meta"}
_DEFINES = r"torch\.library\.(define|custom_op|triton_op|Library\(\)\.define)"
_ADDS_NO_KERNEL = (
    rf"{_DEFINES}|torch\.load|torch\.library\.(Library|opcheck|get_ctx|infer_schema|\w+\(\)).*"
)
_OTHER_WAYS = r"torch\.(_decomp|_subclasses|_meta_registrations)\..*|.*\.(py_impl|register_fake)"


class Registration(NamedTuple):
    op: str
    key: str
    call: Event

    @property
    def is_fake(self) -> bool:
        return self.call.name.endswith(("register_fake", "impl_abstract"))


class ScriptKernels(NamedTuple):
    added: list[Registration]
    unseen: list[Event]
    """What may add others."""
    defines_ops: bool

    def added_to(self, op: Op) -> Op:
        keys = [each.key for each in self.added if each.op == op.name]
        return op._replace(
            keys=[*op.keys, *keys],
            boxed=[*op.boxed, *keys],
            placeholders=[key for key in op.placeholders if key not in keys],
        )


@fact
def kernels_in(case: Case, script: Script) -> ScriptKernels:
    read = {call: list(_registrations(call)) for call in script.calls if not call.is_dead}
    imported = {*case.options.imports, *(m for each in case.inputs.packages for m in each.modules)}
    others = [call for call in read if re.fullmatch(_OTHER_WAYS, call.name)]
    unread = [load.event for load in script.libraries if not load.exists and not case.libraries]
    unseen = [
        event
        for event in (*script.unseen_code, *others, *unread)
        if not (read.get(event) or event.is_dead or event.name in imported)
        if event.name.endswith("impl") or not re.fullmatch(_ADDS_NO_KERNEL, event.name)
    ]
    defines_ops = any(re.fullmatch(_DEFINES, call.name) for call in read)
    return ScriptKernels([each for found in read.values() for each in found], unseen, defines_ops)


def with_kernels_of_scripts(case: Case, op: Op) -> Op:
    for script in scripts(case):
        op = kernels_in(case, script).added_to(op)
    return op


def _registrations(call: Event) -> Iterator[Registration]:
    """Nothing for a call whose op or keys are not written out."""
    if not call.name.startswith("torch.library."):
        return
    function = call.name.removeprefix("torch.library.")
    first = call.argument(0, "op", "qualname", "op_name")
    keys: Any
    if function in _KEY_OF_CALL:
        name, keys = _op_named(first), _KEY_OF_CALL[function]
    elif function == "Library().impl" and call.origin:
        name = _op_named(first, call.origin)
        keys = call.argument(2, "dispatch_key") or call.origin.argument(2, "dispatch_key")
        keys = keys or COMPOSITE
    elif function == "impl" and isinstance(first, Foreign) and first.origin:
        name = _op_named(call.argument(1, "name"), first.origin)
        keys = call.argument(2, "dispatch_key") or COMPOSITE
    elif function in ("impl", "register_kernel"):
        name, keys = _op_named(first), call.argument(1, "types", "device_types") or _FOR_ANY
    else:
        return
    written = list(map(text_of, keys if isinstance(keys, list) else [keys]))
    if HOLE not in name + "".join(written):
        for key in written:
            key = _KEY_OF_DEVICE.get(key, key.upper() if key.islower() else key)
            yield Registration(name, key, call)


def _op_named(value: Any, library: Event | None = None) -> str:
    name = text_of(value)
    if isinstance(value, Foreign) and value.name.startswith("torch.ops."):
        name = value.name.removeprefix("torch.ops.").replace(".", "::", 1)
    if "::" not in name:
        name = f"{text_of(library.argument(0, 'ns')) if library else HOLE}::{name}"
    return name.removesuffix(".default")
