"""Find the installed topics, their backends and their rules."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple

from ..errors import InputError
from ..text import Text, say, sentences, some
from .backend import Backend, Topic


class Rule(NamedTuple):
    id: str
    stage: str
    """A stage, or `any`."""
    title: Text
    explanation: Text
    fix: Text


@cache
def topics() -> list[Topic]:
    found = {entry.name: entry for entry in entry_points(group="opdoctor.checks")}
    return [found[name].load() for name in sorted(found)]


def backends() -> dict[str, Backend]:
    return {topic.backend.name: topic.backend for topic in topics() if topic.backend}


@cache
def rules() -> dict[str, Rule]:
    return {
        rule_id: Rule(
            rule_id, entry["stage"], *(Text(entry[part], {}) for part in Rule._fields[2:])
        )
        for topic in topics()
        for rule_id, entry in topic.catalogue.tables.get("rule", {}).items()
    }


def backend_named(name: str) -> Backend:
    if name not in backends():
        raise InputError(say("unknown-backend", name=name, known=some(backends(), 20)))
    return backends()[name]


def rule_named(rule_id: str) -> Rule:
    if rule_id not in rules():
        raise InputError(sentences(say("unknown-rule", id=rule_id), _nearest(rule_id, rules())))
    return rules()[rule_id]


def _nearest(word: str, known: Iterable[str]) -> Text | None:
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), 1)
    return say("did-you-mean", name=close[0]) if close else None
