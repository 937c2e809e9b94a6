"""The kinds of message and the runtimes, read from the `*_messages.toml` files."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from opdoctor.diagnosis.findings import Confidence
from opdoctor.diagnosis.registry import backends
from opdoctor.text import read_toml

from .forms import Form

Wording = Mapping[str, str]
"""A sentence in each language."""
Clues = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Runtime:
    title: str
    marks: Sequence[str]
    """Words that show that a text is about it, in lower case."""
    backend: str | None = None
    libraries: str | None = None
    link: str = ""
    version: str | None = None
    fix: Mapping[str, Wording] = field(default_factory=dict)
    """By rule id, in place of the rule's general advice."""
    has_clues: bool = False
    """A `log_clues.py` in its backend's folder derives more of them."""

    @property
    def full_title(self) -> str:
        return backends()[self.backend].title if self.backend else self.title


@dataclass(frozen=True, eq=False)
class Reading:
    """What a message means. docs/development.md describes the fields."""

    causes: Sequence[str] = ()
    confidence: Confidence = "likely"
    role: Literal["root", "aside", "follows"] = "root"
    subject: str | None = None
    why: Wording | None = None
    fix: Wording | None = None
    install: Mapping[str, Any] | None = None
    uninstall: Sequence[str] = ()
    set: Clues = field(default_factory=dict)
    prepend: Clues = field(default_factory=dict)
    unset: Sequence[str] = ()
    commands: Sequence[str] = ()
    """Steps that none of the keys above can express."""
    look: Sequence[str] = ()
    gives_way: bool = False
    """The fix is for the library's author. An installed package's comes from the release tables."""
    also: Wording | None = None
    """Follows the fix, wherever that comes from."""
    title: Wording | None = None
    settle: str | None = None
    when: Clues = field(default_factory=dict)
    unless: Clues = field(default_factory=dict)

    def applies(self, clues: Clues) -> bool:
        def shown(conditions: Clues) -> list[bool]:
            return [bool(re.search(v, clues.get(name, ""))) for name, v in conditions.items()]

        return all(shown(self.when)) and not any(shown(self.unless))


@dataclass(frozen=True, eq=False)
class Kind:
    forms: Sequence[Form]
    readings: Sequence[Reading]
    """The special cases in order, and last the general one."""
    runtime: Runtime | None
    topic: str
    """The start of its file's name, or its backend's folder."""

    def read(self, clues: Clues) -> Reading | None:
        reading = next((each for each in self.readings if each.applies(clues)), None)
        return reading if reading and reading.causes else None


def kinds() -> list[Kind]:
    return _read()[0]


def runtimes() -> list[Runtime]:
    return _read()[1]


def advice_for(runtime: Runtime | None) -> list[Reading]:
    """Fixes that go by a fault's cause and clues, whichever message showed it."""
    advice = _read()[2]
    general = sorted(advice[None], key=lambda each: "system" not in each.when)
    return [*(advice[runtime] if runtime else ()), *general]


@cache
def _read() -> tuple[list[Kind], list[Runtime], dict[Runtime | None, list[Reading]]]:
    advice: dict[Runtime | None, list[Reading]] = {}
    all_kinds: list[Kind] = []
    all_runtimes: list[Runtime] = []
    here = Path(__file__).parent
    paths = {path.name.partition("_")[0]: path for path in here.glob("*_messages.toml")}
    paths |= {
        path.parent.name: path for path in here.parents[1].glob("backends/*/log_messages.toml")
    }
    for topic, path in sorted(paths.items()):
        tables = read_toml(path)
        runtime = Runtime(**tables["runtime"]) if "runtime" in tables else None
        all_runtimes += [runtime] if runtime else []
        all_kinds += (_kind(runtime, topic, **table) for table in tables["message"])
        advice.setdefault(runtime, []).extend(Reading(**each) for each in tables.get("advice", ()))
    return all_kinds, all_runtimes, advice


def _kind(
    runtime: Runtime | None,
    topic: str,
    says: list[str],
    case: Sequence[dict[str, Any]] = (),
    **fields: Any,
) -> Kind:
    general = Reading(**fields)
    # Other causes need other words, so a case that names its own takes over none.
    afresh = Reading(role=general.role, subject=general.subject)
    special = [replace(afresh if "causes" in each else general, **each) for each in case]
    return Kind([*map(Form, says)], [*special, general], runtime, topic)
