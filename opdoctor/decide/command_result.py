"""`opdoctor run`: weigh the findings against what really happened to the command."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..diagnosis.findings import BEFORE_CONSTRUCTORS, BEFORE_REGISTRATION, Finding, Skip
from ..diagnosis.report import CRASHED_CHECK, NOT_REACHED
from ..diagnosis.traced_libraries import TracedLibrary
from ..text import some
from .state import Decided, lowered, say


class CommandResult(NamedTuple):
    failed: bool
    has_traceback: bool
    all_started: bool
    """The loader let each of its programs start."""
    folder: str
    """Where the findings' relative paths start."""
    libraries: Sequence[TracedLibrary]
    failed_loads: Sequence[tuple[TracedLibrary, Finding | Skip]]
    """With what the trace alone says of each."""
    output_says: Sequence[Finding]
    without_error: Sequence[Skip]
    """What stays undecided if no error is found."""
    crash: Finding | None = None
    """Where it died of a signal."""


def apply_command_result(
    state: Decided, command: CommandResult, only_logged: Sequence[Finding]
) -> None:
    is_explained = any(each.log_rank is not None for each in state.findings)
    printed_an_error = bool(command.has_traceback or only_logged or is_explained)
    by_path = {each.path: each for each in command.libraries}
    state.findings = [
        _witnessed(each, by_path.get(os.path.join(command.folder, each.path or "")), command)
        for each in state.findings
    ]
    left_open = {each.stage for each in state.skipped if _awaits_a_load(each)}
    state.skipped = [each for each in state.skipped if not _awaits_a_load(each)]
    state.passed = [
        each
        for each in state.passed
        if each.stage in BEFORE_REGISTRATION or each.stage not in left_open
    ]
    state.add(
        [said for library, said in command.failed_loads if not _is_told(state, library, command)]
    )
    if command.failed or printed_an_error:
        state.findings += list(_from_the_output(state, command, only_logged))
    if command.crash and all(each.id != "crash-on-load" for each in state.findings):
        # An abort on an error that is told already adds only its place.
        is_news = command.crash.path is not None or not state.has_error
        state.findings.append(command.crash if is_news else replace(command.crash, severity="note"))
    if not state.has_error:
        key = "failure-not-explained" if command.failed else "error-printed"
        unexplained = Skip("failure-not-explained", "run", say(key))
        state.add([*command.without_error, *[unexplained] * (command.failed or printed_an_error)])


def _awaits_a_load(skip: Skip) -> bool:
    """The trace has settled the loading, and what follows it is left to `check`."""
    if skip.id in (CRASHED_CHECK, "runtime-not-found"):
        return False
    return skip.stage not in BEFORE_CONSTRUCTORS or skip.id in (NOT_REACHED, "package-not-imported")


def _witnessed(finding: Finding, library: TracedLibrary | None, command: CommandResult) -> Finding:
    if finding.severity != "error":
        return finding
    if library and library.status == "loaded" and finding.stage in BEFORE_CONSTRUCTORS:
        # A lazily bound symbol, or a driver that is too old, fails only when it is used.
        if finding.log_rank is None:
            return lowered(finding, "note", "possible", say("really-loaded"))
    elif library and library.status != "loaded" and finding.stage in BEFORE_REGISTRATION:
        finding = finding.with_evidence(say("really-failed", name=library.name))
        if not _was_optional(library, command.libraries):
            return finding
    if command.failed or (finding.log_rank is not None and not (library and library.is_installed)):
        return finding
    return replace(
        lowered(finding, "warning", "confirmed", say("command-succeeded")), log_rank=None
    )


def _was_optional(library: TracedLibrary, libraries: Sequence[TracedLibrary]) -> bool:
    """A package may try its parts, and a program may fall back on another library."""
    later = libraries[libraries.index(library) + 1 :]
    return library.is_installed or any(
        each.status == "loaded" and not each.is_installed for each in later
    )


def _is_told(state: Decided, library: TracedLibrary, command: CommandResult) -> bool:
    is_settled = not command.failed and library.status != "unfinished"
    return any(
        library.name in map(os.path.basename, (each.path or "", *each.names))
        for each in state.findings
        if each.severity == "error" or is_settled
    )


def _from_the_output(
    state: Decided, command: CommandResult, only_logged: Sequence[Finding]
) -> Iterator[Finding]:
    loaded = [each for each in command.libraries if each.status == "loaded"]
    is_refuted = bool(loaded and only_logged) and len(loaded) == len(command.libraries)
    is_refuted &= all(each.stage in BEFORE_CONSTRUCTORS for each in only_logged)
    if state.has_error:
        yield from (each for each in only_logged if each.severity == "error")
    elif command.all_started and (is_refuted or not command.failed):
        yield from only_logged  # It may only have quoted the error, or have recovered from it.
    else:
        names = [each.name for each in loaded if each.request and not each.is_installed]
        for finding in command.output_says:
            # From a text alone, the first guess for an unknown op is that no plugin was loaded.
            if (
                names
                and finding.id == "op-library-not-loaded"
                and finding.confidence != "confirmed"
            ):
                why = say("did-load", names=some(names))
                yield replace(lowered(finding, "warning", "possible", why), log_rank=None)
            else:
                yield finding
