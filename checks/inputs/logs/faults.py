"""Turn the messages of a log into faults, the root one first."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

from opdoctor.diagnosis.actions import Inquire
from opdoctor.diagnosis.findings import STAGES, Confidence, Finding, Fix, Severity, Stage
from opdoctor.diagnosis.registry import rules
from opdoctor.formats.cxx_source import CxxSource
from opdoctor.text import Text, sentences, some

from ...stages.symbols.cause import Cause
from ...stages.symbols.sources import Sources
from ...stages.symbols.templates import instantiation_by_name
from . import say
from .actions import shell_of, spelt
from .advice import general_advice, main_fix
from .clues import cxx_name
from .matches import LogMatch
from .messages import Clues
from .passages import unquoted

LONGEST_POST = 128 << 10
"""Pasted code is looked for in this much of a text's start."""
SUBJECTS = ("name", "op", "module", "file", "plugin_file")
"""The clues that say what a message is about, the most telling first."""

_RUN = "opdoctor run --"
# A library that the poster's own code or command names.
_PLUGIN = re.compile(r"""(?:[(=] ?["']|-o |[Pp]lugins=)([\w./+-]{1,300}\.(?:so|dll))\b""", re.ASCII)
_MODEL = re.compile(r"(?<![\w./-])[\w./-]{1,300}\.(?:onnx|rknn|pt2?|pb)\b(?![.\w])", re.ASCII)


class Fault(NamedTuple):
    match: LogMatch
    finding: Finding
    look_alikes: list[Finding]


def faults_of(
    matches: Sequence[LogMatch], log: str, source: str, was_traced: bool = False
) -> list[Fault]:
    """`source` names the log where a finding points into it; `was_traced`, by `opdoctor run`."""
    groups: dict[object, list[LogMatch]] = {}
    subjects: set[tuple[str, str]] = set()
    for match in _ranked(matches):
        rule = match.reading.causes[0]
        if (told := (rule, subject_of(match))) not in subjects:
            subjects.add(told)
            # Each call that does not exist needs its own mending.
            apart = told if match.reading.role == "aside" else match.tone == "noise"
            groups.setdefault((match.kind, rule, apart), []).append(match)
    faults: list[Fault] = []
    for first, *others in groups.values():
        root = faults[0].match if faults and _may_follow(first, faults[0].match) else None
        cause = _from_pasted_sources(first, log, source)
        finding = _main_finding(first, others, root, cause, was_traced)
        is_open = not (root or first.tone == "noise" or finding.confidence == "confirmed")
        faults.append(Fault(first, finding, [*_look_alikes(first)] if is_open else []))
    return faults


def subject_of(match: LogMatch) -> str:
    clues, written = match.clues, match.reading.subject
    if written and "{" in written:
        return written.format_map(clues)
    return next((clues[name] for name in SUBJECTS if name in clues), written or clues["runtime"])


def _ranked(matches: Sequence[LogMatch]) -> list[LogMatch]:
    """An error low on the ladder causes those above it, even where it is only logged."""
    serious = [each for each in matches if each.tone != "noise"]
    if any(each.reading.role == "root" for each in serious):
        matches = [each for each in matches if each.reading.role != "follows"]
    has_fatal_load = any(
        each.tone == "error" and "op" not in each.clues and _is_about_loading(each)
        for each in serious
    )

    def rank(match: LogMatch) -> tuple[bool, bool, bool, int, int]:
        was_survived = match.tone == "warning" and (has_fatal_load or not _lost_ops(match))
        stage = STAGES.index(_stage(match.reading.causes[0]))
        # Loading stops at its first error, so among those the earliest is the root.
        step = max(stage, STAGES.index("load"))
        is_aside = match.reading.role == "aside"
        return match.tone == "noise", is_aside, was_survived, step, match.line

    return sorted(matches, key=rank)


def _stage(rule: str) -> Stage:
    stage = rules()[rule].stage
    if stage == "any":
        return "dependencies" if rule == "runtime-not-found" else "registration"
    return cast("Stage", stage)


def _is_about_loading(match: LogMatch) -> bool:
    stage = _stage(match.reading.causes[0])
    return match.reading.role == "root" and STAGES.index(stage) <= STAGES.index("load")


def _lost_ops(match: LogMatch) -> bool:
    about_ops = say.tables["tone"]["about_ops"]
    return _is_about_loading(match) and bool(re.search(about_ops, match.clues["line"]))


def _may_follow(match: LogMatch, root: LogMatch) -> bool:
    """An op is missing after a library has failed to load."""
    return "op" in match.clues and "op" not in root.clues and _is_about_loading(root)


def _main_finding(
    match: LogMatch,
    others: Sequence[LogMatch],
    root: LogMatch | None,
    cause: Cause | None,
    was_traced: bool,
) -> Finding:
    """`root` is an earlier error that it may only follow from."""
    reading, clues, rule = match.reading, match.clues, match.reading.causes[0]
    evidence = [say("line-says", line=match.line, quote=match.quote)]
    if clues.get("shape") != "c" and "symbol" in clues:
        evidence.append(say("demangled", name=clues["name"]))
    evidence += match.dating.evidence() if match.dating else ()
    evidence.append(Text(reading.why, clues) if reading.why else rules()[rule].explanation)
    if "package" in clues:
        evidence.append(say("op-comes-from", op=clues["op"], package=clues["package"]))
    evidence += [say("likewise", subjects=some(map(subject_of, others)))] * bool(others)
    evidence += [say("usually-harmless")] * (match.tone == "noise")
    evidence += cause.evidence if cause else ()
    evidence += [say("may-follow", line=root.line)] if root else []
    confidence = (
        "possible" if root else cause.confidence if cause and cause.evidence else reading.confidence
    )
    fix = cause.fix if cause else main_fix(match)
    is_fatal = not root and match.tone != "noise"
    if is_fatal and confidence != "confirmed" and not (fix.commands or fix.actions):
        command = _settling_command(match) or ""
        is_of_use = "YOUR_" not in command or (confidence == "possible" and not reading.fix)
        if command and is_of_use and not (was_traced and command.startswith(_RUN)):
            fix = Fix(sentences(fix.text, say("to-settle")), actions=(Inquire(command),))
    message = cause.message if cause else None
    return _finding(
        rule, match, fix, evidence, "error" if is_fatal else "warning", confidence, message
    )


def _look_alikes(match: LogMatch) -> Iterator[Finding]:
    for rule in match.reading.causes[1:]:
        evidence = [say("reads-the-same", line=match.line)]
        yield _finding(
            rule, match, Fix(general_advice(rule, match)), evidence, "warning", "possible"
        )


def _finding(
    rule: str,
    match: LogMatch,
    fix: Fix,
    evidence: Sequence[Text],
    severity: Severity,
    confidence: Confidence,
    message: Text | None = None,
) -> Finding:
    clues, subject = match.clues, subject_of(match)
    own_title = match.reading.title if rule == match.reading.causes[0] else None
    wording = own_title or say.tables["title"].get(rule)
    title = Text(wording, clues) if wording else None
    shown = clues["qualified"] if subject == clues.get("name") else subject
    message = message or say("headline", subject=shown, title=title or rules()[rule].title)
    backend, path = match.runtime.backend if match.runtime else None, _path(rule, clues)
    return Finding(
        rule, _stage(rule), message, fix, subject, path, (*evidence,), severity, confidence, backend
    )


def _path(rule: str, clues: Clues) -> str | None:
    """The file at fault. A library that is only needed by another is not."""
    return clues.get("plugin") or (clues.get("library") if _stage(rule) == "file" else None)


def _from_pasted_sources(match: LogMatch, log: str, source: str) -> Cause | None:
    reading = match.reading
    is_template = reading.causes[0] == "template-not-instantiated" and not reading.fix
    if not (is_template and (name := cxx_name(match.clues))):
        return None
    pasted = CxxSource(source, unquoted(log[:LONGEST_POST]))
    return instantiation_by_name(name, Sources((), frozenset(), [pasted]))


def _settling_command(match: LogMatch) -> str | None:
    clues, runtime = match.clues, match.runtime
    if (written := match.reading.settle) is not None:
        return _with_program(next(iter(spelt([written], clues)), ""), clues)
    if path := _path(match.reading.causes[0], clues):
        return shell_of(clues).line(["opdoctor", "check", path])
    if _is_about_loading(match) and clues.get("system") == "Windows":
        return shell_of(clues).line(["opdoctor", *_to_check_on_windows(clues)])
    if _is_about_loading(match):
        return _with_program(f"{_RUN} YOUR_COMMAND", clues)
    if runtime is None or runtime.backend is None:
        return None
    plugin = _PLUGIN.search(clues["near"])
    model = _MODEL.search(clues["line"]) or _MODEL.search(clues["near"])
    paths = plugin[1] if plugin else "YOUR_PLUGIN", model[0] if model else "YOUR_MODEL"
    return shell_of(clues).line(["opdoctor", "check", *paths])


def _to_check_on_windows(clues: Clues) -> list[str]:
    """There `opdoctor run` does not see what is loaded."""
    if re.match(r"[A-Za-z]:[\\/](?!.*(\.{3}|…))", clues.get("library", "")):
        return ["check", clues["library"]]
    if clues.get("importer"):
        return ["check", "--import", clues["importer"]]
    # The bare command examines every installed package.
    return [] if "-packages" in clues["near"] else ["check", "YOUR_PLUGIN"]


def _with_program(command: str, clues: Clues) -> str:
    """The traceback's script, or else the import that failed, stands for the reader's command."""
    if "script" in clues:
        return command.replace("YOUR_COMMAND", shell_of(clues).line(["python", clues["script"]]))
    if module := clues.get("importer"):
        return command.replace("YOUR_COMMAND", f'python -c "import {module}"')
    return command
