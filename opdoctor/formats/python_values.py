"""What a Python script does, as far as its text tells: its values, and its events in order."""

from __future__ import annotations

import ast
import os
from collections import ChainMap
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

HOLE = "\0"
"""Stands in a string for a part that is not known."""

Scope = ChainMap[str, Any]
EventKind = Literal["import", "attribute", "assignment", "call", "operation", "setting", "reading"]
"""An operation is arithmetic on the result of a call. The last two are of environment variables."""
Doubt = Literal["branch", "dead", "caught", "silenced", "uncalled", "later"]
"""Why an event may not happen, or may fail without harm.

`dead` is a branch that the known values rule out. `silenced` is `caught` by a handler that does
nothing. `later` is on the script's main path, after something that may leave it.
"""


@dataclass(eq=False)
class Event:
    kind: EventKind
    name: str
    """A dotted path with aliases resolved, in which `()` stands for a call's result."""
    path: str
    line: int
    folder: str
    """The working folder at that moment."""
    doubts: frozenset[Doubt]
    index: int
    arguments: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    """Has the key `*` if further arguments are unpacked into the call."""
    origin: Event | None = None
    """The call that made the object on which this happens."""
    within: tuple[Foreign, ...] = ()
    """The context managers, decorators and wrappers around it, the outermost first."""

    @property
    def is_certain(self) -> bool:
        return not self.doubts

    @property
    def is_dead(self) -> bool:
        return "dead" in self.doubts

    @property
    def is_reached(self) -> bool:
        """On some run of the script by itself."""
        return not self.doubts & {"dead", "uncalled"}

    def argument(self, position: int, *keywords: str) -> Any:
        """None if it is left out."""
        if position < len(self.arguments):
            return self.arguments[position]
        named = (self.keywords[name] for name in (*keywords, "*") if name in self.keywords)
        return next(named, None)


class Foreign(NamedTuple):
    """Anything from outside the script, known only by the path that led to it."""

    name: str
    origin: Event | None = None

    @property
    def is_unknown(self) -> bool:
        return self.name.startswith("?")


UNKNOWN = Foreign("?")


@dataclass(eq=False)
class Function:
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    scope: Scope
    path: str
    defaults: dict[str, Any]
    decorators: tuple[Any, ...] = ()


@dataclass(eq=False)
class Namespace:
    """A module, class or object of the script's own."""

    kind: Literal["module", "class", "object"]
    names: Scope


@dataclass(frozen=True)
class Method:
    owner: Any
    function: Function | str
    """A name, for a method of a string, path, list or dictionary."""


class Wrapped(NamedTuple):
    """What a framework made of a function or a layer, and calls in its place."""

    inner: Any
    by: Foreign


class Idioms(NamedTuple):
    """Patterns for the calls through which frameworks run the script's own code."""

    wraps: str = "(?!)"
    """Its result calls its first argument."""
    runs: str = "(?!)"
    """It calls its first argument with the items of the second."""
    chains: str = "(?!)"
    """An inherited method that returns its object."""


def text_of(value: Any) -> str:
    if isinstance(value, str | bytes | PurePath):
        return os.fsdecode(value)
    return str(value) if isinstance(value, int) and value.bit_length() < 64 else HOLE


def is_known(value: Any) -> bool:
    if isinstance(value, list):
        return all(not isinstance(item, list) and is_known(item) for item in value)
    return value is None or HOLE not in text_of(value)


def truth_of(value: Any) -> bool | None:
    """A list may have been filled by code that was not seen, so it tells nothing."""
    return bool(value) if is_known(value) and not isinstance(value, list) else None


def either(first: Any, second: Any) -> Any:
    """What is known of a value that is one of the two."""
    if type(first) is type(second) and not isinstance(first, list | dict) and first == second:
        return first
    if isinstance(first, Foreign) and isinstance(second, Foreign) and first.name == second.name:
        return Foreign(first.name)
    return first if first is second else UNKNOWN
