"""Two DLLs for one job: System32's copy beside a newer one, or two OpenMP runtimes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome
from opdoctor.formats.files import matching
from opdoctor.formats.pe import Export, PeImage
from opdoctor.loader.objects import Loaded
from opdoctor.shells import POWERSHELL
from opdoctor.text import Text, sentences

from ....knowledge.libraries import driver_symbols, is_compiler_library, is_system_library
from ....knowledge.versions import dotted
from .. import say
from ..link import DllLink
from ..tree import how_found
from .copies import copies_of
from .hosts import conda_prefix, may_change
from .latent import unless_it_crashed

_FORK_CALL = b"__kmpc_fork_call"


def shadowing(
    case: Case, link: DllLink, chosen: Loaded[PeImage], better: str
) -> tuple[tuple[Text, Text], Fix]:
    """The evidence and the fix for a copy that beats a better one."""
    is_held = chosen not in link.repaired.fresh
    how = say("in-the-host") if is_held else how_found(chosen.place)
    evidence = say("chosen-copy", path=chosen.path, how=how), say("better-dll", path=better)
    if is_held:
        return evidence, Fix(say("fix-held-copy", name=chosen.name, path=chosen.path))
    first = say("fix-load-first", call=f"ctypes.WinDLL({case.target.files.as_spelt(better)!r})")
    program = link.opening.process.windows.program
    folder = os.path.dirname(
        program if program and link.order == "standard" else link.library.location
    )
    text = say("fix-copy-beside", name=chosen.name, folder=folder)
    text = text if case.target.named_host else sentences(first, text)
    # A file that is there already may be another library's, so it is not overwritten.
    if os.path.dirname(chosen.path) == folder:
        return evidence, Fix(say("fix-replace-copy", path=chosen.path))
    if not may_change(case, link.library.location):
        return evidence, Fix(text)
    copy = ["Copy-Item", "-LiteralPath", better, "-Destination", folder]
    return evidence, Fix(text, (POWERSHELL.line(copy),))


def check_system32(case: Case, link: DllLink) -> Iterator[Outcome]:
    """Windows has an old onnxruntime.dll of its own, and System32 comes before PATH."""
    lacks_names = {(each.wanted.library or "").lower() for each in link.repaired.unbound()}
    for chosen in link.repaired.closure:
        name = chosen.name
        is_shared = is_system_library(name) or is_compiler_library(name) or driver_symbols(name)
        if chosen.place.route != "system32" or is_shared:
            continue
        if name.lower() in lacks_names or not (old := chosen.image.file_version):
            continue
        copies = (
            (each.file_version or (), each.path) for each in copies_of(case, link.library, name)
        )
        if newer := next((each for each in copies if each[0][:2] > old[:2]), None):
            evidence, fix = shadowing(case, link, chosen, newer[1])
            yield unless_it_crashed(
                partial(
                    Finding,
                    "shadowed-library",
                    "dependencies",
                    say("system32-wins", name=name, old=dotted(old[:2]), new=dotted(newer[0][:2])),
                    fix,
                    name,
                    link.library.path,
                    (*evidence, say("system32-comes-first")),
                    about=About(library=name),
                )
            )


def check_openmp(case: Case, link: DllLink) -> Iterator[Outcome]:
    """Intel's and LLVM's end the process when a second copy starts. vcomp140.dll does not."""
    if case.target.environ.get("KMP_DUPLICATE_LIB_OK", "").lower() in ("1", "true", "on", "yes"):
        return
    held = list(filter(_is_openmp, link.repaired.process.objects))
    if len(held) > 1 and held[-1] in link.repaired.fresh:
        first, second = held[0], held[-1]
        user = (second.parent or second).name
        fix = say("fix-one-openmp", name=user, kept=first.name)
        yield unless_it_crashed(_two_openmps(link, first.path, second.path, fix, "two-openmps"))
    elif (
        held
        and (prefix := conda_prefix(case))
        and not held[0].path.startswith(f"{prefix}/Library/")
    ):
        condas = matching(prefix, "Library/bin/libiomp5md.dll")
        if condas and matching(prefix, "Library/bin/mkl_intel_thread*.dll"):
            fix = say("fix-conda-openmp", path=held[0].path)
            yield _two_openmps(link, held[0].path, condas[0], fix, "two-openmps-maybe")(
                severity="note"
            )


def _is_openmp(loaded: Loaded[PeImage]) -> bool:
    """Not one that forwards to another, nor the stubs that run everything in one thread."""
    is_own = loaded.image.look_up(_FORK_CALL) == Export(_FORK_CALL)
    return is_own and "stubs" not in loaded.name.lower()


def _two_openmps(link: DllLink, first: str, second: str, fix: Text, key: str) -> partial[Finding]:
    name = os.path.basename(second)
    return partial(
        Finding,
        "duplicate-openmp-runtime",
        "dependencies",
        say(key, name=link.library.name),
        Fix(fix),
        name,
        link.library.path,
        (say("openmp-copies", first=first, second=second), say("openmp-aborts")),
        about=About(library=name),
    )
