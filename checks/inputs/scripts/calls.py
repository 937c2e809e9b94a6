"""Calls that the runtime does not have."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding
from opdoctor.formats.files import encoded, map_file
from opdoctor.formats.python_values import Event

from ...stages.load.probing import run_in_python
from . import say
from .events import where
from .interfaces import Interface, interfaces
from .script import Script, scripts
from .wording import as_sure_as, missing_call


class _DoubtfulName(NamedTuple):
    event: Event
    owner: str
    attribute: str
    never_existed: bool
    is_named_in_files: bool | None
    """None if the runtime is not installed."""


def check_calls(case: Case) -> Iterator[Finding]:
    for script in scripts(case):
        for interface in interfaces().values():
            names = list(_doubtful_names(case, script, interface))
            absent = _really_absent(case, interface, names)
            for used in names:
                if absent is not None and used.event.name in absent:
                    yield from _finding(script, interface, used, is_confirmed=True)
                elif used.never_existed and (absent is None or _is_beyond_the_probe(used)):
                    yield from _finding(script, interface, used, is_confirmed=False)


def _doubtful_names(case: Case, script: Script, interface: Interface) -> Iterator[_DoubtfulName]:
    """The surest use of each name that the tables or the installed files cast doubt on."""
    first: dict[str, Event] = {}
    for event in sorted(script.of_kind("attribute"), key=lambda event: len(event.doubts)):
        if event.name.rpartition(".")[0] in interface.has and not event.is_dead:
            first.setdefault(event.name, event)
    files = _installed_files(case, interface) if first else []
    for name, event in first.items():
        owner, _, attribute = name.rpartition(".")
        if attribute.startswith("_") or attribute in script.names_tested:
            continue
        is_named = any(_mentions(path, attribute) for path in files) if files else None
        never_existed = interface.never_had(owner, attribute)
        if never_existed or is_named is False:
            yield _DoubtfulName(event, owner, attribute, never_existed, is_named)


def _installed_files(case: Case, interface: Interface) -> list[str]:
    python = case.target.python
    found = (path for pattern in interface.named_in if python for path in python.find(pattern))
    return list(filter(os.path.isfile, found))


def _mentions(path: str, name: str) -> bool:
    with suppress(OSError, ValueError), map_file(path) as data:
        return data.find(encoded(name)) >= 0
    return False


def _really_absent(
    case: Case, interface: Interface, names: list[_DoubtfulName]
) -> list[str] | None:
    """None if the runtime cannot be asked."""
    if not (case.target.runs_code and any(s.is_named_in_files is not None for s in names)):
        return None
    run = run_in_python(
        case,
        Path(__file__).with_name("names_probe.py"),
        {"module": interface.module, "names": [used.event.name for used in names]},
        say("looking-up-names", title=interface.title),
    )
    result = run.result("names")
    return result["absent"] if result else None


def _is_beyond_the_probe(used: _DoubtfulName) -> bool:
    """The class of a function's result is not known without calling it."""
    maker = used.owner.rpartition(".")[2]
    return maker.endswith("()") and maker.islower() and not used.is_named_in_files


def _finding(
    script: Script, interface: Interface, used: _DoubtfulName, is_confirmed: bool
) -> Iterator[Finding]:
    event = used.event
    may_be_added = any(other.index < event.index for other in script.unseen_code)
    if not used.never_existed and (may_be_added or not event.is_certain):
        return  # As `torch.npu` is by torch_npu; or the script allows for several releases.
    if not is_confirmed and used.is_named_in_files and len(interface.has) == 1:
        return  # A fork has it, as it can belong to no other class.
    why = say("not-in-installed" if is_confirmed else "in-no-release", title=interface.title)
    comes_last = all(load.event.index < event.index for load in script.loads)
    finding = missing_call(
        interface,
        used.owner,
        used.attribute,
        where(event),
        why,
        path=script.path,
        stage="run" if comes_last and not used.never_existed else "registration",
        severity="warning" if may_be_added else "error",
        confidence="confirmed" if is_confirmed else "likely",
    )
    yield as_sure_as(event, finding)
