"""Import the framework once, load the plugins into it, and tell how far that got."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Outcome, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run

from ..dependencies.binding import binds
from ..load import say as of_loading
from ..load.attempts import can_run, import_suffices, loads, plugins_of, real_load, run_listing
from ..load.failures import crash_finding, not_reached
from ..model.plugins import is_part_of_another
from ..run.control import broken_runtime
from . import say


class Listing(NamedTuple):
    run: Run
    loaded: tuple[Library, ...]
    """The plugins that were put to the framework, in that order."""
    plugins: list[Library]

    @property
    def is_complete(self) -> bool:
        """Every op that the application could have is in it."""
        return self.run.succeeded and len(self.loaded) == len(self.plugins)

    def added_by(self, library: Library) -> dict[str, Any] | None:
        return self.run.result("register", library.location)

    def was_loaded_before(self, library: Library) -> bool:
        """By an import or another plugin, so that what it registers is not put down to it."""
        return bool((self.run.result("load", library.location) or {}).get("was_loaded"))


@fact
def listing_of(case: Case, backend: Backend) -> Listing | None:
    plugins = plugins_of(case, backend)
    loaded = tuple(library for library in plugins if loads(case, library))
    if plugins and not loaded and not any(_stopped_before(case, each) for each in plugins):
        return None
    run = run_listing(case, backend, loaded)
    return Listing(run, loaded, plugins) if run else None


def report_progress(case: Case, backend: Backend) -> Iterator[Outcome]:
    if not case.target.runs_code:
        return
    if import_suffices(case, backend):
        yield Skip("ops-not-listed", "registration", of_loading("import-suffices"), undecided=False)
        return
    listing, runtime = listing_of(case, backend), case.runtime(backend)
    if listing and listing.run.result("runtime") is None:
        yield broken_runtime(backend, listing.run)
        return
    for library in plugins_of(case, backend):
        if listing and listing.added_by(library) is not None:
            continue  # The backend ticks the stage if the tables have gained something.
        if listing and (failure := _stopped_at(case, library, listing.run, backend)):
            yield failure
        elif runtime and not runtime.is_python_package:
            reason = say("needs-package", title=backend.title)
            yield Skip("ops-not-listed", "registration", reason, undecided=False)
        else:
            yield not_reached(library, "registration")


def is_part_of_runtime(case: Case, library: Library) -> bool:
    runtime = case.runtime_of(library)
    real = os.path.realpath(library.location)
    return runtime is not None and real.startswith(os.path.realpath(runtime.location) + os.sep)


def is_asked_for_ops(case: Case, backend: Backend) -> bool:
    return bool(case.options.backend or case.options.expected_ops or case.artifacts_of(backend))


def is_meant_to_register(case: Case, backend: Backend, library: Library) -> bool:
    """Not a helper of another plugin, a package's part or a Python module."""
    return backend.recognises(library) and not (
        library.is_python_module
        or case.package_of(library)
        or is_part_of_runtime(case, library)
        or is_part_of_another(case, library)
    )


def no_op_added(library: Library, undecided: bool) -> Skip:
    reason = say("no-op-added", name=library.name)
    return Skip("ops-not-listed", "registration", reason, undecided, library.path)


def _stopped_before(case: Case, library: Library) -> bool:
    """Whether its probe failed before the plugin was reached, so that the framework's start may."""
    run = real_load(case, library) if can_run(case, library) and binds(case, library) else None
    return isinstance(run, Run) and not (run.failed_step and run.failed_step.plugin)


def _stopped_at(case: Case, library: Library, run: Run, backend: Backend) -> Outcome | None:
    loads_begun = [step.subject for step in run.steps if step.name == "load"]
    if not (run.failed_step and run.failed_step.plugin and loads_begun[-1:] == [library.location]):
        return None
    if run.plugin_died:
        during = say("inside", title=backend.title)
        return crash_finding(case, library, run, during, also_fails=("registration",))
    if finding := backend.explain_refusal(library, run):
        return finding
    reason = say("not-listed", name=library.name, title=backend.title, reason=run.failure)
    return Skip("ops-not-listed", "registration", reason, path=library.path)
