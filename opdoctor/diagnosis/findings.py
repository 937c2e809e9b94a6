"""What a check can yield: its own results, and what it knows about those that it cannot see."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

from ..text import Text, sentences
from .actions import Action

Stage = Literal["file", "dependencies", "symbols", "load", "registration", "model", "run"]
Severity = Literal["error", "warning", "note"]
Confidence = Literal["confirmed", "likely", "possible"]

STAGES: tuple[Stage, ...] = get_args(Stage)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
CONFIDENCES: tuple[Confidence, ...] = get_args(Confidence)
BEFORE_CONSTRUCTORS, BEFORE_REGISTRATION = STAGES[:3], STAGES[:4]

_REFUSED_BY_THE_LOADER = ("executable-stack", "static-tls-exhausted")


@dataclass(frozen=True)
class Fix:
    text: Text
    commands: tuple[str, ...] = ()
    """The planner adds those of the actions."""
    verified: bool = False
    """It was applied in a probe, and the failure went."""
    actions: tuple[Action, ...] = field(default=(), repr=False, compare=False)
    symptoms: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """For actions that steer this machine's loader: what it says, and must then no longer say."""

    def after(self, advice: Text | None) -> Fix:
        return replace(self, text=sentences(advice, self.text))


class About(NamedTuple):
    """What a finding concerns besides its subject. Code compares this, and never a sentence."""

    symbols: tuple[str, ...] = ()
    """As the loader spells them."""
    library: str | None = None
    """The file name of the one that is needed, or that provides."""
    needed_by: str | None = None
    version: str | None = None
    """Of its symbols."""
    bundle: str | None = None
    """What brings that library along with others, such as a GPU toolkit."""
    source: str | None = None
    """The file name of a source or an object that the build left out."""
    flag: str | None = None
    op: str | None = None
    model: str | None = None


@dataclass(frozen=True)
class Finding:
    id: str
    stage: Stage
    message: Text
    fix: Fix
    subject: str
    path: str | None = None
    evidence: tuple[Text, ...] = ()
    severity: Severity = "error"
    confidence: Confidence = "confirmed"
    backend: str | None = None
    also_fails: tuple[Stage, ...] = ()
    """Later stages whose failure is folded into this cause."""
    about: About = field(default=About(), repr=False, compare=False)
    follows: str | None = field(default=None, repr=False)
    """The rule of the cause that it is folded into, unless that is ignored."""
    log_rank: int | None = field(default=None, repr=False)
    """Its place among the findings that explain a log. Those come before all others."""
    targets: tuple[str, ...] = ()
    """Of several targets, those on which it holds."""
    reason: str | None = None
    """Why it is ignored, if the policy says."""

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(filter(None, (self.subject, *self.about.symbols, *self.about[1:])))

    @property
    def stops_loader(self) -> bool:
        return self.stage in BEFORE_CONSTRUCTORS or self.id in _REFUSED_BY_THE_LOADER

    def reaches(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) <= SEVERITIES.index(severity)

    def with_evidence(self, *more: Text) -> Finding:
        return replace(self, evidence=(*self.evidence, *more))


@dataclass(frozen=True)
class Skip:
    id: str
    stage: Stage
    reason: Text
    undecided: bool = True
    """False where the mode excludes the step, so that the verdict does not wait for it."""
    path: str | None = None
    """The input that it is about. None stands for all."""
    targets: tuple[str, ...] = ()


class Passed(NamedTuple):
    """The stage was examined. An error or an undecided skip in it still outweighs this."""

    stage: Stage


class Detail(NamedTuple):
    """Extra lines for `--verbose`, each with its depth."""

    title: Text
    lines: list[tuple[int, Text]]


class Remark(Detail):
    """What a command did or left behind, which is shown without `--verbose` too."""


class Scope(NamedTuple):
    """Which findings are meant. Every field that is given narrows it; by default all errors."""

    paths: Collection[str | None] | None = None
    rules: Collection[str] | None = None
    stages: Collection[Stage] | None = None
    backends: Collection[str] | None = None
    names: Collection[str] | None = None
    """One of these is its subject, or in its `about`."""
    subject: str | None = None
    """A pattern for its start."""
    at_least: Severity = "error"
    stops_loader: bool = False
    is_unconfirmed: bool = False
    has_remedy: bool = False
    """Its fix steers the loader, so what is missing lies on this machine."""
    but_not: Sequence[Scope] = ()

    def holds(self, finding: Finding) -> bool:
        return (
            finding.reaches(self.at_least)
            and (self.paths is None or finding.path in self.paths)
            and (self.rules is None or finding.id in self.rules)
            and (self.stages is None or finding.stage in self.stages)
            and (self.backends is None or finding.backend in self.backends)
            and (self.names is None or not finding.names.isdisjoint(self.names))
            and (self.subject is None or re.match(self.subject, finding.subject) is not None)
            and (finding.stops_loader or not self.stops_loader)
            and (finding.confidence != "confirmed" or not self.is_unconfirmed)
            and (bool(finding.fix.symptoms) or not self.has_remedy)
            and not any(other.holds(finding) for other in self.but_not)
        )


class Observation(NamedTuple):
    """Something really happened. A success overrules the findings that say it cannot."""

    scope: Scope
    worked: bool
    quote: Text | None
    names: Collection[str] | None = None
    """What a failure named: among several findings, it is evidence only for that one."""
    proves: bool = False
    """The failure also rules out every other cause."""


class Doubt(NamedTuple):
    """Something that their check did not see may keep these findings from failing."""

    scope: Scope
    why: Text | None
    severity: Severity | None = "warning"
    """The most that they can be. None drops them."""
    confidence: Confidence = "possible"
    adds: Sequence[Finding | Skip] = ()
    """Reported if there is such a finding."""
    settles: bool = False
    """The steps that were skipped for the paths and stages of its scope no longer matter."""


def doubt_of(
    finding: Finding,
    why: Text | None,
    severity: Severity = "warning",
    confidence: Confidence = "confirmed",
) -> Doubt:
    """For a check's own finding, where a shared function has made it."""
    scope = Scope([finding.path], [finding.id], names=[finding.subject], at_least="note")
    return Doubt(scope, why, severity, confidence)


class Contingent(NamedTuple):
    """Outcomes that depend on whether some other check proposes a cause."""

    causes: Sequence[Scope]
    without: Sequence[Outcome] = ()
    beside: Sequence[Outcome] = ()


class SameFault(NamedTuple):
    """The findings of one rule in this scope are one, which names the others."""

    scope: Scope
    by_subject: bool
    preferred: Sequence[Scope] = ()


class LoggedFault(NamedTuple):
    """What a log says went wrong. A finding about the files may explain it."""

    proposal: Finding
    causes: Collection[str]
    names: Sequence[str]
    quote: Text
    is_about_an_op: bool
    has_subject: bool
    is_undisputed: bool
    """No machine was examined that could speak against it."""


Result = Finding | Skip | Passed | Detail
Outcome = Result | Observation | Doubt | Contingent | SameFault | LoggedFault
