"""What `RegisterCustomOps` does, and whether the runtime accepts it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Detail, Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import Text, some

from ..kernel.control import broken_runtime
from ..loading import say as say_loading
from ..loading.real_loader import crash_finding
from ..model import say as say_model
from . import say
from .backend import BACKEND, ENTRY_POINT, minor_version
from .recording import Recording, asks_too_much, callable_plugins, plugins, record
from .session import sessions
from .signatures import describe_op


def check_registration(case: Case) -> Iterator[Outcome]:
    if not case.target.runs_code:
        return
    usable = callable_plugins(case)
    for library in plugins(case):
        if library in usable:
            yield from _judge(case, library, record(case, library))
        elif not any(each.id == "driver-missing-or-too-old" for each in case.findings):
            yield Skip("not-reached", "registration", say_loading("not-reached", name=library.name))
    duplicates = list(_duplicate_domains(case, usable))
    yield from duplicates
    real = sessions(case)
    if real and real.run.result("runtime") is None:
        yield broken_runtime(BACKEND, real.run)
    elif real and real.run.plugin_died and real.run.steps[-1].name == "session":
        finding = crash_finding(usable[-1], real.run, say("reading-ops"))
        yield replace(finding, stage="registration", fix=Fix(say("fix-op-struct")))
    elif real and usable and not duplicates and (refusal := real.refusal(None)):
        rule = "duplicate-registration" if "already set" in refusal else "op-signature-mismatch"
        fix = say("fix-duplicate") if "already set" in refusal else say("fix-rejected")
        message = say("rejected", names=some(library.name for library in usable))
        yield _finding(usable[0], rule, message, fix, say("runtime-says", message=refusal))


def _judge(case: Case, library: Library, recording: Recording) -> Iterator[Outcome]:
    answer, real = recording.answer, sessions(case)
    steps = (
        [s for s in real.run.steps if (s.name, s.subject) == ("register", library.location)]
        if real
        else []
    )
    failed = real.run if real and steps and real.run.failed_step is steps[0] else None
    during = say_loading("in-function", name=ENTRY_POINT)
    if asks_too_much(case, library):
        yield _too_new(case, library, answer["api"])
    elif failed and failed.plugin_died:
        yield crash_finding(library, failed, during)
    elif failed and failed.error:
        message = say("entry-fails", name=library.name)
        yield _finding(
            library,
            "registration-missing",
            message,
            say("fix-entry-fails"),
            say("runtime-says", message=failed.error),
        )
    elif recording.is_complete:
        yield Passed("registration")
        if not recording.ops:
            yield _registers_nothing(library, answer["created"])
        elif case.options.verbose:
            lines = [(0, describe_op(op)) for op in recording.ops]
            yield Detail(say_model("ops-title", name=library.name), lines)
    elif steps:
        # The real runtime took it, so whatever went wrong was the recording host's doing.
        yield Skip(
            "ops-not-listed", "registration", say("real-only", name=library.name), undecided=False
        )
        yield Passed("registration")
    elif recording.run.plugin_died:
        yield replace(crash_finding(library, recording.run, during), confidence="likely")
    elif answer.get("status") is not None:
        reason = say("entry-returned", name=library.name, message=answer["status"])
        yield Skip("ops-not-listed", "registration", reason)
    else:
        reason = (
            say("unknown-slot", slot=answer["unknown_slot"]) if answer else recording.run.failure
        )
        yield Skip(
            "ops-not-listed", "registration", say("not-recorded", name=library.name, reason=reason)
        )


def _finding(library: Library, rule: str, message: Text, fix: Text, *evidence: Text) -> Finding:
    return Finding(rule, "registration", message, Fix(fix), library.name, library.path, evidence)


def _too_new(case: Case, library: Library, wanted: int) -> Finding:
    newest = minor_version(case.runtime(BACKEND))
    message = say("api-too-new", name=library.name, wanted=wanted, newest=newest)
    fix = say("fix-api", wanted=wanted, newest=newest)
    finding = _finding(library, "plugin-api-too-new", message, fix, say("api-asked", wanted=wanted))
    return replace(finding, stage="load")


def _registers_nothing(library: Library, created: list[list[object]]) -> Finding:
    filled = [name for name, count in created if count]
    evidence = say("never-attached", domains=some(filled)) if filled else say("no-op-added")
    message = say("registers-nothing", name=library.name)
    return _finding(library, "registration-missing", message, say("fix-register"), evidence)


def _duplicate_domains(case: Case, usable: list[Library]) -> Iterator[Finding]:
    owners: dict[str, list[Library]] = {}
    for library in usable:
        for domain, _ in record(case, library).answer.get("attached", ()):
            owners.setdefault(domain, []).append(library)
    real = sessions(case)
    for domain, libraries in owners.items():
        if len(libraries) > 1 and not (real and real.opens(None)):
            evidence = [say("attached-by", names=[library.name for library in libraries])]
            if real and (refusal := real.refusal(None)):
                evidence.append(say("runtime-says", message=refusal))
            message = say("domain-twice", domain=domain)
            finding = _finding(
                libraries[1], "duplicate-registration", message, say("fix-duplicate"), *evidence
            )
            yield replace(finding, subject=domain)
