"""What a whole script loads and calls, and what it may do unseen."""

from __future__ import annotations

import os
import re
import sys
from dataclasses import dataclass
from functools import cached_property

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Inputs
from opdoctor.formats.identify import LIBRARY_NAME
from opdoctor.formats.python_script import ScriptError, read_events
from opdoctor.formats.python_values import HOLE, Event, Foreign, text_of

from .events import before, texts_in, values_in
from .interfaces import KNOWN, Interface, idioms, interfaces, is_one_of, is_opaque
from .loads import Load, load_in


@dataclass(eq=False)
class Script:
    path: str
    events: list[Event]
    error: ScriptError | None = None

    @cached_property
    def calls(self) -> list[Event]:
        return self.of_kind("call")

    @cached_property
    def loads(self) -> list[Load]:
        return [load for event in self.events if (load := load_in(event, self.path))]

    @cached_property
    def libraries(self) -> list[Load]:
        return [load for load in self.loads if load.kind != "model"]

    @cached_property
    def models(self) -> list[Load]:
        return [load for load in self.loads if load.kind == "model"]

    @cached_property
    def runtimes(self) -> list[Interface]:
        """Those that it gives a plugin or a model, or whose custom ops it calls."""
        names = [load.interface.name for load in self.loads if load.interface]
        names += [
            each.name
            for each in interfaces().values()
            if self.ops_called(each)
            or self.ops_made(each)
            or any(re.fullmatch(each.uses, call.name) for call in self.calls)
        ]
        return [interfaces()[name] for name in dict.fromkeys(names)]

    def gives_function_of(self, load: Load) -> bool:
        patterns = "|".join(each.takes_function for each in interfaces().values())
        given = (call.argument(0) for call in self.calls if re.fullmatch(patterns, call.name))
        return any(isinstance(each, Foreign) and each.origin is load.event for each in given)

    def ops_made(self, interface: Interface) -> list[Event]:
        return [call for call in self.calls if re.fullmatch(interface.makes_op, call.name)]

    def ops_called(self, interface: Interface) -> dict[str, Event]:
        """The custom ones, each with its first call."""
        ops: dict[str, Event] = {}
        for call in self.calls:
            if named := re.fullmatch(interface.calls_op, call.name):
                ops.setdefault("::".join(named.groups()), call)
        return ops

    @cached_property
    def unseen_code(self) -> list[Event]:
        """The imports and calls that may load or define ops in ways that cannot be read here."""
        inert = {*sys.stdlib_module_names, *KNOWN.tables["inert_packages"].split()}
        inert |= {name for x in interfaces().values() for name in (x.module, *x.alternatives)}
        seen = {load.event for load in self.loads}
        return [
            event
            for event in self.events
            if event not in seen
            if (event.kind == "import" and event.name.partition(".")[0] not in inert)
            or (event.kind == "call" and _may_load_unseen(event))
        ]

    @cached_property
    def starts_processes(self) -> bool:
        return any(is_one_of("process_calls", call.name) for call in self.calls)

    @cached_property
    def starts_itself(self) -> bool:
        """Then its loads may happen in a process that has the variables which it sets."""
        return any(map(_may_start_python, self.calls))

    @cached_property
    def names_tested(self) -> set[str]:
        """Attributes that it asks for before use, or adds itself."""
        asks = (call for call in self.calls if call.name in ("hasattr", "getattr", "setattr"))
        names = {text_of(call.argument(1)) for call in asks}
        return names | {event.name.rpartition(".")[2] for event in self.of_kind("assignment")}

    @cached_property
    def options_from_elsewhere(self) -> list[Event]:
        """The models whose options may hold plugins that unseen code or a provider put there."""
        sessions = {load.event for load in self.models}
        handed_on = {
            value
            for call in self.calls
            if call not in sessions
            for value in values_in(call)
            if isinstance(value, Foreign)
        }

        def is_from_elsewhere(options: Foreign) -> bool:
            is_made_here = options.origin and options.name.endswith(".SessionOptions()")
            return options in handed_on or not is_made_here

        return [
            load.event
            for load in self.models
            if (load.options and is_from_elsewhere(load.options))
            or any(
                load.interface and re.fullmatch(load.interface.brings_ops, text)
                for text in texts_in(load.event)
            )
        ]

    def tests_for(self, op: str) -> bool:
        return not self.names_tested.isdisjoint(op.split("::"))

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.kind == kind]

    def imports_of(self, module: str) -> list[Event]:
        return [each for each in self.of_kind("import") if each.name.partition(".")[0] == module]

    def may_write(self, load: Load) -> bool:
        """Whether something before the load may make its file."""
        earlier = before(load.event, self.calls)
        return self.names_as_output(load) or any(
            is_one_of("process_calls", call.name) or is_opaque(call.name) for call in earlier
        )

    def names_as_output(self, load: Load) -> bool:
        return any(
            _writes(call) and any(load.name in text for text in texts_in(call))
            for call in before(load.event, self.calls)
            if call.is_certain or not load.exists
        )


@fact
def scripts(case: Case) -> list[Script]:
    return read_scripts(case.inputs)


def read_scripts(inputs: Inputs) -> list[Script]:
    """A module that another of the scripts imports is read as part of that one."""
    found = list(map(_read, inputs.scripts))
    for script in list(found):
        others = {event.path for other in found if other is not script for event in other.events}
        if os.path.realpath(script.path) in map(os.path.realpath, others):
            found.remove(script)
    return found


def _may_start_python(call: Event) -> bool:
    if not is_one_of("process_calls", call.name):
        return False
    programs = [text_of(value).split()[:1] for value in values_in(call)[:1]]
    is_named = call.name.startswith(("subprocess.", "os.system", "os.popen")) and programs
    return not is_named or bool(re.search(rf"{HOLE}|python|sh$|\.py$|=", "".join(programs[0])))


def _read(path: str) -> Script:
    """As if started here, or in its own folder if more of its files are found that way."""
    never_local = [interface.module for interface in interfaces().values()]
    readings = []
    for folder in dict.fromkeys((os.getcwd(), os.path.dirname(os.path.abspath(path)))):
        try:
            readings.append(Script(path, read_events(path, folder, never_local, idioms())))
        except ScriptError as error:
            return Script(path, [], error)
        if all(load.exists for load in readings[-1].loads):
            break
    return max(readings, key=lambda script: sum(load.exists for load in script.loads))


def _may_load_unseen(call: Event) -> bool:
    if call.name.startswith("?") and any(map(LIBRARY_NAME.search, texts_in(call))):
        return True
    return is_opaque(call.name)


def _writes(call: Event) -> bool:
    if call.name in ("open", "io.open"):
        return text_of(call.argument(1, "mode") or "r")[:1] != "r"
    is_a_load = any(re.fullmatch(each.loads_model, call.name) for each in interfaces().values())
    writes = is_one_of("writing_calls", call.name.rpartition(".")[2]) and not is_a_load
    return writes or is_one_of("process_calls", call.name)
