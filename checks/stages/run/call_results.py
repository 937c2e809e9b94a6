"""Weigh what the calls showed. Made-up inputs may be unfair, and the user's own are not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.calling import given_arrays
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    About,
    Contingent,
    Finding,
    Fix,
    Observation,
    Outcome,
    Passed,
    Remark,
    Scope,
    Severity,
    Skip,
)
from opdoctor.diagnosis.registry import rule_named
from opdoctor.diagnosis.report import NOT_REACHED
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.files import encoded
from opdoctor.probe.children import Run, last_lines
from opdoctor.text import Catalogue, Text, sentences, some

from ..load.failures import site_of, whereabouts
from . import say
from .call_records import FAULTS, Record, quoted
from .calls import Called, Event

NOT_CALLED = "not-called"


def weigh(
    case: Case, backend: Backend, wording: Catalogue, calls: Sequence[Called] | Run | Text | None
) -> Iterator[Outcome]:
    if not calls or isinstance(calls, Run | Text):
        yield _none_made(backend, calls)
        return
    ops = [_Op(case, backend, wording, each) for each in calls]
    count = sum(op.works for op in ops)
    title = say("calls-made", title=backend.title, count=count, total=len(ops))
    yield Remark(title, [row for op in ops for row in op.rows()])
    outcomes = [each for op in ops for each in op.outcomes()]
    yield from outcomes
    if count and not any(isinstance(x, Finding) and x.reaches("warning") for x in outcomes):
        yield Passed("run")
    yield from _narrow_types([op for op in ops if op.works])
    if unsettled := [op.name for op in ops if op.awaits_real_inputs]:
        first = next(op for op in ops if op.awaits_real_inputs)
        key = "rejected-one" if len(unsettled) == 1 else "rejected-several"
        key = "rejected-given" if first.has_real_inputs else key
        reason = say(key, op=first.name, ops=some(unsettled), why=first.objection)
        refusals = (each.get("refused", "") for each in first.attempts)
        way = "add-attributes" if backend.has_model_files else "add-attributes-by-name"
        hint = say(way) if any(re.search("(?i)attr", x) for x in refusals) else None
        yield Skip("inputs-needed", "run", sentences(reason, hint, _rerun(first, len(ops))))
    taken = {key for op in ops for event in op.events_with("took") for key in event["took"]}
    if unused := [key for key in given_arrays(case) if key not in taken]:
        wants = [
            say("takes", op=op.name, names=some(event["wants"]))
            for op in ops
            for event in op.events_with("wants")[:1]
        ]
        known = some(wants or [op.name for op in ops], 3)
        yield Skip("inputs-unused", "run", say("inputs-unused", names=some(unused), known=known))


def _none_made(backend: Backend, why: Sequence[Called] | Run | Text | None) -> Contingent:
    if isinstance(why, Run):
        last = last_lines(why.output, 1) if why.succeeded else None
        why = say("calls-not-listed", title=backend.title, reason=last or why.failure)
    elif not isinstance(why, Text):
        why = say("calls-not-reached" if why is None else "nothing-to-call", title=backend.title)
    beside = Skip(NOT_REACHED, "run", say("calls-not-reached", title=backend.title))
    return Contingent([Scope()], [Skip(NOT_CALLED, "run", why)], [beside])


def _rerun(op: _Op, count: int) -> Text:
    shown = op.attempts[-1]["attempt"]
    names = [each.partition(": ")[0] for each in shown[:12]]
    prefix = f"{op.name}/" if count > 1 else ""
    arrays = ", ".join(f"{prefix + name!r}: ..." for name in names)
    return say("rerun-with-inputs", arrays="{" + arrays + "}")


def _narrow_types(ops: Sequence[_Op]) -> Iterator[Finding]:
    """Most kernels are written for a few types, so one note tells of them all."""
    narrow = [(op, each) for op in ops for each in op.type_refusals[:1] if not each["declared"]]
    for op, attempt in narrow[:1]:
        note = op.refusal(attempt, "note")
        others = [each.name for each, _ in narrow[1:]]
        yield note.with_evidence(say("same-for", ops=some(others))) if others else note


class _Op(Record):
    def __init__(self, case: Case, backend: Backend, wording: Catalogue, called: Called) -> None:
        super().__init__(case, called)
        self._case, self._backend, self._wording = case, backend, wording

    def rows(self) -> Iterator[tuple[int, Text]]:
        returned = [each for each in self.attempts if "returned" in each]
        if self.end and self.attempts:
            yield 0, say("row-ended", call=self._shown(self.attempts[-1]))
        elif returned:
            yield 0, say("row-returned", call=self._shown(returned[0]))
        elif self.attempts:
            yield 0, say("row-refused", call=self._shown(self.telling), why=self.objection)

    def outcomes(self) -> Iterator[Outcome]:
        if self.hindrance and not self.works:
            yield self._not_called(self.hindrance)
            return
        is_fair = self.has_real_inputs or (self.is_model and not self.attempts)
        severity: Severity = "error" if is_fair else "warning"
        if self.end and (self.attempts or self.events_with("preparing")):
            yield from self._death(self.end, severity)
        elif self.end:
            yield self._not_called(self.end.failure)
        elif self.has_real_inputs and self.is_addressed and not (self.works or self.is_told):
            yield self._unless_foreseen(self.refusal(self.attempts[-1], "error"))
        if not self.is_told and (promised := [x for x in self.type_refusals if x["declared"]]):
            yield self._unless_foreseen(self.refusal(promised[0], "warning"))
        site = self.poisoned_end and site_of(self.poisoned_end, self._case.libraries)
        if site and site.is_in_plugin and self.poisoned_end and self.poisoned_end.status:
            message, fix = say("works-by-luck", op=self.name), say("fix-works-by-luck")
            last = self.attempts[-1:]
            yield self._finding("crash-on-call", message, "warning", last, *site.evidence, fix=fix)
        for kind in FAULTS:  # The first of each, since one spoils the outputs after it.
            found = [(x, fault) for x in self.attempts for fault in x["faults"] if kind in fault]
            yield from (self._output(*each, severity) for each in found[:1])
        for event in {each["key"]: each for each in self.events_with("rule")}.values():
            rule, given = rule_named(event["rule"]), {"op": self.name, **event["parameters"]}
            message = self._wording(event["key"], **given)
            own = self._wording(event["fix"], **given) if event["fix"] else None
            weight = given.get("severity", severity)
            yield self._finding(rule.id, message, weight, self.attempts[-1:], fix=own)
            if weight != "error" and self.is_told and not self.works:
                yield self._not_called(rule.title)
        yield from self._omissions()

    def refusal(self, attempt: Event, severity: Severity) -> Finding:
        rule = "type-refused" if attempt in self.type_refusals else "call-rejected"
        key = "declared-type-refused" if attempt["declared"] and rule == "type-refused" else rule
        said = say("it-answered", said=quoted(attempt["refused"]))
        return self._finding(rule, say(key, op=self.name), severity, [attempt], said)

    def _omissions(self) -> Iterator[Outcome]:
        for event in self.events_with("misfit"):
            yield Skip("inputs-unused", "run", say("inputs-misfit", op=self.name, **event))
        for event in self.events_with("skip"):
            yield self._not_called(self._wording(event["skip"], **event["parameters"]))
        for event in self.events_with("unopened"):
            message, said = say("not-opened", op=self.name), quoted(event["unopened"])
            finding = self._finding(
                "call-rejected",
                message,
                "error",
                [],
                say("it-answered", said=said),
                fix=say("fix-not-opened"),
            )
            yield Contingent([Scope(backends=[self._backend.name])], [finding])
        for event in () if self.events_with("unopened") else self.events_with("not_called"):
            yield self._not_called(quoted(event["not_called"]))

    def _not_called(self, why: Text) -> Contingent:
        skip = Skip(NOT_CALLED, "run", say("op-not-called", op=self.name, why=why), path=self.path)
        beside = Skip(NOT_REACHED, "run", skip.reason, path=self.path)
        return Contingent([Scope(backends=[self._backend.name])], [skip], [beside])

    def _unless_foreseen(self, finding: Finding) -> Contingent:
        """The tables may have told why no call can work."""
        names = [self.name, self.name.rpartition(":")[2], *[self.path or ""] * self.is_model]
        return Contingent([Scope(names=names, but_not=[Scope(rules=[finding.id])])], [finding])

    def _death(self, end: Run, severity: Severity) -> Iterator[Outcome]:
        printed = [say("call-printed", line=line) for line in last_lines(end.output, 3)]
        last, place = self.attempts[-1:], whereabouts(end, self._case.libraries)
        if symbol := self.missing_symbol:
            message = say("symbol-missing", op=self.name, symbol=demangle(encoded(symbol)))
            finding = self._finding("symbol-missing-at-call", message, "error", last, *printed)
            # The symbols' stage knows why it is missing.
            known = Scope(stages=["symbols"], names=[symbol])
            yield Observation(known, False, message, proves=True)
            yield Contingent([known], [replace(finding, about=About((symbol,), op=self.name))])
        elif greedy := self.events_with("megabytes"):
            message = say("call-greedy", op=self.name, megabytes=greedy[0]["megabytes"])
            yield self._finding(
                "hang-on-call", message, "warning", last, *place, fix=say("fix-greedy")
            )
            if not self.awaits_real_inputs:
                yield self._not_called(self.objection)
        elif end.status is None:
            message = say("call-hung", op=self.name, seconds=f"{end.seconds_allowed:g}")
            longer = f"--timeout {end.seconds_allowed * 10:g}"
            if self.is_model and not place:  # Its standard ops may just take that long.
                yield Skip(NOT_CALLED, "run", say("model-slow", why=message, option=longer))
                return
            fix = say("fix-hang", option=longer)
            yield self._finding("hang-on-call", message, severity, last, *place, *printed, fix=fix)
        else:
            message = say("call-crashed", op=self.name, ending=end.ending)
            if self._may_have_overrun(end):
                severity, printed = "warning", [*printed, say("outputs-guessed")]
            yield self._finding("crash-on-call", message, severity, last, *place, *printed)

    def _may_have_overrun(self, end: Run) -> bool:
        site = site_of(end, self._case.libraries)
        return bool(self.events_with("outputs_guessed")) and not (site and site.is_at_null)

    def _output(self, attempt: Event, fault: Event, severity: Severity) -> Finding:
        if "contradicts" in fault:
            message = say("output-contradicts", op=self.name, **fault)
            return self._finding("output-contradicts-declaration", message, "warning", [attempt])
        if "modified" in fault:
            message, fix = say("input-modified", op=self.name, **fault), say("fix-input-modified")
            return self._finding("kernel-breaks-contract", message, "warning", [attempt], fix=fix)
        is_whole = fault["count"] == fault["size"]
        message = say("output-unwritten" if is_whole else "output-in-part", op=self.name, **fault)
        # Padding and scratch space are left so on purpose.
        weight = severity if is_whole else "warning"
        return self._finding("output-not-written", message, weight, [attempt], say("poisoned"))

    def _finding(
        self,
        rule: str,
        message: Text,
        severity: Severity,
        attempts: Sequence[Event],
        *evidence: Text,
        fix: Text | None = None,
    ) -> Finding:
        calls = (
            say("on-real" if each["is_real"] else "on-made-up", call=self._shown(each))
            for each in attempts
        )
        return Finding(
            rule,
            "run",
            message,
            Fix(fix or rule_named(rule).fix),
            self.name,
            self.path,
            (*evidence[:3], *calls, *evidence[3:]),
            severity,
            "likely" if rule == "hang-on-call" else "confirmed",
            about=About(op=self.name),
        )

    def _shown(self, attempt: Event) -> str:
        name = os.path.basename(self.path or "") if self.is_model else self.name
        return f"{name}({', '.join(map(_argument, attempt['attempt']))})"


def _argument(shown: str) -> str:
    """A tensor's name comes last, since what follows one such as `token` is hidden as a secret."""
    name, _, value = shown.partition(": ")
    if name.isdigit():
        return value
    return f"{value} {name}" if value.endswith("]") and value[0] != "[" else f"{name}={value}"
