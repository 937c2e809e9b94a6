"""Compare the architectures that were compiled with the devices."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.gpu_code import Container, GpuCode
from opdoctor.text import Text, sentences, some

from ...knowledge.versions import numbers
from . import say
from .builds import GpuBuild, architectures_of, build_of, gpu_build
from .compatibility import (
    FIRST_CUDA_SHARED_WITH_JETSON,
    capability,
    crosses_to_jetson,
    runs_on,
    serves,
)
from .devices import Device, devices
from .subjects import Part, dependencies_of, devices_for, parts_of, would_use_local_gpu


def check_architectures(case: Case) -> Iterator[Outcome]:
    libraries = [library for library in case.libraries if library.elf or library.pe]
    parts = [part for library in libraries for part in parts_of(case, library)]
    with_kernels = [part for part in parts if part.build.may_have_kernels]
    for part in with_kernels:
        assert part.build.code is not None
        yield from _compare(case, part, part.build.code)
    if libraries and not with_kernels:
        ranked = sorted(libraries, key=lambda library: gpu_build(case, library).code is None)
        yield from _without_kernels(case, ranked[0])


def shown(device: Device) -> Text:
    if device.name == device.arch:
        return say("bare-device", arch=device.arch)
    return say("named-device", name=device.name, arch=device.arch)


def _compare(case: Case, part: Part, code: GpuCode) -> Iterator[Outcome]:
    build, wanted = part.build, devices_for(case, part.library, code.toolkit)
    known = {device.arch: device for device in wanted if device.arch}
    if not code.complete:
        is_asked = bool(case.options.gpu_archs)
        yield Skip("gpu-code-unread", "run", say("code-unread", name=part.name), is_asked)
        return
    if not known:
        key = "device-unknown" if wanted else "no-device"
        reason = say(key, name=part.name, architectures=some(build.architectures, 20))
        yield Skip("no-gpu", "run", reason, undecided=False)
        return
    yield Passed("run")
    # Of several GPUs in a machine, one may only drive the screen.
    has_other_gpu = not case.options.gpu_archs and any(
        device.arch is None or build.serves(device.arch) is not False for device in wanted
    )
    for arch, device in known.items():
        answers = {each: serves(each, arch, build.cuda) for each in set(build.kernels)}
        if None in answers.values():
            listed = some(build.architectures, 20)
            reason = say("fit-unknown", name=part.name, architectures=listed, device=shown(device))
            yield Skip("gpu-arch-unknown", "run", reason, path=part.library.path)
        lacking = [each for each in build.kernels if answers[each] is False]
        if not lacking:
            continue
        if len(lacking) < len(build.kernels):
            yield _not_compiled(part, code, device, arch, say("may-choose"), lacking)
        elif has_other_gpu:
            yield _not_compiled(part, code, device, arch, say("other-gpu-served"))
        else:
            sibling = _alternative(case, part, arch)
            excuse = say("sibling-serves", name=sibling) if sibling else None
            yield _not_compiled(part, code, device, arch, excuse)


def _not_compiled(
    part: Part,
    code: GpuCode,
    device: Device,
    arch: str,
    excuse: Text | None,
    lacking: Sequence[Container] = (),
) -> Finding:
    """With an `excuse`, the program may never ask this device for what is lacking."""
    evidence = [say("holds", name=part.name, architectures=some(part.build.architectures, 20))]
    confidence: Confidence = "confirmed"
    if device.toolkit != code.toolkit:
        evidence.append(say("other-maker", built=code.toolkit, needed=device.toolkit))
        fix = say("fix-other-maker", toolkit=device.toolkit)
    elif code.toolkit == "CUDA":
        evidence += [*_cuda_rules(part.build, arch), say("cuda-symptom")]
        # Without its minor release, the toolkit may be one whose code a Jetson runs.
        cuda = part.build.cuda
        may_be_shared = len(cuda) < 2 and cuda == FIRST_CUDA_SHARED_WITH_JETSON[: len(cuda)]
        if may_be_shared and any(
            serves(each, arch, FIRST_CUDA_SHARED_WITH_JETSON) for each in part.build.kernels
        ):
            confidence = "likely"
        fix = _cuda_fix(part.build, capability(arch))
    else:
        processor = arch.partition(":")[0]
        if any(runs_on(each, processor) for each in part.build.architectures):
            evidence.append(say("features-differ"))
        evidence.append(say("hip-symptom"))
        needs_dtk = processor in say.tables["dtk_targets"]
        fix = sentences(say("fix-hip", arch=processor), say("fix-dtk") if needs_dtk else None)
    key, total = "partly-compiled" if lacking else "not-compiled", len(part.build.kernels)
    message = say(key, name=part.name, device=shown(device), count=len(lacking), total=total)
    if lacking:
        evidence = [say("others-hold", architectures=some(architectures_of(lacking), 20))]
    return Finding(
        "gpu-arch-not-compiled",
        "run",
        message,
        Fix(fix),
        arch,
        part.library.path,
        (*evidence, excuse) if excuse else tuple(evidence),
        "warning" if excuse else "error",
        confidence,
    )


def _cuda_rules(build: GpuBuild, device: str) -> Iterator[Text]:
    architectures = build.architectures
    if any(arch[-1].isdigit() for arch in architectures):
        yield say("plain-rule")
    if any(arch.endswith(("a", "f")) for arch in architectures):
        yield say("suffix-rule")
    if any(crosses_to_jetson(arch, device) for arch in architectures):
        yield say("jetson-rule")
    if any(each.objects for each in build.kernels):
        yield say("relink-rule")


def _cuda_fix(build: GpuBuild, number: int) -> Text:
    fix = say("fix-cuda", number=number, dotted=f"{number // 10}.{number % 10}")
    built = build.cuda
    first, dropped = (say.tables[table].get(str(number)) for table in ("added_in", "dropped_in"))
    if built and dropped and built >= numbers(dropped):
        return sentences(fix, say("fix-older-cuda", number=number, release=dropped))
    if first and built < numbers(first):
        return sentences(fix, say("fix-newer-cuda", number=number, release=first))
    return fix


def _alternative(case: Case, part: Part, arch: str) -> str | None:
    """A library that serves the device, where the plugin or its Python package may choose it."""
    folder = os.path.dirname(part.library.location)
    in_package = any(os.path.isfile(f"{folder}/{up}/__init__.py") for up in (".", ".."))
    libraries = case.libraries if in_package else [part.library]
    others = (other for library in libraries for other in parts_of(case, library))
    return next((other.name for other in others if other.build.serves(arch)), None)


def _without_kernels(case: Case, library: Library) -> Iterator[Finding]:
    """Never an error: an op may work on the host, or call a library that has the kernels."""
    build, runtime = gpu_build(case, library), case.runtime_of(library)
    is_asked = bool(case.options.gpu_archs)
    has_gpu = runtime and runtime.toolkit and would_use_local_gpu(case, library) and devices(case)
    if not (is_asked or build.code or has_gpu):
        return
    evidence = [say("no-kernels-compiled" if build.code else "no-gpu-section", name=library.name)]
    carriers = [
        loaded.name
        for loaded in dependencies_of(case, library)
        if build_of(case, loaded.image).may_have_kernels
    ]
    if carriers:
        evidence.append(say("kernels-elsewhere", names=some(carriers)))
    yield Finding(
        "gpu-arch-not-compiled",
        "run",
        say("no-gpu-code", name=library.name),
        Fix(say("fix-no-kernels" if build.code else "fix-no-gpu-code")),
        library.name,
        library.path,
        tuple(evidence),
        severity="warning" if is_asked else "note",
    )
