"""What a probe's journal says became of one op, or of one model."""

from __future__ import annotations

import os
import re
import signal
from functools import cached_property

from opdoctor.diagnosis.case import Case
from opdoctor.privacy import excerpt
from opdoctor.probe.children import Run
from opdoctor.probe.hindrance import hindrance_in
from opdoctor.text import Text

from . import say
from .calls import Called, Event

_SIGNALS = {each.value: each.name for each in signal.Signals}
FAULTS = ("contradicts", "unwritten", "modified")
_MISSING_SYMBOL = r"symbol lookup error: .*undefined symbol: ([^\s,]+)"


class Record:
    def __init__(self, case: Case, called: Called) -> None:
        self._events = called.events
        is_poisoned = any(each["poisoning"] for each in self.events_with("poisoning")[-1:])
        self.end: Run | None = None if is_poisoned else called.end
        self.poisoned_end = called.end if is_poisoned else None
        """Of the run on filled memory, which follows one that has returned."""
        inputs = case.inputs
        models = {os.path.abspath(each.location): each.path for each in inputs.models}
        models |= {os.path.abspath(each.location): each.path for each in inputs.artifacts}
        libraries = {each.location: each.path for each in case.libraries}
        self.path = (models | libraries).get(called.path or "")
        self.name, self.is_model = called.op, called.path in models
        self.attempts: list[Event] = []
        for event in called.events:
            if "attempt" in event:
                self.attempts.append({**event, "faults": []})
            elif "withdrawn" in event:
                del self.attempts[-1:]
            elif self.attempts and event.keys() & {"refused", "returned"}:
                self.attempts[-1].update(event)
            elif self.attempts and event.keys() & FAULTS:
                self.attempts[-1]["faults"].append(event)
        self.has_real_inputs = any(each["is_real"] for each in self.attempts)
        self.is_addressed = any(each["is_named"] for each in self.events_with("took"))
        self.is_addressed &= not self.events_with("guessed")

    def events_with(self, key: str) -> list[Event]:
        return [event for event in self._events if key in event]

    @property
    def works(self) -> bool:
        return self.end is None and any("returned" in each for each in self.attempts)

    @property
    def is_told(self) -> bool:
        """The backend has its own word for why the attempts failed."""
        reports = self.events_with("rule")
        is_final = any(self.has_real_inputs or "severity" in x["parameters"] for x in reports)
        return bool(is_final or self.events_with("skip")) and not self.end

    @property
    def type_refusals(self) -> list[Event]:
        pattern = say.tables["type_refusals"]
        return [each for each in self.attempts if re.search(pattern, each.get("refused", ""))]

    @property
    def awaits_real_inputs(self) -> bool:
        if self.works and not self.has_real_inputs:
            faults = (fault for each in self.attempts for fault in each["faults"])
            return any("unwritten" in each and each["count"] == each["size"] for each in faults)
        if self.works or not self.attempts or self.missing_symbol or self.is_told:
            return False
        if self.hindrance:
            return False
        return not (self.has_real_inputs and (self.is_addressed or self.end))

    @property
    def objection(self) -> Text:
        if self.end:
            return say("took-memory") if self.events_with("megabytes") else self.end.ending
        return say("left-unwritten") if self.works else quoted(self.telling["refused"])

    @property
    def telling(self) -> Event:
        """Most say what they want only once the types are right."""
        return next((x for x in self.attempts if x not in self.type_refusals), self.attempts[0])

    @cached_property
    def hindrance(self) -> Text | None:
        """A limit of this machine, which is not the kernel's fault."""
        said = [each.get("refused", "") for each in self.attempts[-1:]]
        said += [each["unopened"] for each in self.events_with("unopened")]
        if self.end and self.end.status:
            said += [self.end.output, _SIGNALS.get(-self.end.status, "")]
        return hindrance_in("\n".join(said))

    @property
    def missing_symbol(self) -> str | None:
        found = re.search(_MISSING_SYMBOL, self.end.output) if self.end else None
        return found[1] if found else None


def quoted(message: str) -> Text:
    return say("quoted", text=excerpt(" ".join(message.split()), 300))
