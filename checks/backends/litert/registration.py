"""The functions that the interpreter looks up in a plugin, and what they give it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Detail, Finding, Outcome, Passed, Skip, doubt_of
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run
from opdoctor.text import Text, some

from ...inputs.scripts.events import place, where
from ...inputs.scripts.set_up import is_global_load
from ...inputs.scripts.wording import as_sure_as
from ...stages.load.entry_points import likely_init_functions, not_offered, offers
from ...stages.load.failures import crash_finding, in_function, not_reached
from ...stages.model.findings import registration_finding
from ...stages.model.plugins import linked_images
from ...stages.model.unresolved import ops_title
from ...stages.run.control import broken_runtime
from . import say
from .backend import BACKEND, CREATE, DESTROY
from .interpreter import options_of, usable, verdicts
from .plugins import (
    Registerer,
    delegate_call,
    delegates,
    has_unseen_code,
    loads_of,
    plugins,
    registerers,
    unexplained,
    untried,
)


def check_entry_points(case: Case) -> Iterator[Outcome]:
    for library in delegates(case):
        if not offers(case, library, CREATE):
            yield not_offered(library, CREATE, say("fix-create"), _exports(library))
        elif not offers(case, library, DESTROY):
            finding = not_offered(library, DESTROY, say("fix-destroy"), say("needs-destroy"))
            yield from (finding, doubt_of(finding, None))
    for each in registerers(case):
        if not offers(case, each.library, each.name):
            fix = say("fix-registerer", name=each.name)
            yield not_offered(each.library, each.name, fix, _exports(each.library))
        else:
            yield from _out_of_scope(case, each)


def _exports(library: Library) -> Text:
    return say("exports", names=some(likely_init_functions(library)))


def _out_of_scope(case: Case, registerer: Registerer) -> Iterator[Finding]:
    """A name is looked up in the global scope, where ctypes puts no library unless it is told."""
    name, library, call = registerer
    loads = loads_of(case, library)
    # A library that links the interpreter's own is searched from there too.
    runtime = case.runtime(BACKEND)
    own = f"{os.path.realpath(runtime.location)}/" if runtime else "/"
    if any(os.path.realpath(each.path).startswith(own) for each in linked_images(case, library)):
        return
    if call and loads and not (has_unseen_code(case) or any(map(is_global_load, loads))):
        message, fix = say("not-global", name=name, library=library.name), say("fix-global")
        evidence = where(loads[0].event), where(call)
        finding = registration_finding(
            library, "op-library-not-loaded", name, message, fix, *evidence
        )
        yield as_sure_as(call, finding)


def check_registration(case: Case) -> Iterator[Outcome]:
    for library in unexplained(case):
        reason = say("name-it", path=library.path, names=some(likely_init_functions(library)))
        yield Skip("ops-not-listed", "registration", reason, path=library.path)
    for call in untried(case):
        yield Skip("ops-not-listed", "registration", say("untried", place=place(call)))
    if (run := verdicts(case)) is None:
        return
    if run.result("runtime") is None:
        yield _broken(run)
        return
    yield from (not_reached(x, "registration") for x in plugins(case) if x not in usable(case))
    steps = [(x.library, x.name, x.name) for x in registerers(case)]
    for library, subject, function in steps + [(x, x.location, CREATE) for x in delegates(case)]:
        if run.failed_at("register", subject) and run.plugin_died:
            yield crash_finding(case, library, run, in_function(function), advice=say("fix-crash"))
        elif (result := run.result("register", subject)) is not None:
            judge = _delegate(case, library, result) if function == CREATE else None
            yield from judge or _registered(case, run, library, function)
        elif library in usable(case):
            reason = say("not-listed", name=library.name, reason=run.failure)
            yield Skip("ops-not-listed", "registration", reason, path=library.path)


def _broken(run: Run) -> Outcome:
    outcome = broken_runtime(BACKEND, run)
    if isinstance(outcome, Finding) and BACKEND.fix_for_failed_start(run):
        return replace(outcome, fix=replace(outcome.fix, actions=(Install("numpy", "<2"),)))
    return outcome


def _delegate(case: Case, library: Library, result: dict[str, str]) -> Iterator[Outcome]:
    """Without the application's options, or its device, a sound delegate refuses too."""
    if "refusal" not in result:
        yield Passed("registration")
        return
    said = [say("delegate-says", message=result["refusal"].strip())] * bool(result["refusal"])
    message, fix = say("no-delegate", name=library.name), say("fix-no-delegate")
    finding = registration_finding(
        library, "delegate-not-created", library.name, message, fix, *said
    )
    if options_of(case, library) is not None and (call := delegate_call(case, library)):
        yield as_sure_as(call, finding)
    else:
        yield from (finding, doubt_of(finding, say("without-options")))
        yield not_reached(library, "registration")


def _registered(case: Case, run: Run, library: Library, name: str) -> Iterator[Outcome]:
    """It may replace built-in ops alone, so an empty list is no fault."""
    if ops := (run.result("added", name) or {}).get("ops"):
        yield Passed("registration")
        lines = [(0, say("op-line", op=op, versions=versions)) for op, versions in ops.items()]
        yield from [Detail(ops_title(library), lines)] * case.options.verbose
    else:
        yield Skip(
            "ops-not-listed", "registration", say("adds-nothing", name=name), path=library.path
        )
