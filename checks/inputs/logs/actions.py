"""A reading's keys as actions. One that lacks a clue is left out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from string import Formatter
from typing import Any

from opdoctor.diagnosis.actions import Action, Inquire, Install, SetVariable, Uninstall
from opdoctor.shells import POSIX, POWERSHELL, Shell

from .messages import Clues, Reading


def actions_of(reading: Reading, clues: Clues, uses_python: bool) -> Iterator[Action]:
    yield from map(Inquire, spelt(reading.look, clues))
    if uses_python:
        yield from map(Uninstall, reading.uninstall)
        yield from _install(reading.install, clues) if reading.install else ()
    for prepends, settings in ((False, reading.set), (True, reading.prepend)):
        for name, value in settings.items():
            if has_clues_for(value, clues):
                yield SetVariable(name, value.format_map(clues), prepends)
    yield from (SetVariable(name, None) for name in reading.unset)


def shell_of(clues: Clues) -> Shell:
    return POWERSHELL if clues.get("system") == "Windows" else POSIX


def spelt(commands: Iterable[str], clues: Clues) -> tuple[str, ...]:
    word = shell_of(clues).word
    return tuple(
        command.format_map({name: word(clues[name]) for name in _placeholders(command)})
        for command in commands
        if command and has_clues_for(command, clues)
    )


def has_clues_for(template: str, clues: Clues) -> bool:
    return all(map(clues.get, _placeholders(template)))


def _install(table: Mapping[str, Any], clues: Clues) -> Iterator[Install]:
    wanted, options = table["wanted"], table.get("options", ())
    if not all(has_clues_for(each, clues) for each in (*wanted, *options)):
        return
    first, *others = (each.format_map(clues) for each in wanted)
    name = re.split(r"[<>=!~[]", first)[0]
    has_extras = "[" in first
    yield Install(
        name,
        re.sub(r"^\[.*?\]", "", first.removeprefix(name)),
        options=tuple(each.format_map(clues) for each in options),
        together=tuple(others),
        variables=tuple(table.get("variables", {}).items()),
        source=first if has_extras else table.get("source"),
    )


def _placeholders(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name]
