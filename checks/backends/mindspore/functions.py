"""The functions that MindSpore looks up in an aot library."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Definition
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.files import encoded
from opdoctor.text import Text, some

from ...stages.load.entry_points import found_as, offers, trace_of, why_not_offered
from ...stages.load.failures import not_reached
from ...stages.model.unresolved import nearest_name
from . import say
from .kernels import (
    HELPERS,
    Kernel,
    aot_libraries,
    c_functions,
    expected_names,
    kernel_names,
    kernels,
)
from .naming import misnamed, missing, name_one, unless_faulty

# How each helper's parameters begin. A function of the same name with others is the kernel's own.
_PARAMETERS = {
    "Init": "(int*, long**, ",
    "InferShape": "(int*, long**, ",
    "InferType": "(std::vector<",
}


def check_functions(case: Case) -> Iterator[Outcome]:
    libraries, found = aot_libraries(case), kernels(case)
    if faults := [fault for kernel in found for fault in _faults(case, kernel)]:
        yield from faults
    elif found:
        not_called = Skip("kernel-not-called", "run", say("not-called"), undecided=False)
        library, name, is_asked = found[0]
        names = [each.name for each in found]
        model = Passed("model") if is_asked else name_one(names, f"{library.path}:{name}")
        yield unless_faulty(
            case, Passed("registration"), model, *[not_called] * (not case.options.call)
        )
    elif libraries and not any(map(c_functions, libraries)):
        first, fix = libraries[0], say("fix-nothing-exported")
        message = say("nothing-exported", library=first.name)
        yield missing(first.path, first.name, message, fix, say("fetch-fails"))
    elif expected_names(case) and not (case.inputs.libraries or case.inputs.artifacts):
        yield Skip("ops-not-listed", "model", say("no-library", names=some(expected_names(case))))


def _faults(case: Case, kernel: Kernel) -> Iterator[Finding | Skip]:
    library, name = kernel.library, kernel.name
    if not (name and offers(case, library, name)):
        trace = trace_of(library, name) if name else None
        yield _unreachable(library, name, trace, say("fetch-fails")) if trace else _absent(kernel)
        if trace and kernel.is_asked:
            yield not_reached(library, "model")
    for helper in HELPERS if name else ():
        trace = None if offers(case, library, name + helper) else trace_of(library, name + helper)
        if trace and (confidence := _meant_as_helper(library, name, helper, trace)):
            yield _unreachable(library, name + helper, trace, say(f"without-{helper}"), confidence)


def _unreachable(
    library: Library,
    name: str,
    trace: Definition,
    symptom: Text,
    confidence: Confidence = "confirmed",
) -> Finding:
    rule, evidence = why_not_offered(name, trace), (*found_as(name, trace), symptom)
    is_only_mangled = rule == "extern-c-mismatch" and trace.exported
    fix = Fix(say("fix-extern-c" if is_only_mangled else "fix-export", name=name))
    message = say(f"function-{rule}", library=library.name, name=name)
    return Finding(rule, "load", message, fix, name, library.path, evidence, confidence=confidence)


def _meant_as_helper(
    library: Library, kernel: str, helper: str, trace: Definition
) -> Confidence | None:
    """How surely a function that MindSpore cannot reach was meant for it; None if it was not."""
    assert library.elf is not None
    if trace.name != encoded(kernel + helper):
        # `static` says that it is not meant for MindSpore.
        if _PARAMETERS[helper] not in demangle(trace.name) or trace.name.startswith(b"_ZL"):
            return None
        return "confirmed" if helper == "Init" else "likely"
    if trace.exported:
        return None
    # In C, a static function that the kernel calls itself looks the same.
    suffixes = {file.rpartition(".")[2] for file in library.elf.source_files() - {"crtstuff.c"}}
    is_cxx = "c" not in suffixes and not suffixes.isdisjoint(("cc", "cpp", "cxx"))
    return "likely" if is_cxx else "possible"


def _absent(kernel: Kernel) -> Finding:
    library, name = kernel.library, kernel.name
    exported = c_functions(library)
    evidence = [say("c-functions", names=some(exported, 12)), say("fetch-fails")]
    if near := nearest_name(name, kernel_names(library)):
        return misnamed(library.path, name, near, near, *evidence)
    message = say("missing", library=library.name, name=name) if name else say("no-name")
    fix = say("fix-missing" if exported else "fix-nothing-exported")
    if name + "Init" not in exported and any(name + helper in exported for helper in HELPERS):
        evidence.append(say("ascend-inference"))
        return missing(library.path, name, message, fix, *evidence, confidence="possible")
    return missing(library.path, name, message, fix, *evidence)
