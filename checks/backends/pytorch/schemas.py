"""Whether a script's call fits a schema. What PyTorch might convert is taken to fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from opdoctor.text import Text

from ...inputs.scripts.uses import Use
from . import say
from .script_tensors import is_tensor
from .tables import Parameter

# For each kind of parameter, the kinds of value that PyTorch is known to refuse.
_REFUSED = {
    "Tensor": ("bool", "int", "float", "str", "list"),
    "int": ("float", "str", "list", "NoneType"),
    "float": ("str", "list", "NoneType"),
    "number": ("str", "list", "NoneType"),
    "bool": ("str", "list"),
    "str": ("bool", "int", "float", "list", "Tensor", "NoneType"),
    "List": ("bool", "int", "float", "NoneType"),
}


def misfit(use: Use, parameters: Sequence[Parameter]) -> Text | None:
    given = use.arguments([(e.name, e.is_keyword_only, e.has_default) for e in parameters])
    if isinstance(given, Text):
        return given
    for each in parameters:
        if each.name in given and (kind := _refused(given[each.name], each.type, each.length)):
            return say("argument-of-wrong-type", name=each.name, given=kind)
    return None


def _refused(value: Any, wanted: str, length: int | None = None) -> str | None:
    """The kind of the value, if it cannot be passed."""
    kind = "Tensor" if is_tensor(value) else type(value).__name__
    outer, _, inner = re.sub(r"\]$", "", wanted).partition("[")
    if outer == "Optional":
        return None if value is None else _refused(value, inner, length)
    if outer == "List" and isinstance(value, list):
        items = (_refused(each, inner) for each in value)
        return next((f"list[{each}]" for each in items if each), None)
    if outer == "List" and length:  # One number stands for all of `int[2]`.
        return _refused(value, inner)
    return kind if kind in _REFUSED.get(outer, ()) else None
