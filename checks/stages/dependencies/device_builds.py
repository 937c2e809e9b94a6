"""A plugin for one device's build of its runtime, beside another build."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opdoctor.diagnosis.backend import Toolkit
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.loader.objects import Miss
from opdoctor.text import Text, some

from ...knowledge.libraries import is_toolkit_library
from ...knowledge.versions import numbers
from . import say


def other_device_build(
    case: Case, library: Library, misses: Sequence[Miss[Any]]
) -> tuple[Finding, list[str]] | None:
    """The finding, and the missing libraries that it accounts for."""
    backend, runtime = case.backend_of(library), case.runtime_of(library)
    if backend is None or runtime is None:
        return None
    installed = runtime.toolkit.name if runtime.toolkit else "CPU" if runtime.cpu_only else None
    builds = {miss.name: backend.device_build_of(miss.name) for miss in misses}
    parts = [name for name, build in builds.items() if build not in (None, installed)]
    if installed is None or not parts:
        return None
    wanted, title = builds[parts[0]], backend.title
    toolkit = list(filter(is_toolkit_library, builds))
    evidence = [say("only-that-build-ships", names=some(parts), wanted=wanted, title=title)]
    evidence += [say("toolkit-cannot-help", names=some(toolkit))] if toolkit else []
    message = say(
        "other-device-build",
        name=library.name,
        title=title,
        wanted=wanted,
        version=runtime.version or "",
        installed=installed,
    )
    fix = Fix(say("fix-device-build", wanted=wanted, title=title, name=library.name))
    finding = Finding(
        "cpu-gpu-build-mismatch",
        "dependencies",
        message,
        fix,
        parts[0],
        library.path,
        tuple(evidence),
        about=About(library=next(iter(toolkit), None)),
    )
    return finding, parts + toolkit


def toolkit_clash(case: Case, library: Library, ours: Toolkit | None) -> tuple[Text, Text] | None:
    """The message and the fix, if its runtime was built with another toolkit than this one."""
    backend, runtime = case.backend_of(library), case.runtime_of(library)
    if not (ours and backend and runtime and (theirs := runtime.toolkit)):
        return None
    majors = {release[0] for each in (ours, theirs) if (release := numbers(each.version))}
    if ours.name == theirs.name and len(majors) < 2:
        return None
    title, named = backend.title, " ".join(theirs)
    message = say(
        "toolkits-differ", name=library.name, ours=" ".join(ours), theirs=named, title=title
    )
    return message, say("fix-toolkit", theirs=named, title=title)
