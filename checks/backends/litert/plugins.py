"""What the interpreter is given: delegates, and the names of functions that register ops."""

from __future__ import annotations

from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.python_values import HOLE, Event

from ...inputs.scripts.files import library_for
from ...inputs.scripts.loads import Load
from ...inputs.scripts.script import scripts
from ...stages.load.attempts import plugins_of
from ...stages.load.entry_points import trace_of
from ...stages.model.plugins import is_part_of_another
from .backend import BACKEND, CREATE, DESTROY, is_interpreter


class Registerer(NamedTuple):
    name: str
    library: Library
    call: Event | None
    """The script's, if that names it."""


@fact
def interpreter_calls(case: Case) -> list[Event]:
    loads = (load for script in scripts(case) for load in script.models if load.interface)
    return [x.event for x in loads if x.interface and x.interface.name == BACKEND.name]


def has_unseen_code(case: Case) -> bool:
    return bool(case.options.preloads) or any(script.unseen_code for script in scripts(case))


def loads_of(case: Case, library: Library) -> list[Load]:
    found = ((script, load) for script in scripts(case) for load in script.libraries)
    return [load for script, load in found if library_for(case, script, load) is library]


def delegate_call(case: Case, library: Library) -> Event | None:
    return next((x.event for x in loads_of(case, library) if x.kind == "library"), None)


@fact
def plugins(case: Case) -> list[Library]:
    return [
        each
        for each in plugins_of(case, BACKEND)
        if BACKEND.recognises(each)
        or loads_of(case, each)
        or not (is_part_of_another(case, each) or any(map(is_interpreter, each.images)))
    ]


@fact
def delegates(case: Case) -> list[Library]:
    return [
        each
        for each in plugins(case)
        if trace_of(each, CREATE) or trace_of(each, DESTROY) or delegate_call(case, each)
    ]


def applies_delegates(case: Case) -> bool:
    calls = interpreter_calls(case)
    return not calls or any(x.argument(2, "experimental_delegates") is not None for x in calls)


def _in_scripts(case: Case) -> list[tuple[object, Event]]:
    calls = (each for each in interpreter_calls(case) if each.name.endswith("WithCustomOps"))
    given = ((call.argument(0, "custom_op_registerers") or [], call) for call in calls)
    return [(x, call) for some, call in given for x in (some if isinstance(some, list) else [some])]


@fact
def registerers(case: Case) -> list[Registerer]:
    """Only those that the user names. No export is guessed."""
    named = ((each.name, case.library_at(each.path)) for each in case.inputs.references)
    found = {name: Registerer(name, library, None) for name, library in named if library}
    for name, call in _in_scripts(case):
        if isinstance(name, str) and HOLE not in name:
            holders = [each for each in plugins(case) if trace_of(each, name)]
            if not has_unseen_code(case):  # Or that may bring the function.
                holders += [each for each in plugins(case) if each not in delegates(case)]
            found |= {name: Registerer(name, holders[0], call)} if holders else {}
    return list(found.values())


def unexplained(case: Case) -> list[Library]:
    """The plugins that are no delegate, and whose registerer nobody named."""
    known = {*delegates(case), *(each.library for each in registerers(case))}
    return [each for each in plugins(case) if each not in known]


def untried(case: Case) -> list[Event]:
    """The calls with a registerer that is a Python object, or is in no library at hand."""
    names = [each.name for each in registerers(case)]
    return list(dict.fromkeys(call for name, call in _in_scripts(case) if name not in names))


def may_add_more(case: Case, by_delegate: bool = True) -> bool:
    """Whether the application has a source of ops that cannot be tried here."""
    if untried(case):
        return True
    if case.inputs.scripts and not interpreter_calls(case):  # A library such as pycoral makes it.
        return True
    if by_delegate and interpreter_calls(case) and applies_delegates(case) and not delegates(case):
        return True
    return bool(unexplained(case)) or case.has_unreadable_library or has_own_interpreter(case)


def has_own_interpreter(case: Case) -> bool:
    """It was given as a library or a program, so that no Python's speaks for it."""
    given = (each for each in case.libraries if each not in plugins(case))
    return bool(case.target.named_host) or any(any(map(is_interpreter, x.images)) for x in given)
