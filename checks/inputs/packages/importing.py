"""For a package, its own import is the truth."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from opdoctor.diagnosis.actions import Inquire
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Outcome, Passed, Scope, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package, folders_of, package_at
from opdoctor.probe.children import Run
from opdoctor.text import Text

from ...stages.dependencies.link import Link
from ...stages.load.attempts import can_run, has_started, import_run, run_listing
from ...stages.load.failures import about_message, rule_for_message
from . import say
from .wheels import is_for_elsewhere, refusal_of

if TYPE_CHECKING:
    from ...stages.dependencies.link import DllLink

_KILLED = -9


def check_imports(case: Case) -> Iterator[Outcome]:
    for package in packages_of(case):
        from .binaries import missing_binary

        run = import_of(case, package)
        if run and run.succeeded:
            yield Passed("load")
        elif finding := missing_binary(case, package, run):
            yield finding
        elif run:
            yield Contingent(
                [Scope([package.path, *paths_in(case, package)])], [_failed(case, package, run)]
            )
        elif run is None and case.target.runs_code and package.modules:
            yield Skip("package-not-imported", "load", say("not-imported", name=package.modules[0]))


def packages_of(case: Case) -> list[Package]:
    """Those given, and those of `--import`."""
    found = list(case.inputs.packages)
    for module in case.options.imports:
        if not any(module in package.modules for package in found):
            folders = folders_of(module, case.target.python)
            package = package_at(folders[0]) if folders else None
            found.append((package or Package(module, "", "", ()))._replace(modules=(module,)))
    return found


@fact
def import_of(case: Case, package: Package) -> Run | None:
    libraries = libraries_of(case, package)
    if refusal_of(case, package) or is_for_elsewhere(case, package):
        return None
    return (
        import_run(case, package)
        if not libraries or any(can_run(case, each) for each in libraries)
        else None
    )


@fact
def libraries_of(case: Case, package: Package) -> list[Library]:
    return [each for each in case.libraries if package.folder and package.holds(each.location)]


@fact
def loaded_by_import(case: Case, package: Package) -> set[Library]:
    run = import_of(case, package)
    seen = run.result("imported") if run else None
    loaded = set(seen["loaded"] if seen else ())
    return {each for each in libraries_of(case, package) if each.location in loaded}


@fact
def tried_by_import(case: Case, package: Package) -> set[Library]:
    """Those that Python opened for it, or that it speaks of. A runtime opens some unseen."""
    if (run := import_of(case, package)) is None:
        return set()
    opened = (run.result("imported") or {}).get("opened", ())
    said = " ".join([*opened, str(run.error), str(run.cause), *(each.output for each in run.steps)])
    words = set(re.findall(r"[\w.+-]*\w", said))
    return {each for each in libraries_of(case, package) if each.name in words}


def stopped_import(case: Case, package: Package, link: Link | DllLink) -> bool:
    """The import tried in vain this library, or one that is judged as its part."""
    failed = tried_by_import(case, package) - loaded_by_import(case, package)
    names = {link.library.name, *(each.name for each in link.repaired.closure)}
    return any(each.name in names for each in failed)


def paths_in(case: Case, package: Package) -> list[str]:
    """Of its libraries, the damaged ones too."""
    given = case.inputs.libraries
    return [each.path for each in given if package.folder and package.holds(each.location)]


def _failed(case: Case, package: Package, run: Run) -> Outcome:
    step, cause = run.failed_step, run.cause or ""
    name = step.subject if step else package.modules[0]
    absent = re.search(r"No module named '(\w+)'", cause)
    in_doubt = (each for each in case.backends if not has_started(case, package, each))
    starts = (run_listing(case, backend, ()) for backend in in_doubt)
    # pip would install what a wheel needs; and a framework that does not start is its own finding.
    if (
        not (run.error or (step and run.status is not None and run.status != _KILLED))
        or (absent and package.is_wheel)
        or any(start and start.result("runtime") is None for start in starts)
    ):
        return Skip(
            "package-not-imported", "load", say("import-stopped", name=name, reason=run.failure)
        )
    rule = rule_for_message(cause)
    if absent:
        rule_id, fix = "dependency-not-found", Fix(say("fix-module", module=absent[1]))
    elif package.folder and package not in case.inputs.packages:
        command = case.target.shell.line(["opdoctor", "check", package.folder])
        rule_id, fix = (
            rule.id if rule else "crash-on-load",
            Fix(say("fix-check-package"), actions=(Inquire(command),)),
        )
    else:
        rule_id, fix = (
            (rule.id, Fix(rule.fix))
            if rule
            else ("crash-on-load", Fix(say("fix-traceback", name=name)))
        )
    evidence: tuple[Text, ...] = (
        (say("first-cause", cause=" ".join(cause.split())),) if cause else ()
    )
    message = say("import-fails", name=name, reason=run.failure)
    return Finding(
        rule_id, "load", message, fix, name, package.path, evidence, about=about_message(cause)
    )
