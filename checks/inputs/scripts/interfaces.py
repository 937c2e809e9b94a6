"""The table of each runtime's Python interface."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.registry import backends
from opdoctor.formats.python_values import Idioms
from opdoctor.text import Catalogue, Text, read_toml

KNOWN = Catalogue(__file__, "interfaces.toml")
_NOTHING = "(?!)"


class Interface(NamedTuple):
    """A backend's script_interface.toml. interfaces.toml describes the fields."""

    name: str
    title: str
    module: str
    has: Mapping[str, Sequence[str]]
    named_in: Sequence[str]
    advice: Mapping[str, str]
    aliases: Sequence[str] = ()
    alternatives: Sequence[str] = ()
    loads_library: str = _NOTHING
    loads_model: str = _NOTHING
    model_keywords: Sequence[str] = ()
    stands_for_file: str = _NOTHING
    model_suffixes: Sequence[str] = ()
    calls_op: str = _NOTHING
    ops_on_result: bool = False
    makes_op: str = _NOTHING
    uses: str = _NOTHING
    takes_function: str = _NOTHING
    opaque_calls: str = _NOTHING
    brings_ops: str = _NOTHING
    idioms: Mapping[str, str] = {}
    finds_ops_by: Sequence[str] = ()
    dlopen_registers: bool = False
    searches: bool = False
    options: str | None = None
    read_at_import: Sequence[str] = ()
    invented: Sequence[str] = ()
    listing_advice: Mapping[str, str] = {}
    real_interface: Mapping[str, str] = {}
    marks: Mapping[str, Sequence[str]] = {}

    @property
    def takes_plugins(self) -> bool:
        return self.dlopen_registers or self.loads_library != _NOTHING

    @property
    def backend(self) -> Backend | None:
        return backends().get(self.name)

    @property
    def how_to_load(self) -> Text:
        return Text(self.advice, {})

    def never_had(self, owner: str, attribute: str) -> bool:
        """Whether the name is about loading ops, and in no known release."""
        is_listed = owner not in self.has or attribute in self.has[owner]
        return not is_listed and is_one_of("about_loading", attribute)


@cache
def interfaces() -> dict[str, Interface]:
    paths = sorted(Path(__file__).parents[2].glob("backends/*/script_interface.toml"))
    return {path.parent.name: Interface(path.parent.name, **read_toml(path)) for path in paths}


def idioms() -> Idioms:
    tables = [each.idioms for each in interfaces().values()]
    return Idioms(*("|".join(each.get(key, _NOTHING) for each in tables) for key in Idioms._fields))


def is_opaque(call: str) -> bool:
    own = (re.fullmatch(each.opaque_calls, call) for each in interfaces().values())
    return is_one_of("opaque_calls", call) or any(own)


def is_one_of(kind: str, name: str) -> bool:
    """`kind` is a pattern at the top of interfaces.toml."""
    return re.fullmatch(KNOWN.tables[kind], name) is not None
