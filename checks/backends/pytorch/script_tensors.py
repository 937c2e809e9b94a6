"""What a script's text tells of its tensors: their device, and whether gradients flow."""

from __future__ import annotations

import re
from typing import Any

from opdoctor.formats.python_values import Event, Foreign

from ...inputs.scripts.events import values_in
from ...inputs.scripts.script import Script
from ...inputs.scripts.uses import Use, call_behind, is_named, sources

_FACTORY = r"torch\.(ones|zeros|empty|full|rand|randn|randint|randperm|arange|linspace|eye|tensor)"
_KEEPS_DEVICE = r".*\.(float|double|half|long|int|clone|detach|contiguous|requires_grad_|reshape|t)"
_MOVES_DEFAULT = ("torch.set_default_device", "torch.set_default_tensor_type")
_KEYS = {"cpu": "CPU", "cuda": "CUDA", "meta": "Meta", "mps": "MPS", "xpu": "XPU"}
NO_GRADIENTS = r"torch\.(autograd\.(grad_mode\.)?)?(no_grad|inference_mode|set_grad_enabled)"
_CUTS_GRADIENT = r".*\.(detach|item|numpy|tolist|size|dim|numel|\w+_like)"


def is_tensor(value: Any) -> bool:
    call = call_behind(value)
    while call and re.fullmatch(rf"{_KEEPS_DEVICE}|.*\.(to|cuda|cpu)", call.name):
        call = call.origin
    return bool(call and re.fullmatch(_FACTORY, call.name))


def dispatch_key(use: Use) -> str | None:
    """That of its tensors, if all of them are known."""
    values = [
        each for each in values_in(use.call) if not isinstance(each, int | float | str | None)
    ]
    keys = {_key_of(use.script, call) if (call := call_behind(each)) else None for each in values}
    return keys.pop() if len(keys) == 1 and "*" not in use.call.keywords else None


def backward_through(use: Use) -> Event | None:
    """The call that asks for the gradient of the op's result."""
    inputs = sources(values_in(use.call), _CUTS_GRADIENT)
    if use.inside(NO_GRADIENTS) or not any(map(_requires_grad, inputs)):
        return None
    for call in use.script.calls[::-1]:
        if call.name in ("torch.autograd.grad", "torch.autograd.backward"):
            result = call.argument(0, "outputs", "tensors")
        else:
            result = Foreign("?", call.origin) if call.name.endswith(".backward") else None
        if call.is_reached and use.call in sources([result], _CUTS_GRADIENT):
            return call
    return None


def _key_of(script: Script, call: Event) -> str | None:
    moved_to: str | None = None
    while call.origin and not re.fullmatch(_FACTORY, call.name):
        method = call.name.rpartition(".")[2]
        if method in _KEYS or method == "to":
            moved_to = moved_to or _KEYS.get(method) or _named(call.argument(0, "device")) or "?"
        elif not re.fullmatch(_KEEPS_DEVICE, call.name):
            return None
        call = call.origin
    if moved_to == "?" or not re.fullmatch(_FACTORY, call.name) or call.argument(99, "layout"):
        return None
    if moved_to or (device := call.argument(99, "device")) is not None:
        return moved_to or _named(device)
    has_other_default = any(each.name in _MOVES_DEFAULT for each in script.calls)
    is_plain = all(is_named(each, NO_GRADIENTS) for each in call.within)
    return "CPU" if is_plain and not has_other_default else None


def _named(device: Any) -> str | None:
    if is_named(device, r"torch\.device") and device.origin:
        device = device.origin.argument(0, "type")
    return _KEYS.get(device.partition(":")[0]) if isinstance(device, str) else None


def _requires_grad(call: Event) -> bool:
    if call.name.endswith(".requires_grad_"):
        return call.argument(0, "requires_grad") in (None, True)
    has_weights = re.match(
        r"torch\.nn\.(Parameter|Linear|Conv\w+|Embedding|Sequential)\b", call.name
    )
    return call.keywords.get("requires_grad", bool(has_weights)) is True
