"""What the real loader says, which outranks the static model."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    Contingent,
    Doubt,
    Finding,
    Fix,
    Observation,
    Outcome,
    Passed,
    Scope,
    Skip,
)
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.registry import rule_named
from opdoctor.probe.children import Run, last_lines
from opdoctor.probe.parallel import in_parallel

from ...knowledge.libraries import driver_symbols
from ..dependencies.link import DllLink, Link, plugin_links
from ..file.boards import BoardBackend
from . import say
from .attempts import can_run, is_stubbed, real_load, shared_loads
from .failures import (
    about_message,
    crash_finding,
    in_function,
    names_in,
    not_reached,
    rule_for_message,
)


def check_real_load(case: Case) -> Iterator[Outcome]:
    if case.libraries and not case.target.runs_code:
        yield Skip("static-mode", "load", say("static-mode"), undecided=False)
        return
    for library in (library for library in case.libraries if not can_run(case, library)):
        if not isinstance(case.backend_of(library), BoardBackend):  # That has a host of its own.
            yield Skip(
                "other-platform",
                "load",
                say("cannot-run-here", name=library.name),
                path=library.path,
            )
    runnable = [link for link in plugin_links(case) if can_run(case, link.library)]
    alone = [link.library for link in runnable if link.library not in shared_loads(case)]
    in_parallel(partial(real_load, case), alone, say("loading-all"))
    for link in runnable:
        if isinstance(run := real_load(case, link.library), Run):
            yield from _judge(case, link, run)
        else:
            yield Skip("probe-failed", "load", run, path=link.library.path)


def loader_errors(library: Library) -> Scope:
    return Scope([library.path], stops_loader=True)


def _observed(library: Library, run: Run) -> Iterator[Observation]:
    if run.result("load") is not None:
        yield Observation(loader_errors(library), True, say("overruled"))
    elif run.step("load") and run.error is None:
        yield Observation(loader_errors(library), False, say("loader-died", how=run.failure), ())
    elif run.step("load") and run.error:
        quote = say("loader-says", message=run.error)
        yield Observation(loader_errors(library), False, quote, names_in(run.error))


def _judge(case: Case, link: Link | DllLink, run: Run) -> Iterator[Outcome]:
    library, named = link.library, names_in(run.error or "")
    if not link.on_target and any(miss.name in named for miss in link.opening.misses):
        # That says nothing of the machine that it is meant for.
        yield _failure(case, link, run)
        return
    if run.result("load") is not None and is_stubbed(case, library):
        yield not_reached(library, "load")
        return
    yield from _observed(library, run)
    if run.obstacle and (case.package_of(library) or case.options.imports):
        # The import, which might have cured it or done without the library, was not seen.
        yield Doubt(loader_errors(library), run.obstacle)
    if run.succeeded:
        yield Passed("load")
        yield from _noise(library, run)
    elif run.obstacle:
        yield Skip("probe-failed", "load", run.obstacle, path=library.path)
    elif run.result("load") is not None:
        yield _failure(case, link, run)
    else:
        stopped = [not_reached(library, "load")]
        yield Contingent([loader_errors(library)], [_failure(case, link, run)], stopped)


def _failure(case: Case, link: Link | DllLink, run: Run) -> Outcome:
    """What the run shows by itself, for when no other check foresaw it."""
    library, step = link.library, run.failed_step
    if run.plugin_died and step:
        during = say("in-constructor") if step.name == "load" else in_function(step.subject)
        return crash_finding(case, library, run, during)
    if step is None or step.name != "load" or run.error is None:
        reason = say("probe-failed", name=library.name, reason=run.failure)
        return Skip("probe-failed", "load", reason, path=library.path)
    if any(driver_symbols(miss.name) for miss in link.opening.misses):
        reason = say("needs-driver", name=library.name)
        return Skip("no-driver", "load", reason, undecided=False, path=library.path)
    if not link.on_target:
        reason = say("fails-away", name=library.name, message=run.error)
        return Skip("runtime-not-found", "load", reason, path=library.path)
    if any(miss.name in names_in(run.error) for miss in link.opening.misses):
        return not_reached(library, "load")
    return _from_message(library, run.error)


def _noise(library: Library, run: Run) -> Iterator[Finding]:
    output = "".join(step.output for step in run.steps if step.name == "load")
    if lines := last_lines(output, 3):
        yield Finding(
            "prints-on-load",
            "load",
            say("prints", name=library.name),
            Fix(rule_named("prints-on-load").fix),
            library.name,
            library.path,
            tuple(say("it-printed", line=line) for line in lines),
            severity="note",
        )


def _from_message(library: Library, message: str) -> Finding:
    rule = rule_for_message(message) or rule_named("crash-on-load")
    return Finding(
        rule.id,
        "load",
        say("refused", name=library.name, cause=rule.title),
        Fix(rule.fix),
        library.name,
        library.path,
        (say("loader-says", message=message), say("model-missed-it")),
        about=about_message(message),
    )
