"""Compare the toolkit that a plugin was built with against the driver's and the framework's."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.backend import Toolkit
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Scope, Severity, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.gpu_code import Container
from opdoctor.text import Text

from ...knowledge.libraries import toolkit_of_soname
from ...knowledge.versions import dotted, numbers
from ...stages.dependencies.device_builds import toolkit_clash
from . import say
from .builds import GpuBuild, gpu_build
from .compatibility import capability, runs_on, serves
from .coverage import shown
from .devices import Driver, driver
from .releases import cuda_of_ptx, cuda_served_at_least, first_driver_for
from .subjects import devices_for, would_use_local_gpu


def check_driver(case: Case) -> Iterator[Finding | Skip]:
    for library in case.libraries:
        build = gpu_build(case, library)
        is_cuda = build.toolkit and build.toolkit.name == "CUDA"
        if is_cuda and would_use_local_gpu(case, library) and (found := driver(case)):
            yield from _against_driver(case, library, build, found)


def check_framework_toolkit(case: Case) -> Iterator[Contingent]:
    """Never an error: two toolkits can share a process, and a missing one has its own finding."""
    for library in case.libraries:
        if finding := _against_framework(case, library):
            yield Contingent([Scope([library.path], stages=["dependencies"])], [finding])


def _against_framework(case: Case, library: Library) -> Finding | None:
    backend, runtime = case.backend_of(library), case.runtime_of(library)
    if not (backend and runtime and (image := library.elf or library.pe)):
        return None
    build = gpu_build(case, library)
    severity: Severity = "note"
    if runtime.cpu_only and build.may_have_kernels:
        rule, evidence = "cpu-gpu-build-mismatch", say("cpu-build-at", path=runtime.location)
        message = say("kernels-unused", name=library.name, title=backend.title)
        fix = say("fix-kernels-unused", title=backend.title)
    elif (
        build.toolkit and runtime.toolkit and (clash := toolkit_clash(case, library, build.toolkit))
    ):
        rule, (message, fix) = "toolkit-version-mismatch", clash
        is_static = not any(map(toolkit_of_soname, image.needed))
        same_maker = build.toolkit.name == runtime.toolkit.name
        consequence = "own-cudart" if is_static else "two-runtimes"
        evidence = say(consequence if same_maker else "other-makers-memory")
        severity = "note" if is_static and same_maker else "warning"
    else:
        return None
    return Finding(
        rule, "dependencies", message, Fix(fix), library.name, library.path, (evidence,), severity
    )


def _against_driver(
    case: Case, library: Library, build: GpuBuild, found: Driver
) -> Iterator[Finding | Skip]:
    assert build.toolkit is not None
    wanted = devices_for(case, library, "CUDA")
    # With no device, or a named one, the plugin runs on another machine with its own driver.
    runs_on_it = bool(wanted) and not case.options.gpu_archs
    if found.cuda is None:
        if runs_on_it and build.cuda > cuda_served_at_least(found.version):
            built = _named(build.toolkit)
            reason = say("driver-unknown", name=library.name, built=built, version=found.version)
            yield Skip("gpu-driver-unknown", "run", reason, path=library.path)
        return
    major, newest = build.cuda[0], numbers(found.cuda)

    def too_old(
        message: Text, needed: tuple[int, ...], symptom: Text, fix: Text, is_partial: bool = False
    ) -> Finding:
        evidence = [say("driver-serves", path=found.source, cuda=found.cuda), symptom]
        if branch := first_driver_for(needed):
            evidence.append(say("first-driver", cuda=dotted(needed), branch=branch))
        return Finding(
            "driver-missing-or-too-old",
            "run",
            message,
            Fix(fix),
            library.name,
            library.path,
            tuple(evidence),
            severity="note" if not runs_on_it else "warning" if is_partial else "error",
            confidence="confirmed" if case.target.runs_code else "likely",
        )

    # Within a major release, a driver runs the machine code of later toolkits too.
    if major > newest[0]:
        built = _named(build.toolkit)
        message = say("driver-too-old", name=library.name, built=built, cuda=found.cuda)
        fix = say("fix-driver", major=newest[0])
        yield too_old(message, (major, 0), say("driver-symptom"), fix)
        return
    for device in wanted:
        if device.arch and (needs := _needs_for_ptx(build, device.arch)) and max(needs) > newest:
            message = say("ptx-too-new", name=library.name, device=shown(device))
            fix = say("fix-ptx", number=capability(device.arch))
            is_partial = min(needs) <= newest or len(wanted) > 1
            yield too_old(message, max(needs), say("ptx-symptom"), fix, is_partial)


def _needs_for_ptx(build: GpuBuild, arch: str) -> list[tuple[int, int]]:
    """For each container that serves the device, the CUDA that the driver must know to do so."""

    def needs(container: Container) -> tuple[int, int]:
        codes = [code for code in container.codes if runs_on(code.arch, arch, build.cuda)]
        if not codes:
            return max(map(needs, container.objects or ()))
        return min(cuda_of_ptx(code.ptx_version) if code.ptx_version else (0, 0) for code in codes)

    return [needs(each) for each in build.kernels if serves(each, arch, build.cuda)]


def _named(toolkit: Toolkit) -> str:
    return " ".join(toolkit)
