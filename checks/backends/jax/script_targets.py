"""The targets that a script registers, and those that it calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.python_values import HOLE, Event, Foreign, text_of

from ...inputs.scripts.files import library_for
from ...inputs.scripts.script import Script, scripts
from . import say


class Target(NamedTuple):
    """What cannot be told is None."""

    name: str | None
    platform: str | None
    """As XLA spells it: `Host`, `CUDA`."""
    is_typed: bool | None
    library: Library | None
    function: str | None = None
    """The library's export, or with `()` the function of its module that hands out capsules."""
    event: Event | None = None


class Use(NamedTuple):
    name: str
    """Empty if it cannot be told."""
    is_typed: bool | None
    script: Script | None = None
    event: Event | None = None


def calls_of(script: Script, kind: str) -> list[Event]:
    pattern = say.tables["calls"][kind]
    return [each for each in script.calls if re.fullmatch(pattern, each.name) and not each.is_dead]


@fact
def written_targets(case: Case) -> list[Target]:
    return [target for script in scripts(case) for target in _registrations(case, script)]


def uses(case: Case) -> Iterator[Use]:
    yield from (Use(name, None) for name in case.options.expected_ops)
    for script in scripts(case):
        for call in calls_of(script, "call"):
            version = call.argument(99, "custom_call_api_version") or 4
            # XLA looks the name up only once the function that this returns is called.
            event = next((each for each in script.calls if each.origin is call), None)
            event = event or replace(call, doubts=call.doubts | {"uncalled"})
            name = _text(call.argument(0, "target_name", "call_target_name")) or ""
            if name or call.is_reached:
                yield Use(name, version == 4 if isinstance(version, int) else None, script, event)


def _registrations(case: Case, script: Script) -> Iterator[Target]:
    for call in calls_of(script, "register"):
        name, handler = _text(call.argument(0, "name")), call.argument(1, "fn")
        platform = _text(call.argument(2, "platform") or "cpu")
        version = call.argument(3, "api_version")
        version = int(call.name.endswith("ffi_target")) if version is None else version
        handler = handler.get("execute") if isinstance(handler, dict) else handler
        tables = [x for x in script.calls if x.name.endswith("().items") and x.index < call.index]
        if name is None and tables and handler == Foreign("?"):  # for name, fn in f().items()
            handler = Foreign(tables[-1].name.removesuffix(".items"), tables[-1].origin)
        platform = {"cpu": "Host", "gpu": "CUDA"}.get(platform or "", platform)
        is_typed = bool(version) if isinstance(version, int) else None
        yield Target(name, platform, is_typed, *_source(case, script, handler), call)


def _source(case: Case, script: Script, handler: Any) -> tuple[Library | None, str | None]:
    maker = handler.origin if isinstance(handler, Foreign) else None
    if maker and handler.name.endswith(".pycapsule()"):
        return _source(case, script, maker.argument(0, "funcptr"))
    if maker and handler.name == "getattr()" and isinstance(maker.argument(0), Foreign):
        owner = maker.argument(0)
        handler = Foreign(f"{owner.name}.{text_of(maker.argument(1))}", owner.origin)
    for load in script.libraries if isinstance(handler, Foreign) else ():
        owner, _, function = handler.name.rpartition(".")
        is_export = handler.origin is load.event and owner == f"{load.event.name}()"
        is_bare = maker and not (maker.arguments or maker.keywords) and function.endswith("()")
        if is_export or (is_bare and load.kind == "extension" and owner == load.event.name):
            return library_for(case, script, load), _text(function)
    return None, None


def _text(value: Any) -> str | None:
    return None if HOLE in text_of(value) else text_of(value)
