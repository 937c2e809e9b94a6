"""A module that was built for another NumPy. It passes dlopen, and fails as it initializes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Confidence, Doubt, Finding, Fix, Outcome, Scope, Severity
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package, package_at
from opdoctor.formats.files import matching
from opdoctor.target.distributions import distribution_holding
from opdoctor.text import Text, some

from ...knowledge.versions import numbers
from ...stages.load.attempts import import_run
from . import say
from .importing import import_of, libraries_of, packages_of

# Both are in `import_array`, the second from NumPy 2's headers on.
_IMPORTS_ARRAY, _OF_NUMPY_2 = b"module compiled against ABI version", b"numpy._core"


def check_numpy(case: Case) -> Iterator[Outcome]:
    """Only what an import shows makes it an error, since a module may call NumPy late or never."""
    old = [each for each in case.libraries if _is_for_numpy_1(case, each)]
    for package in packages_of(case):
        own = [each for each in libraries_of(case, package) if each in old]
        old = [each for each in old if each not in own]
        run = import_of(case, package)
        said = f"{run.error}\n{run.cause}\n{run.output}" if run and not run.succeeded else ""
        if run and re.search(say.tables["numpy_errors"], said) and _installed(case):
            name = package.modules[0]
            failure = say("import-fails", name=name, reason=run.failure)
            yield _finding(case, name, package.path, own, failure)
            if any(
                e.location == package.folder for e in filter(None, map(case.runtime, case.backends))
            ):
                yield Doubt(Scope(rules=["runtime-broken"]), None, None)
        elif run and (finding := _started_without_numpy(case, package, own)):
            yield finding
        elif own:
            yield _finding(case, own[0].name, package.path, own)
    for library in old:
        yield _finding(case, library.name, library.path, [library])
    yield from _in_runtimes(case)


def _started_without_numpy(case: Case, package: Package, old: Sequence[Library]) -> Finding | None:
    """Its module says so and goes on, and the first array then ends the process."""
    run = import_run(case, package) if old else None
    printed = "\n".join(step.output for step in run.steps) if run else ""
    if run is None:
        return None
    started = (run.result("imported") or {}).get("modules", ())
    complaints = re.findall(r".*(?:_ARRAY_API not found|compiled using NumPy 1\.x).*", printed)
    # PyTorch calls NumPy from a library that its module links.
    is_its_own = any(each.name in started or not each.is_python_module for each in old)
    if not (complaints and is_its_own):
        return None
    name = package.modules[0]
    return _finding(
        case, name, package.path, old, say("import-prints", name=name, line=complaints[-1])
    )


def _in_runtimes(case: Case) -> Iterator[Finding]:
    """A plugin's runtime can be in that state too. The frameworks refuse or warn by themselves."""
    for backend in case.backends if case.target.runs_code else ():
        runtime = None if backend.listing_script else case.runtime(backend)
        package = package_at(runtime.location) if runtime else None
        if package and not any(each.holds(package.folder) for each in case.inputs.packages):
            paths = matching(package.folder, "*.cpython-*.so") + matching(
                package.folder, "*/*pybind*.so"
            )
            modules = (Library(path, path, case.target.files.image(path)) for path in paths)
            old = [each for each in modules if _is_for_numpy_1(case, each)]
            yield from filter(None, [_started_without_numpy(case, package, old)])


@fact
def _installed(case: Case) -> str | None:
    python = case.target.python
    found = python.find("numpy-[0-9]*.dist-info") if python else []
    return found[-1].rpartition("numpy-")[2].removesuffix(".dist-info") if found else None


def _is_for_numpy_1(case: Case, library: Library) -> bool:
    if not (library.elf and library.imports_any(b"PyCapsule_GetPointer")):
        return False
    if case.meant_for_elsewhere(library) or numbers(_installed(case)) < (2,):
        return False
    return library.elf.data.find(_IMPORTS_ARRAY) >= 0 > library.elf.data.find(_OF_NUMPY_2)


def _finding(case: Case, name: str, path: str, old: Sequence[Library], *seen: Text) -> Finding:
    """`seen` is what an import showed."""
    message = say("for-numpy-1" if old else "other-numpy", name=name, installed=_installed(case))
    fix, evidence = Fix(say("fix-other-numpy", name=name)), seen
    if old:
        from ...knowledge.cures import for_numpy_1

        wheel = distribution_holding(old[0].location)
        fix = for_numpy_1(wheel.name if wheel and wheel.is_prebuilt else None)
        evidence = (
            say("numpy-1-headers", names=some(dict.fromkeys(each.name for each in old))),
            *seen,
        )
    weight: tuple[Severity, Confidence] = ("error", "confirmed") if seen else ("warning", "likely")
    return Finding("framework-version-skew", "load", message, fix, "numpy", path, evidence, *weight)
