"""The DLL behind error 126 or 193, and how to get it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from opdoctor.diagnosis.actions import AddDllFolders, SetVariable
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix, Skip
from opdoctor.formats.pe import PeImage
from opdoctor.loader.objects import Miss
from opdoctor.loader.windows_search import is_part_of_windows, module_name, search_order
from opdoctor.text import Text, sentences, some

from ....knowledge.libraries import (
    driver_symbols,
    is_system_library,
    is_toolkit_library,
    python_of_dll,
    source_of_dll,
    toolkit_of_soname,
)
from .. import say
from ..binding import is_other_python
from ..device_builds import toolkit_clash
from ..link import DllLink
from ..missing import missing_library, no_driver, other_release, unusable
from .copies import copies_of, home_of, may_be_added, other_versions
from .redistributable import fix_by_installing

# Python's, and the numbers in whatever language Windows speaks.
_SYMPTOMS = ("Could not find module", "DLL load failed", "WinError 126", "WinError 193")


def explain_miss(
    case: Case, link: DllLink, miss: Miss[PeImage], of_runtime: bool
) -> Finding | Skip:
    library, name, windows = link.library, miss.name, link.opening.process.windows
    found = partial(missing_library, library, miss)
    if miss.fatal:
        return _unusable(case, link, miss)
    python, built = case.target.python, python_of_dll(name)
    if built and python and not case.target.named_host:
        if not is_other_python(case, name):  # Only a virtual environment's folder is at hand.
            return Skip("target-unknown", "dependencies", say("python-not-read"), undecided=False)
        fix = Fix(say("fix-other-python", version=built))
        message = say("other-python-dll", name=miss.requester.name, dll=name, ours=python.flavour)
        return found(fix, rule="python-version-mismatch", message=message)
    if windows.system_folder is None and (is_system_library(name) or driver_symbols(name)):
        return Skip("target-unknown", "dependencies", say("system32-not-read"), undecided=False)
    if windows.path is None and link.order != "python":
        reason = say("left-to-path", name=miss.requester.name, needed=name)
        return Skip("target-unknown", "dependencies", reason, path=library.path)
    if driver_symbols(name):
        return no_driver(library, miss)
    evidence = [say("error-126"), *[say("system32-assumed")] * (windows.system_folder is None)]
    if is_part_of_windows(name):
        return found(Fix(say("fix-windows-part", name=name)), *evidence)
    if is_system_library(name) and (install := fix_by_installing(case, name)):
        return found(install, *evidence)
    clash = toolkit_clash(case, library, toolkit_of_soname(name))
    copies = copies_of(case, library, name)
    is_steered = link.order == "python" and may_be_added(case, library, has_copy=bool(copies))
    sure: Confidence = (
        "possible" if is_steered else "confirmed" if windows.system_folder else "likely"
    )
    found = partial(found, confidence=sure)
    if copies:
        evidence[:0] = [_where(link, copies[0].path), *(clash[:1] if clash else ())]
        finding = found(_reach(case, link, copies[0].path), *evidence)
    elif others := other_versions(case, library, name):
        finding = other_release(case, library, miss, others, of_runtime, sure)
    elif clash:
        finding = found(Fix(clash[1]), *evidence, rule="toolkit-version-mismatch", message=clash[0])
    else:
        finding = found(Fix(_how_to_get(link, name)), *evidence)
    if is_toolkit_library(name) and (runtime := case.runtime_of(library)) and runtime.cpu_only:
        finding = replace(finding, follows="cpu-gpu-build-mismatch")  # The GPU build brings it.
    return finding.with_evidence(say("package-steers")) if is_steered else finding


def _reach(case: Case, link: DllLink, copy: str) -> Fix:
    """The fix that leads the host's search to a copy, and to all else that is missing."""
    folders, name = link.repair_folders or [os.path.dirname(copy)], os.path.basename(copy)
    spelt = [case.target.files.as_spelt(each) for each in folders]
    if link.order != "python":
        text = say("fix-path", name=name, library=link.library.name)
        on_path = SetVariable("PATH", ";".join(folders), prepends=True)
        return Fix(text, actions=(on_path,), symptoms=_SYMPTOMS)
    if any(each.startswith(tuple(case.temporary_folders)) for each in folders):
        return Fix(say("fix-wheel-folder", name=name, library=link.library.name))
    calls = "; ".join(f"os.add_dll_directory({each!r})" for each in spelt)
    text = say("fix-dll-directory", calls=calls, name=name, library=link.library.name)
    if link.opening.process.windows.path is not None:
        text = sentences(text, say("fix-pth"))
    return Fix(text, actions=(AddDllFolders(tuple(folders)),), symptoms=_SYMPTOMS)


def delayed_and_missing(link: DllLink) -> Iterator[Finding]:
    """A note: the code that needs it may never run, or may load it first by its path."""
    process, root = link.repaired.process.fork(), link.repaired.root
    if process.windows.path is None:
        return
    folders = [*link.repaired.folders, *search_order(process.windows, "standard", root.path, [])]
    needs = (process.find(name, root, folders) for name in root.image.delayed)
    absent = [each.name for each in needs if isinstance(each, Miss)]
    if names := [x for x in absent if module_name(x).endswith(".dll") and not driver_symbols(x)]:
        yield Finding(
            "dependency-not-found",
            "dependencies",
            say("delayed-not-found", name=root.name, needed=some(names)),
            Fix(say("fix-delayed", needed=some(names))),
            names[0],
            link.library.path,
            (say("delayed-fails-later"),),
            severity="note",
        )


def out_of_reach_in_wheel(case: Case, link: DllLink) -> Iterator[Finding]:
    """Judged alone, any given folder counts. Once installed, the package must add it."""
    library, package = link.library, case.given_package_of(link.library)
    if link.on_target or not (package and library.is_python_module):
        return
    apart = [each for each in link.opening.closure if each.place.route == "added"]
    own = [each for each in apart if package.holds(each.path)]
    if own and not home_of(case, library).steers:
        yield Finding(
            "dependency-not-found",
            "dependencies",
            say("not-found", name=own[0].name, requester=(own[0].parent or own[0]).name),
            Fix(say("fix-wheel-folder", name=own[0].name, library=library.name)),
            own[0].name,
            library.path,
            (say("copy-at", path=own[0].path), say("package-adds-none")),
            "warning",
            "likely",
        )


def _unusable(case: Case, link: DllLink, miss: Miss[PeImage]) -> Finding:
    assert miss.fatal is not None
    later = next(link.opening.process.copies(miss.name, link.opening.folders), None)
    finding = unusable(link.library, miss, miss.fatal, later[0].path if later else None)
    finding = finding.with_evidence(say("error-193"))
    if miss.fatal.kind == "other-cpu" and (copies := copies_of(case, link.library, miss.name)):
        fix = _reach(case, link, copies[0].path)
        return replace(finding.with_evidence(_where(link, copies[0].path)), fix=fix)
    return finding


def _where(link: DllLink, copy: str) -> Text:
    on_path = {each.lower() for each in link.opening.process.windows.path or ()}
    if os.path.dirname(copy).lower() in on_path:
        return say("only-on-path", path=copy)
    return say("copy-at", path=copy)


def _how_to_get(link: DllLink, name: str) -> Text:
    where = say("where-python-looks" if link.order == "python" else "where-path-looks")
    if source := source_of_dll(name):
        return say("fix-install-known", source=source, name=name, where=where)
    return say("fix-install-dll", name=name, where=where)
