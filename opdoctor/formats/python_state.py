"""What the walk through a script keeps: its events, and bindings that a branch can take back."""

from __future__ import annotations

from collections.abc import Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from .python_values import UNKNOWN, Doubt, Event, EventKind, Foreign, either

_UNBOUND = object()


class Binding(NamedTuple):
    names: MutableMapping[str, Any]
    name: str
    value: Any


Bindings = dict[tuple[int, str], Binding]


class State:
    def __init__(self, path: str, folder: str) -> None:
        self.events: list[Event] = []
        self.path = path
        self.line = 0
        self.folder = folder
        self.may_have_ended = False
        self._doubts: frozenset[Doubt] = frozenset()
        self._within: tuple[Foreign, ...] = ()
        self._replaced: list[Binding] = []

    @property
    def is_ruled_out(self) -> bool:
        return bool(self._doubts & {"dead", "uncalled"})

    def record(self, kind: EventKind, name: str, **details: Any) -> Event:
        with self.doubting("later" if self.may_have_ended else None):
            place = self.path, self.line, self.folder, self._doubts, len(self.events)
            self.events.append(Event(kind, name, *place, within=self._within, **details))
        return self.events[-1]

    def bind(self, names: MutableMapping[str, Any], name: str, value: Any) -> None:
        self._replaced.append(Binding(names, name, names.get(name, _UNBOUND)))
        names[name] = value

    @contextmanager
    def doubting(self, doubt: Doubt | None) -> Iterator[None]:
        before = self._doubts
        self._doubts |= {doubt} if doubt else set()
        try:
            yield
        finally:
            self._doubts = before

    @contextmanager
    def under(self, *wrappers: Any) -> Iterator[None]:
        before = self._within
        self._within += tuple(each if isinstance(each, Foreign) else UNKNOWN for each in wrappers)
        try:
            yield
        finally:
            self._within = before

    @contextmanager
    def inside(self, path: str) -> Iterator[None]:
        before, self.path = (self.path, self.line), path
        try:
            yield
        finally:
            self.path, self.line = before

    @contextmanager
    def aside(self, doubt: Doubt) -> Iterator[Bindings]:
        """Take back what the block binds. It is left in the dictionary that this yields."""
        made: Bindings = {}
        start = len(self._replaced)
        with self.doubting(doubt):
            yield made
        while len(self._replaced) > start:
            names, name, earlier = self._replaced.pop()
            made.setdefault((id(names), name), Binding(names, name, names[name]))
            if earlier is _UNBOUND:
                del names[name]
            else:
                names[name] = earlier

    def join(self, ways: Sequence[Bindings]) -> None:
        """Go on after one of several ways, not knowing which."""
        for key, (names, name, _) in {k: v for way in ways for k, v in way.items()}.items():
            values = [way[key].value if key in way else names.get(name, _UNBOUND) for way in ways]
            joined, *others = (value for value in values if value is not _UNBOUND)
            for other in others:
                joined = either(joined, other)
            self.bind(names, name, joined)
