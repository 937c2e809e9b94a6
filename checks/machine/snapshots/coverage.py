"""Findings that rest on a folder which the snapshot did not record."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import takewhile

from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import STAGES, Doubt, Finding, Scope, Skip, Stage
from opdoctor.loader.objects import Loaded, Miss
from opdoctor.loader.process import Opening
from opdoctor.text import some

from ...stages.dependencies.binding import binds
from ...stages.dependencies.link import host_process, link_of
from . import say

# The last has a doubt of its own. The others hold whichever copy of a library the loader finds.
_NOT_IN_DOUBT = (
    "glibc-too-old", "python-version-mismatch", "source-left-out", "template-not-instantiated",
    "wrong-platform", "dependency-not-found",
)  # fmt: skip


def check_coverage(case: Case) -> Iterator[Doubt]:
    """An error may rest on a folder that, had it been recorded, would have held what is missing."""
    if not case.target.snapshot:
        return
    for name in case.target.environ:
        misplaced = Scope(rules=["plugin-misplaced"], names=[name], at_least="warning")
        yield Doubt(misplaced, say("may-lie-elsewhere", name=name))
    for backend in (each for each in case.backends if case.runtime(each) is None):
        gaps = (_gaps(case, library.path) for library in case.libraries)
        folders = [folder for gap in gaps for name in gap for folder in gap[name]]
        absent = Scope(rules=["runtime-not-found"], backends=[backend.name])
        yield from _doubt(case, absent, backend.name, "dependencies", None, folders)
    for library in (each for each in case.libraries if not binds(case, each)):
        path, by_name = library.path, _gaps(case, library.path)
        for name, folders in by_name.items():
            missed = Scope([path], ["dependency-not-found"], subject=f"{re.escape(name)}$")
            skip = _not_covered(case, name, "dependencies", path, folders)
            yield Doubt(missed, None, severity=None, adds=[skip])
        folders = [folder for name in by_name for folder in by_name[name]]
        for stage in STAGES[1:3]:
            scope = Scope([path], stages=[stage], but_not=[Scope(rules=_NOT_IN_DOUBT)])
            yield from _doubt(case, scope, library.name, stage, path, folders)


def say_which_python(case: Case, finding: Finding) -> Advice | None:
    is_absent = finding.id == "runtime-not-found" and case.target.snapshot and case.target.python
    return Advice(evidence=[say("one-python")]) if is_absent else None


def _doubt(
    case: Case, scope: Scope, name: str, stage: Stage, path: str | None, folders: list[str]
) -> Iterator[Doubt]:
    if folders := list(dict.fromkeys(folders)):
        skip = _not_covered(case, name, stage, path, folders)
        yield Doubt(scope, say("may-differ", folders=some(folders)), adds=[skip])


def _not_covered(case: Case, name: str, stage: Stage, path: str | None, folders: list[str]) -> Skip:
    include = [word for folder in folders[:3] for word in ("--include", folder)]
    command = case.target.shell.line(["opdoctor", "snapshot", *include, "--output", "FILE"])
    reason = say("not-covered", name=name, folders=some(folders), command=command)
    return Skip("not-in-snapshot", stage, reason, path=path)


@fact
def _gaps(case: Case, path: str) -> dict[str, list[str]]:
    """By needed name, the unrecorded folders that the loader tries before it finds or gives up."""
    library, host = case.library_at(path), host_process(case)
    if not (library and library.elf and host):
        return {}
    link = link_of(case, library)
    openings = (
        [link.opening, link.repaired]
        if link and link.on_target
        else [host.fork().dlopen(library.elf, library.location)]
    )
    gaps: dict[str, list[str]] = {}
    for opening in openings:
        for loaded in opening.fresh:
            for name, need in loaded.needs.items():
                tried = _tried(opening, loaded, name, need)
                folders = (os.path.dirname(p) for p in tried if not case.target.files.covers(p))
                if unknown := list(dict.fromkeys(folders)):
                    gaps.setdefault(name, unknown)
    return gaps


def _tried(opening: Opening, requester: Loaded, name: str, need: Loaded | Miss) -> list[str]:
    if isinstance(need, Miss):
        return [place.path for place, _ in need.tried]
    if need.parent is not requester:
        return []  # It was in the process already.
    paths = (
        place.path for each in opening.process.search.path_lists(name, requester) for place in each
    )
    return list(takewhile(lambda path: path != need.path, paths))
