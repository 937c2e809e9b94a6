"""Libraries that the loader does not find, or finds and cannot use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import filterfalse
from typing import Any

from opdoctor.diagnosis.actions import Action, SetRpath
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    About,
    Confidence,
    Finding,
    Fix,
    Outcome,
    Passed,
    Severity,
    Skip,
)
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.loadable import Defect
from opdoctor.loader.interface import Opened
from opdoctor.loader.objects import Miss
from opdoctor.target.ownership import is_installed_file
from opdoctor.target.system import libc_of
from opdoctor.text import Text, sentences, shell_line, shell_word, some

from ...knowledge.libraries import (
    driver_symbols,
    is_compiler_library,
    is_debug_runtime,
    is_system_library,
    is_the_hosts,
    is_toolkit_library,
    source_of_dll,
    toolkit_of_soname,
)
from ..file.defects import describe
from . import say
from .copies import find_copy, other_versions
from .dating import comes_with, is_only_a_release, stand_in
from .device_builds import other_device_build, toolkit_clash
from .link import DllLink, Link, dll_links, host_process, openings, plugin_link
from .near_misses import near_miss
from .remedies import origin_relative, search_first
from .tree import chain_to, places_searched

_SYMPTOMS = ("cannot open shared object", "wrong ELF class", "Error loading shared library")


def check_missing_libraries(case: Case) -> Iterator[Outcome]:
    for library in case.libraries:
        if (link := plugin_link(case, library)) and link.on_target:
            yield Passed("dependencies")
            yield from _imported_first(case, link)
            misses: dict[str, Miss[Any]] = {}
            for opening in (link.opening, link.repaired):
                for miss in opening.misses:
                    if not is_debug_runtime(miss.name):  # Those have a finding of their own.
                        misses.setdefault(miss.name.lower() if library.pe else miss.name, miss)
            if other_build := other_device_build(case, library, list(misses.values())):
                finding, folded = other_build
                yield finding
                misses = {key: miss for key, miss in misses.items() if miss.name not in folded}
            yield from (_judge(case, link, miss) for miss in misses.values())
        else:
            yield from (_left_to_the_host(case, library, each) for each in openings(case, library))


def check_dlls(case: Case) -> Iterator[Outcome]:
    """What only Windows has."""
    for link in dll_links(case):
        from .windows.missing import delayed_and_missing, out_of_reach_in_wheel
        from .windows.redistributable import check_debug_runtime, check_toolset
        from .windows.rivals import check_openmp, check_system32

        for step in (check_debug_runtime, check_toolset, check_system32, check_openmp):
            yield from step(case, link)
        yield from out_of_reach_in_wheel(case, link)
        yield from delayed_and_missing(link)


def check_preloads(case: Case) -> Iterator[Skip]:
    if (host := host_process(case)) and host.global_scope:
        for name in case.options.preloads:
            if "/" not in name and isinstance(host.fork().find(name, host.global_scope[0]), Miss):
                yield Skip("preload-not-found", "dependencies", say("preload-not-found", name=name))


def has_all_its_own_libraries(case: Case, link: Link) -> bool:
    """Whatever it misses is the system's, a compiler's, a toolkit's or its runtime's."""
    backend = case.backend_of(link.library)
    return all(
        is_system_library(name)
        or is_toolkit_library(name)
        or is_compiler_library(name)
        or (backend and backend.provides(name))
        for name in link.repaired.missing()
    )


def _left_to_the_host(case: Case, library: Library, opened: Opened) -> Skip | Passed:
    needed, backend = [*filterfalse(is_the_hosts, opened.missing())], case.backend_of(library)
    if backend and is_only_a_release(case) and stand_in(case, library):
        needed = [
            name for name in needed if not (comes_with(backend, name) or driver_symbols(name))
        ]
        if not needed:
            return Passed("dependencies")
    if needed:
        reason = say("left-to-the-host", name=library.name, needed=some(dict.fromkeys(needed)))
        return Skip("target-unknown", "dependencies", reason, path=library.path)
    return Skip("target-unknown", "dependencies", say("no-target"), undecided=False)


def _imported_first(case: Case, link: Link | DllLink) -> Iterator[Finding]:
    for package in dict.fromkeys(link.imported_first.values()):
        if package in case.options.imports:
            continue
        names = [name for name, owner in link.imported_first.items() if owner == package]
        yield Finding(
            "framework-not-imported-first",
            "symbols",
            say("imported-first", name=link.library.name, package=package),
            Fix(say("fix-import-first", package=package)),
            package,
            link.library.path,
            (say("import-provides", package=package, names=some(names)),),
            severity="note",
            confidence="likely",
            about=About(library=names[0]),  # The one that the loader's error names.
        )


def reach_copy(case: Case, link: Link, miss: Miss, advice: Text | None = None) -> Fix | None:
    """The fix that leads the loader to a copy of what it misses, if there is one."""
    if "/" in miss.name or (copy := find_copy(case, link.library, miss)) is None:
        return None
    folder = os.path.dirname(copy)
    flag = shell_word(f"-Wl,-rpath,{origin_relative(folder, miss.requester.path)}")
    text = sentences(advice, say("fix-search-path", requester=miss.requester.name, flag=flag))
    actions: tuple[Action, ...] = (
        search_first(link.repair_folders or [folder]),
        *_rpath_that_reaches(link),
    )
    return Fix(text, actions=actions, symptoms=_SYMPTOMS)


def missing_library(
    library: Library,
    miss: Miss[Any],
    fix: Fix,
    *evidence: Text,
    rule: str = "dependency-not-found",
    message: Text | None = None,
    severity: Severity = "error",
    confidence: Confidence = "confirmed",
) -> Finding:
    return Finding(
        rule,
        "dependencies",
        message or not_found(miss),
        fix,
        miss.name,
        library.path,
        (*chain_to(miss.requester, miss.name), *evidence, *places_searched(miss)),
        severity,
        confidence,
        about=_about(miss),
    )


def not_found(miss: Miss[Any]) -> Text:
    return say("not-found", name=miss.name, requester=miss.requester.name)


def explain_miss(case: Case, link: Link, miss: Miss, of_runtime: bool) -> Finding:
    """`of_runtime`: another version of this library means another release of the runtime."""
    library = link.library
    found = partial(missing_library, library, miss)
    if foreign := _for_another_libc(link, miss):
        return foreign
    if miss.fatal:
        later = next(link.opening.process.copies(miss.name, miss.requester), None)
        return unusable(library, miss, miss.fatal, later[0].path if later else None)
    if driver_symbols(miss.name):
        return no_driver(library, miss)
    why, advice = near_miss(link.opening.process, miss) or (None, None)
    evidence, fix = [why] if why else [], Fix(advice or say("fix-install", name=miss.name))
    clash = toolkit_clash(case, library, toolkit_of_soname(miss.name))
    if copy := find_copy(case, library, miss):  # Reaching it needs no rebuild.
        evidence += [say("copy-at", path=copy), *(clash[:1] if clash else ())]
        return found(reach_copy(case, link, miss, advice) or fix, *evidence)
    if version := _other_python(case, miss.name):
        fix = Fix(say("fix-other-python", version=version))
        return found(fix, *evidence, rule="python-version-mismatch")
    if not why and (others := other_versions(case, library, miss)):
        return _other_version(case, library, miss, others, of_runtime)
    if clash:
        rule, (message, advice) = "toolkit-version-mismatch", clash
        return found(Fix(advice), not_found(miss), *evidence, rule=rule, message=message)
    return found(fix, *evidence)


def no_driver(library: Library, miss: Miss[Any]) -> Finding:
    rule, message = "driver-missing-or-too-old", say("no-driver", name=miss.name)
    fix = Fix(say("fix-driver"))
    return missing_library(library, miss, fix, rule=rule, message=message, severity="note")


def _judge(case: Case, link: Link | DllLink, miss: Miss[Any]) -> Outcome:
    library, backend = link.library, case.backend_of(link.library)
    of_runtime = bool(backend and backend.provides(miss.name))
    if of_runtime and case.runtime_of(library) is None:
        reason = say("may-be-brought", name=miss.name)
        return Skip("runtime-not-found", "dependencies", reason, path=library.path)
    if not isinstance(link, Link):
        from .windows import missing

        return missing.explain_miss(case, link, miss, of_runtime)
    own = backend and not miss.fatal and backend.explain_missing_library(case, library, miss)
    return own or explain_miss(case, link, miss, of_runtime)


def _about(miss: Miss[Any]) -> About:
    bundle = "toolkit" if is_toolkit_library(miss.name) else source_of_dll(miss.name)
    return About(library=os.path.basename(miss.name), needed_by=miss.requester.name, bundle=bundle)


def _for_another_libc(link: Link, miss: Miss) -> Finding | None:
    name = miss.requester.name
    theirs, ours = libc_of(miss.requester.image), link.opening.process.system.libc
    if theirs in (None, ours) or not is_system_library(miss.name):
        return None
    message = say("other-c-library", name=name, theirs=theirs, ours=ours)
    fix = Fix(say("fix-other-c-library", name=name, ours=ours))
    chain = chain_to(miss.requester, miss.name)
    path = link.library.path
    return Finding(
        "wrong-platform", "dependencies", message, fix, name, path, chain, about=_about(miss)
    )


def _other_python(case: Case, soname: str) -> str | None:
    python, named = case.target.python, re.match(r"libpython(\d\.\d+)", soname)
    if python is None or named is None or case.target.named_host:
        return None
    return None if named[1] == python.release else named[1]


def unusable(library: Library, miss: Miss[Any], defect: Defect, later: str | None) -> Finding:
    """`later` is a good copy further down the search order."""
    rule, what, fix = describe(defect)
    message = say("unusable", name=miss.name, requester=miss.requester.name, what=what)
    evidence = [*chain_to(miss.requester, miss.name), say("search-ends-at", path=defect.path)]
    if later:
        evidence.append(say("good-copy-later", path=later))
        if not is_installed_file(defect.path):
            fix = Fix(sentences(fix.text, say("fix-or-remove")), fix.commands)
    path, about = library.path, _about(miss)
    return Finding(rule, "dependencies", message, fix, miss.name, path, (*evidence,), about=about)


def _rpath_that_reaches(link: Link) -> list[SetRpath]:
    """Only where the plugin's own can reach all that is missing."""
    root, misses = link.opening.root, link.opening.misses
    added = [part for part in link.repaired.fresh if part.place.entry in link.repair_folders]
    if not (all(miss.requester is root for miss in misses) and len(added) == len(misses)):
        return []
    kept = [entry for entry in (root.image.runpath or root.image.rpath or "").split(":") if entry]
    rpath = ":".join([*(origin_relative(each, root.path) for each in link.repair_folders), *kept])
    return [SetRpath(link.library.location, rpath, bool(root.image.rpath))]


def _other_version(
    case: Case,
    library: Library,
    miss: Miss,
    others: list[str],
    of_runtime: bool,
    confidence: Confidence = "confirmed",
) -> Finding:
    found = partial(missing_library, library, miss)
    images = [case.target.files.image(path) for path in others]
    if same := next((image for image in images if image and image.soname == miss.name), None):
        link_path = os.path.join(os.path.dirname(same.path), miss.name)
        command = shell_line(["ln", "-s", os.path.basename(same.path), link_path])
        evidence = say("soname-link-missing", path=same.path, name=miss.name)
        return found(Fix(say("fix-soname-link"), (command,)), evidence)
    return other_release(case, library, miss, others, of_runtime)


def other_release(
    case: Case,
    library: Library,
    miss: Miss[Any],
    others: list[str],
    of_runtime: bool,
    confidence: Confidence = "confirmed",
) -> Finding:
    """`others` are files of the same library under another release's name."""
    found = partial(missing_library, library, miss, confidence=confidence)
    is_wheels = (wheel := case.distribution_of(library)) and wheel.is_prebuilt
    fix = Fix(say("fix-other-version-wheel" if is_wheels else "fix-other-version", name=miss.name))
    evidence = say("other-versions", paths=some(others, 3))
    if not (of_runtime or is_toolkit_library(miss.name)):
        return found(fix, evidence)
    rule = "framework-version-skew" if of_runtime else "toolkit-version-mismatch"
    message = say("other-release", requester=miss.requester.name, name=miss.name, found=others[0])
    return found(fix, evidence, rule=rule, message=message)
