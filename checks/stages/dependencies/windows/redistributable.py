"""Microsoft's C++ runtime: absent, older than the toolset, or in its debug build."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome, Severity
from opdoctor.formats.files import MalformedError
from opdoctor.formats.pe import PeImage
from opdoctor.loader.objects import Loaded
from opdoctor.shells import POWERSHELL
from opdoctor.text import some

from ....knowledge.libraries import is_debug_runtime
from ....knowledge.versions import dotted
from .. import say
from ..link import DllLink
from ..tree import chain_to, how_found
from .hosts import conda_prefix, may_change
from .latent import unless_it_crashed

_CONSTEXPR_MUTEX = (14, 40)
_CPUS = {"x86_64": "x64", "i386": "x86", "aarch64": "arm64"}
# By the number in a DLL's name. All releases from 2015 on share 140.
_RELEASES = {"100": "2010", "110": "2012", "120": "2013", "140": "2015+"}


def fix_by_installing(case: Case, name: str) -> Fix | None:
    """None unless the DLL is part of a Visual C++ Redistributable."""
    number, windows = re.match(r"\D+(\d+)", name), case.target.windows
    if not (windows and number and number[1] in _RELEASES and windows.machine.cpu in _CPUS):
        return None
    release, cpu = _RELEASES[number[1]], _CPUS[windows.machine.cpu]
    command = ["winget", "install", "--exact", "--id", f"Microsoft.VCRedist.{release}.{cpu}"]
    return Fix(say("fix-redistributable", release=release, cpu=cpu), (POWERSHELL.line(command),))


def fix_by_updating(case: Case, old: Loaded[PeImage], toolset: tuple[int, ...]) -> Fix:
    """Installing helps only if System32's copy is the one that gets loaded."""
    install, prefix = fix_by_installing(case, old.name), conda_prefix(case)
    if old.place.route == "system32" and install:
        return install
    if prefix and os.path.dirname(old.path) in (prefix, f"{prefix}/Library/bin"):
        wanted = "vs2015_runtime" + f">={dotted(toolset)}" * (toolset > (14, 0))
        is_named = case.target.windows and case.target.windows.path is not None
        where = ["--prefix", case.target.files.as_spelt(prefix)] if is_named else []
        command = ["conda", "install", *where, wanted]
        return Fix(say("fix-conda-runtime"), (POWERSHELL.line(command),))
    text, set_aside = say("fix-private-runtime", path=old.path), f"{old.path}.old"
    if not (install and may_change(case, old.path)):
        return Fix(text)
    return Fix(text, (POWERSHELL.then(POWERSHELL.rename(old.path, set_aside), *install.commands),))


def check_toolset(case: Case, link: DllLink) -> Iterator[Outcome]:
    """An older runtime is unsupported, and mostly works. It cannot lock the newer std::mutex."""
    old = link.repaired.process.module("msvcp140.dll")
    if not (old and (version := old.image.file_version)) or version[:2] >= _CONSTEXPR_MUTEX:
        return
    if user := next(filter(_has_new_mutex, link.repaired.closure), None):
        toolset = user.image.toolset
        finding = partial(
            Finding,
            "msvc-runtime-too-old",
            "dependencies",
            say("older-than-toolset", name=user.name, built=dotted(toolset), has=dotted(version)),
            fix_by_updating(case, old, toolset),
            old.name,
            link.library.path,
            (say("chosen-copy", path=old.path, how=how_found(old.place)), say("mutex-crashes")),
            about=About(library=old.name, needed_by=user.name),
        )
        yield unless_it_crashed(finding)


def check_debug_runtime(case: Case, link: DllLink) -> Iterator[Finding]:
    needs = [(each, name) for each in link.repaired.closure for name in each.needs]
    if not (debug := [(each, name) for each, name in needs if is_debug_runtime(name)]):
        return
    (user, first), names = debug[0], list(dict.fromkeys(name for _, name in debug))
    absent = [name for name in names if name in link.repaired.missing()]
    severity: Severity = "warning"
    if absent and link.on_target and link.opening.process.windows.system_folder:
        severity, why = "error", say("debug-absent", names=some(absent))
    elif absent:
        why = say("debug-not-shipped")
    elif released := _shares_cxx_with_release_build(user):
        why = say("debug-mixed", other=released)
    else:
        return
    yield Finding(
        "debug-runtime-needed",
        "dependencies",
        say("debug-build", name=user.name, names=some(names)),
        Fix(say("fix-release-build", name=user.name)),
        first,
        link.library.path,
        (*chain_to(user, first), why),
        severity,
        about=About(library=first, needed_by=user.name),
    )


def _has_new_mutex(loaded: Loaded[PeImage]) -> bool:
    """With _DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR it still has the runtime set each one up."""
    if loaded.image.toolset < _CONSTEXPR_MUTEX:
        return False
    try:
        imports = loaded.image.imports
    except MalformedError:
        return False
    names = {each.name for each in imports if (each.library or "").lower() == "msvcp140.dll"}
    return b"_Mtx_lock" in names and b"_Mtx_init_in_situ" not in names


def _shares_cxx_with_release_build(user: Loaded[PeImage]) -> str | None:
    if "msvcp140d.dll" not in map(str.lower, user.needs):
        return None
    passing = {each.library for each in user.image.imports if b"@std@@" in each.name}
    providers = (found for name, found in user.needs.items() if name in passing)
    loaded = (each for each in providers if isinstance(each, Loaded))
    return next((x.name for x in loaded if "msvcp140.dll" in map(str.lower, x.needs)), None)
