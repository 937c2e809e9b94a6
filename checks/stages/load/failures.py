"""Put a load that failed into words, for the general check and for the backends' probes."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import (
    About,
    Confidence,
    Finding,
    Fix,
    Outcome,
    Passed,
    Skip,
    Stage,
)
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.registry import Rule, rule_named
from opdoctor.diagnosis.report import NOT_REACHED
from opdoctor.probe.children import Run, last_lines
from opdoctor.probe.hindrance import memory_caveat
from opdoctor.text import Text, sentences

from . import say

if TYPE_CHECKING:
    from opdoctor.diagnosis.crash_sites import Site


def not_reached(library: Library, stage: Stage) -> Skip:
    return Skip(NOT_REACHED, stage, say("not-reached", name=library.name), path=library.path)


def in_function(name: str) -> Text:
    return say("in-function", name=name)


def rule_for_message(message: str) -> Rule | None:
    patterns = say.tables["loader_messages"].items()
    return next((rule_named(id) for id, pattern in patterns if re.search(pattern, message)), None)


def about_message(message: str) -> About:
    """The symbol or the library that a loader's message says is missing."""
    symbol = re.search(r"undefined symbol: ([^\s,]+)|: (\S+): symbol not found", message)
    library = re.search(r"([^\s/]+): cannot open shared|shared library (\S+?):?\s", message)
    symbols = (symbol[1] or symbol[2],) if symbol else ()
    return About(symbols, library[1] or library[2] if library else None)


def names_in(message: str) -> set[str]:
    """What a loader's message blames: the missing symbol, or else any file or version in it."""
    words = re.split(r"""[\s:`'"()]+""", message)
    return set(about_message(message).symbols or (*words, *map(os.path.basename, words)))


def whereabouts(run: Run, plugins: Sequence[Library]) -> tuple[Text, ...]:
    """Where the process was when it crashed or hung, if that was seen."""
    site = site_of(run, plugins)
    return site.evidence if site else ()


def site_of(run: Run, plugins: Sequence[Library]) -> Site | None:
    if not run.dumps:
        return None
    from opdoctor.diagnosis import crash_sites

    return crash_sites.site_of(run.dumps, (each.location for each in plugins))


def crash_finding(
    case: Case,
    library: Library,
    run: Run,
    during: Text,
    *,
    stage: Stage = "load",
    advice: Text | None = None,
    confidence: Confidence = "confirmed",
    also_fails: tuple[Stage, ...] = (),
) -> Finding:
    """The runtime's own objection, a runtime that fails any kernel, or else the plugin's crash."""
    backend, caveat = case.backend_of(library), memory_caveat()
    if backend and (refusal := backend.explain_refusal(library, run)):
        return refusal
    message = say("crashed", name=library.name, during=during, ending=run.ending)
    printed = [say("it-printed", line=line) for line in last_lines(run.output, 4)]
    place = whereabouts(run, case.libraries)
    evidence = [*place, *(printed or [say("printed-nothing")]), *filter(None, [caveat])]
    control = _control(case, backend) if backend else []
    failure = next((each for each in control if isinstance(each, Finding)), None)
    if failure and failure.id != "toolchain-broken":
        failure = failure.with_evidence(say("control-fails-too", failure=message))
        return replace(failure, path=library.path, follows=failure.id)
    if failure:
        evidence.append(say("control-not-built", reason=failure.message))
    elif backend and Passed("model") in control:
        evidence.append(say("control-works", title=backend.title))
    return Finding(
        "crash-on-load",
        stage,
        message,
        Fix(sentences(advice, _crash_advice(run, bool(place)))),
        library.name,
        library.path,
        tuple(evidence),
        confidence="likely" if caveat and confidence == "confirmed" else confidence,
        also_fails=also_fails,
    )


def _crash_advice(run: Run, is_located: bool) -> Text:
    if run.status == -signal.SIGILL:
        return say("fix-illegal-instruction")
    if "ASan runtime does not come first" in run.output:
        return say("fix-sanitizer")
    if is_located:
        from opdoctor.diagnosis import crash_sites

        return crash_sites.say("fix-crash-on-load")
    return say("fix-hang" if run.status is None else "fix-crash")


@fact
def _control(case: Case, backend: Backend) -> list[Outcome]:
    runtime = case.runtime(backend)
    return list(backend.run_control(case, runtime)) if runtime else []
