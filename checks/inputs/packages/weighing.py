"""How much a fault in one library means for its package."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    BEFORE_REGISTRATION,
    Contingent,
    Doubt,
    Finding,
    Fix,
    Outcome,
    SameFault,
    Scope,
    Skip,
)
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package
from opdoctor.loader.binding import static_tls_costs
from opdoctor.probe.children import Run

from ...stages.dependencies.binding import binds
from ...stages.dependencies.link import link_of, plugin_link
from ...stages.load.attempts import is_asked_for_ops, is_released, loads, real_load
from ...stages.load.failures import about_message
from ...stages.load.module_names import misnamed_module
from ...stages.symbols.module_tag import other_python_module
from . import say
from .importing import import_of, libraries_of, paths_in, stopped_import
from .loading_code import catches_failure, loads_under_name
from .requirements import pins_its_framework
from .roles import does_the_job, excuses, framework_pins
from .variants import choices_in, weigh_variants

_OF_THE_WHOLE = (
    "framework-version-skew",
    "cpu-gpu-build-mismatch",
    "python-version-mismatch",
    "wrong-architecture",
    "wrong-platform",
)
# What an import can cure, by loading a library first; optional parts fail this way too.
_UP_TO_THE_HOST = (
    "dependency-not-found",
    "missing-link-library",
    "undefined-symbol",
    "toolkit-version-mismatch",
)
_OF_ONE_DEPENDENCY = (*_UP_TO_THE_HOST, "corrupt-or-placeholder-file", "driver-missing-or-too-old")


def check_what_each_library_means(case: Case) -> Iterator[Outcome]:
    by_design = [each for library in case.libraries for each in _by_design(case, library)]
    yield from by_design
    if case.options.imports and not case.target.runs_code:
        loose = [each.path for each in case.libraries if not _is_as_made(case, each)]
        yield _import_decides(Scope(loose, _UP_TO_THE_HOST))
    for package in case.inputs.packages:
        paths, run = paths_in(case, package), import_of(case, package)
        met = _met_by(case, package, run) if run and not run.succeeded else []
        needed = does_the_job(case, package) if run and run.succeeded else []
        foremost = met or [Scope([each.path for each in _main(case, package, needed)])]
        weighed = [*weigh_variants(case, package), *excuses(case, package)]
        yield from weighed
        if is_released(case, package):
            yield _behind_the_wrong_wheel(paths, met)
        yield SameFault(Scope(paths, _OF_THE_WHOLE, at_least="warning"), False, foremost)
        # With a copy at hand, the import may supply one library and not another.
        curable = Scope(has_remedy=True, at_least="note")
        yield SameFault(
            Scope(paths, _OF_ONE_DEPENDENCY, at_least="note", but_not=[curable]), True, met
        )
        if not case.target.runs_code:
            excused = [each.scope for each in (*by_design, *weighed) if isinstance(each, Doubt)]
            yield from _without_import(case, package, excused)
        elif run and not run.succeeded:
            yield _behind_another_fault(paths, met, run)
        elif run and not is_asked_for_ops(case):
            why = say("imports-without-it", name=package.modules[0])
            readable = [
                each.path
                for each in libraries_of(case, package)
                if each not in needed
                and not any(backend.stops_on(case, each) for backend in case.backends)
            ]
            yield Doubt(Scope(readable, stages=BEFORE_REGISTRATION), why, confidence="confirmed")


def advise_from_import(case: Case, finding: Finding) -> Advice | None:
    if (library := case.library_at(finding.path)) is None:
        return None
    if finding.subject.startswith("PyInit_") and _is_renamed_on_purpose(case, library):
        return Advice(Fix(say("nothing-to-do")))
    package = case.given_package_of(library)
    run = import_of(case, package) if package and finding.severity == "error" else None
    if not (package and run):
        return None
    name = package.modules[0]
    if not run.succeeded:
        return Advice(evidence=[say("import-fails", name=name, reason=run.failure)])
    is_hidden = library in does_the_job(case, package)
    return Advice(evidence=[say("import-hides-it", name=name, library=library.name)] * is_hidden)


def _by_design(case: Case, library: Library) -> Iterator[Doubt]:
    """What looks like a fault, and is how its package loads it."""
    if _is_renamed_on_purpose(case, library):
        misnamed = Scope(
            [library.path], ["entry-point-missing"], subject="PyInit_", at_least="note"
        )
        is_told = not _is_as_made(case, library)
        yield Doubt(misnamed, say("loaded-under-own-name"), "note" if is_told else None)
    if note := _cured_by_import(case, library):
        standing = Scope(at_least="warning")
        overruled = Scope([library.path], _UP_TO_THE_HOST, at_least="note", but_not=[standing])
        yield Doubt(overruled, None, None, adds=[] if _is_as_made(case, library) else [note])


def _behind_the_wrong_wheel(paths: list[str], met: list[Scope]) -> Contingent:
    """Another wheel has other files, so the names that these lack besides are of no interest."""
    unbound = Scope(
        paths, ("missing-link-library", "undefined-symbol"), at_least="note", but_not=met
    )
    return Contingent([Scope(paths, _OF_THE_WHOLE)], beside=[Doubt(unbound, None, None)])


def _main(case: Case, package: Package, needed: list[Library]) -> list[Library]:
    """The one to name, of many that fail alike: the others usually add to its name."""
    failing = needed or [each for each in libraries_of(case, package) if not binds(case, each)]
    return sorted(failing, key=lambda each: len(each.name.partition(".")[0]))[:1]


def _is_as_made(case: Case, library: Library) -> bool:
    """Its user has no use for a note on how the package loads it."""
    package = case.given_package_of(library)
    return package is not None and is_released(case, package)


def _is_renamed_on_purpose(case: Case, library: Library) -> bool:
    package = case.package_of(library) if misnamed_module(case, library) else None
    return package is not None and loads_under_name(case, package, library)


def _cured_by_import(case: Case, library: Library) -> Finding | None:
    """A note in place of the static findings that a load after the import has overruled."""
    if not case.target.runs_code or plugin_link(case, library) is None or binds(case, library):
        return None
    package = case.package_of(library)
    modules = (*case.options.imports, *(package.modules if package else ()))
    run = real_load(case, library) if modules and loads(case, library) else None
    if not (isinstance(run, Run) and run.step("import", modules[0])):
        return None
    message = say("loads-after-import", library=library.name, name=modules[0])
    fix = Fix(say("fix-import-first", name=modules[0]))
    return Finding(
        "framework-not-imported-first",
        "symbols",
        message,
        fix,
        modules[0],
        library.path,
        severity="note",
    )


def _without_import(case: Case, package: Package, excused: list[Scope]) -> Iterator[Outcome]:
    """Only an import can show whether it cures a fault, or whether the library is optional."""
    libraries = libraries_of(case, package)
    for library in (each for each in libraries if _may_fail(case, each)):
        # One that pins its framework needs its binary, even if it hides the loader's error.
        is_apart = not all(each.is_met for each in framework_pins(case, library))
        is_needed = is_apart or is_asked_for_ops(case) or pins_its_framework(case, library)
        if not is_needed and catches_failure(case, package, library):
            yield _import_decides(Scope([library.path], but_not=excused))
    curable = Scope([each.path for each in libraries], _UP_TO_THE_HOST, but_not=excused)
    has_sound_part = any(binds(case, each) for each in libraries)
    yield _import_decides(curable._replace(has_remedy=not has_sound_part))
    yield Contingent(
        [Scope(rules=_OF_THE_WHOLE, but_not=excused)], beside=[_import_decides(curable)]
    )


def _may_fail(case: Case, library: Library) -> bool:
    """It spares a sound package the reading of its sources."""
    link, backend = link_of(case, library), case.backend_of(library)
    if link is None or not (link.on_target and binds(case, library)):
        return link is not None or not library.elf
    wants_stack = any(each.image.wants_executable_stack for each in link.repaired.fresh)
    is_misnamed = misnamed_module(case, library) or other_python_module(case, link)
    return bool(
        wants_stack
        or is_misnamed
        or static_tls_costs(link.repaired)
        or (backend and backend.entry_points)
    )


def _import_decides(scope: Scope) -> Doubt:
    skip = Skip("package-not-imported", "dependencies", say("import-decides"))
    return Doubt(scope._replace(stages=BEFORE_REGISTRATION), say("import-may-cure"), adds=[skip])


def _met_by(case: Case, package: Package, run: Run) -> list[Scope]:
    """The findings about what the import's error says is missing, or about who needs that."""
    said = f"{run.error} {run.cause}"
    missing = about_message(said).library
    named = [each for each in case.libraries if each.name in said and each.name != missing]
    names = [each.name for each in named]
    # The error speaks of a library that was found, so not of one who misses that library.
    miss_it = Scope(subject="|".join(f"{re.escape(name)}$" for name in names) or "(?!)")
    # It tries one build after another, and may tell of any.
    builds = [
        build
        for choice in choices_in(case, package)
        if any(stopped_import(case, package, link) for each in choice.builds for link in each.links)
        for build in choice.chosen
    ]
    # Windows' error may name no file.
    dlls = (plugin_link(case, each) for each in libraries_of(case, package) if each.pe)
    stopped = [each.library.path for each in dlls if each and stopped_import(case, package, each)]
    return [
        Scope(stopped),
        Scope([path for each in builds for path in each.paths], but_not=[miss_it]),
        Scope(names=[missing] if missing else []),
        Scope(names=names, but_not=[miss_it]),
        Scope([each.path for each in named]),
    ]


def _behind_another_fault(paths: list[str], met: list[Scope], run: Run) -> Contingent:
    """The import met another fault before it might load what is missing, or do without it."""
    unmet = Scope(paths, _UP_TO_THE_HOST, but_not=met)
    blamed = Scope(names=about_message(run.cause or "").symbols)
    scopes = [
        unmet._replace(stages=["dependencies"]),
        unmet._replace(has_remedy=True, but_not=[*met, blamed]),
    ]
    causes = [Scope(but_not=[Scope(rules=_UP_TO_THE_HOST)]), *met]
    return Contingent(causes, beside=[Doubt(each, say("import-may-cure")) for each in scopes])
