"""Judge each given file on its own, and against the target's platform."""

from __future__ import annotations

import os
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Passed
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.loadable import Defect
from opdoctor.target.system import System, libc_of

from . import say
from .boards import BoardBackend
from .defects import describe


def check_files(case: Case) -> Iterator[Outcome]:
    yield Passed("file")
    for defect in case.inputs.damaged_models:
        yield defective("not-a-model", defect.path, defect)
    for library in case.inputs.libraries:
        if library.defect:
            yield defective("not-a-library", library.path, library.defect)
        elif mismatch := (
            _against_board(case, library)
            if case.meant_for_elsewhere(library)
            else platform_mismatch(case, library)
        ):
            yield mismatch


def platform_mismatch(case: Case, library: Library) -> Finding | None:
    return _against_target(case, library) or _against_board(case, library)


def _against_board(case: Case, library: Library) -> Finding | None:
    backend = case.backend_of(library)
    return backend.mismatch(case, library) if isinstance(backend, BoardBackend) else None


def _against_target(case: Case, library: Library) -> Finding | None:
    system = case.target.system or case.target.windows
    image = library.elf if case.target.system else library.pe
    if system is None or (image and library.pe and library.pe.is_managed):
        return None
    if image is None:
        cpus = "+".join(each.machine.cpu for each in library.images)
        rule, built = "wrong-platform", f"{library.images[0].platform} {cpus}"
    elif image.machine != system.machine:
        rule, built = "wrong-architecture", str(image.machine)
    elif not (isinstance(system, System) and library.elf):
        return None
    else:
        libc = libc_of(library.elf)
        # musl also answers to glibc's names, so there the symbols decide.
        if libc in (None, system.libc) or (libc, system.libc) == ("glibc", "musl"):
            return None
        rule = "wrong-platform"
        built = "Android (bionic)" if libc == "bionic" else f"Linux ({libc})"
    message = say("other-platform", name=library.name, built=built, target=system.description)
    evidence = [say("cpu-reads-as-missing")] if rule == "wrong-architecture" else []
    fix = Fix(say("fix-other-platform", target=system.description))
    if case.target.windows:
        evidence = [say("error-193")]
        if image:
            fix = Fix(say("fix-other-cpu-dll", target=system.machine, built=built))
    return Finding(rule, "file", message, fix, library.name, library.path, tuple(evidence))


def defective(key: str, path: str, defect: Defect) -> Finding:
    rule, what, fix = describe(defect)
    name = os.path.basename(path)
    if key == "not-a-model":
        rule = "corrupt-or-placeholder-file"
    return Finding(rule, "file", say(key, name=name, what=what), fix, name, path)
