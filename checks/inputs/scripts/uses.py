"""How a script calls custom ops: inside what, on which values, and how surely."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    SEVERITIES,
    Confidence,
    Finding,
    Fix,
    Outcome,
    Severity,
    Skip,
    doubt_of,
)
from opdoctor.formats.python_values import Event, Foreign
from opdoctor.text import Text

from . import say
from .events import place, values_in, where
from .interfaces import interfaces
from .script import Script, scripts

_MOST_ROUNDS = 16  # Of one line: a loop's later rounds seldom differ.


class Use(NamedTuple):
    script: Script
    call: Event
    op: str
    """As the script spells it."""

    def inside(self, pattern: str) -> Foreign | None:
        """The innermost context manager, decorator or wrapper of that name."""
        around = reversed(self.call.within)
        return next((each for each in around if is_named(each, pattern)), None)

    def arguments(self, parameters: Sequence[tuple[str, bool, bool]]) -> dict[str, Any] | Text:
        """By name, or why they do not fit. A parameter is (name, keyword only, has a default)."""
        call = self.call
        positional = [name for name, is_keyword_only, _ in parameters if not is_keyword_only]
        if len(call.arguments) > len(positional):
            return say("too-many-arguments", given=len(call.arguments), most=len(positional))
        given = dict(zip(positional, call.arguments, strict=False))
        for name in call.keywords:
            if name in given:
                return say("argument-twice", name=name)
            if name != "*" and all(name != each[0] for each in parameters):
                return say("unknown-argument", name=name)
        given |= call.keywords
        left_out = [
            name for name, _, has_default in parameters if not (has_default or name in given)
        ]
        return (
            say("argument-left-out", name=left_out[0]) if left_out and "*" not in given else given
        )

    def misfit(self, reason: Text, *declared: Text) -> Finding:
        message, fix = say("call-does-not-fit", op=self.op, reason=reason), say("fix-call")
        rule = "op-signature-mismatch"
        return self.finding(rule, self.op, message, fix, *declared, if_unsure="warning")

    def finding(
        self,
        rule: str,
        op: str,
        message: Text,
        fix: Text,
        *evidence: Text,
        severity: Severity = "error",
        if_unsure: Severity = "note",
        confidence: Confidence = "confirmed",
    ) -> Finding:
        """`if_unsure`: its severity where the script may not come to the call."""
        doubts = self.call.doubts - {"later"}
        if doubts:
            severity = "note" if doubts & {"caught", "silenced"} else if_unsure
            evidence += (say("may-not-be-fatal"),)
        evidence = (where(self.call), *evidence)
        path = self.script.path
        return Finding(rule, "run", message, Fix(fix), op, path, evidence, severity, confidence)


def uses_of(case: Case, backend: Backend) -> Iterator[Use]:
    pattern = interfaces()[backend.name].calls_op
    for script in scripts(case):
        seen: Counter[tuple[str, int, str]] = Counter()
        for call in script.calls:
            if not call.is_dead and (named := re.fullmatch(pattern, call.name)):
                seen[call.path, call.line, call.name] += 1
                if seen[call.path, call.line, call.name] <= _MOST_ROUNDS:
                    yield Use(script, call, "::".join(named.groups()))


def is_named(value: Any, pattern: str) -> bool:
    """Whether it is that function, or what a call of it gave."""
    return isinstance(value, Foreign) and bool(re.fullmatch(rf"({pattern})(\(\))?", value.name))


def option(wrapper: Foreign, keyword: str, position: int = 99) -> Any:
    """None if it is left out, or the decorator stands without brackets."""
    return wrapper.origin.argument(position, keyword) if wrapper.origin else None


def call_behind(value: Any) -> Event | None:
    """The one whose result it is. None for an attribute of that, such as its shape."""
    is_result = isinstance(value, Foreign) and value.name.endswith(("?", "()"))
    return value.origin if is_result else None


def sources(values: Iterable[Any], cut: str) -> list[Event]:
    """The calls whose results flow into these values, but not through one that matches `cut`."""
    found: dict[Event, None] = {}
    pending = list(map(call_behind, values))
    while pending:
        event = pending.pop()
        if event and event not in found and not re.fullmatch(cut, event.name):
            found[event] = None
            pending += [event.origin, *map(call_behind, values_in(event))]
    return list(found)


def unless_unseen(finding: Finding, unseen: Event | None) -> Iterator[Outcome]:
    """Code that cannot be read here may register what is missing."""
    yield finding
    if unseen:
        yield doubt_of(finding, say("may-provide-it", code=where(unseen)), "note", "possible")
        if finding.severity == "error":
            yield Skip("script-not-followed", "run", say("kernels-undecided", place=place(unseen)))


def surest(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Of the calls that show one fault, the gravest."""
    kept: dict[object, Finding] = {}
    others: list[Outcome] = []
    for outcome in outcomes:
        if not isinstance(outcome, Finding):
            others += [outcome] * (outcome not in others)
            continue
        key = outcome.path, outcome.message
        rivals = kept.get(key, outcome), outcome
        kept[key] = min(rivals, key=lambda each: SEVERITIES.index(each.severity))
    yield from (*kept.values(), *others)
