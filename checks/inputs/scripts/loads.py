"""The events of a script that load a plugin or a model."""

from __future__ import annotations

import os
import re
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Any, Literal, NamedTuple

from opdoctor.formats.python_values import HOLE, UNKNOWN, Event, Foreign, text_of

from .interfaces import KNOWN, Interface, interfaces, is_one_of

Kind = Literal["library", "dlopen", "extension", "model"]
"""`library` is given to a runtime; `dlopen` is merely opened; `extension` is imported."""

_KERNEL_REFERENCE = re.compile(r"(.*?\.(?:so[.\d]*|cc|cpp|cu|jl)):(.*)")


class Load(NamedTuple):
    kind: Kind
    event: Event
    interface: Interface | None
    written: str
    """The path in the script, which may have holes."""
    function: str | None = None
    """What follows the colon, in MindSpore's `lib.so:Func`."""

    @property
    def name(self) -> str:
        return os.path.basename(os.path.normpath(self.written))

    @property
    def is_searched_for(self) -> bool:
        """The loader looks for a name without a slash on its path, and not in the folder."""
        searches = self.kind == "dlopen" or (self.interface and self.interface.searches)
        return bool(searches) and self.kind != "model" and not {HOLE, "/"} & set(self.written)

    @property
    def options(self) -> Foreign | None:
        """What carries the plugins to this model, in a runtime that keeps them apart."""
        keyword = self.interface.options if self.interface and self.kind == "model" else None
        options = self.event.argument(1, keyword) if keyword else None
        return options if options is None or isinstance(options, Foreign) else UNKNOWN

    @property
    def location(self) -> str:
        return os.path.join(self.event.folder, self.written)

    @property
    def exists(self) -> bool:
        return HOLE not in self.location and os.path.exists(self.location)


def load_in(event: Event, script_path: str) -> Load | None:
    if event.kind == "import":
        return _extension(event, script_path)
    if event.kind != "call" or not (event.arguments or event.keywords):
        return None
    if is_one_of("dlopen_calls", event.name):
        path = event.argument(0, "name")
        return None if path is None else Load("dlopen", event, None, text_of(path))
    owner, _, attribute = event.name.rpartition(".")
    for interface in interfaces().values():
        if re.fullmatch(interface.makes_op, event.name):
            return _kernel_file(event, interface)
        # A call that does not exist still shows which library is meant.
        is_meant_to = interface.never_had(owner, attribute) and event.arguments
        if is_meant_to or re.fullmatch(interface.loads_library, event.name):
            return Load("library", event, interface, _path_given(event, interface))
        if re.fullmatch(interface.loads_model, event.name):
            return _model(event, interface)
    return None


def _model(call: Event, interface: Interface) -> Load:
    load = Load("model", call, interface, _path_given(call, interface))
    whole = (load._replace(written=load.written + each) for each in interface.model_suffixes)
    return next((each for each in whole if each.exists), load)


def _extension(event: Event, script_path: str) -> Load | None:
    """A compiled module beside the script. The tag in its name may be any Python's."""
    *packages, module = event.name.split(".")
    folder = os.path.join(os.path.abspath(os.path.dirname(script_path)), *packages)
    if not os.access(folder, os.R_OK | os.X_OK) or not os.path.isdir(folder):
        return None
    pattern = re.compile(rf"{re.escape(module)}(\.abi3|\.cpython-[\w-]+)?\.so")
    files = sorted(filter(pattern.fullmatch, os.listdir(folder)))
    if not files or module in (each.module for each in interfaces().values()):
        return None
    if len(files) > 1:
        files = [name for name in files if name.endswith(EXTENSION_SUFFIXES[0])] or files
    return Load("extension", event, None, os.path.join(folder, files[0]))


def _path_given(call: Event, interface: Interface) -> str:
    named = (call.keywords.get(each) for each in interface.model_keywords)
    value = next(filter(None, named), call.argument(0, *KNOWN.tables["path_keywords"]))
    return text_of(_file_read(value, interface) if isinstance(value, Foreign) else value)


def _file_read(content: Foreign, interface: Interface) -> Any:
    """The path in `open(path).read()`, or in a model that an earlier call read."""
    source = content.origin
    if content.name == "open().read()" and source:
        source = source.origin
    elif not re.fullmatch(rf"(.*\.read_bytes|{interface.stands_for_file})\(\)", content.name):
        return None
    return source.argument(0, "file", "model") if source else None


def _kernel_file(call: Event, interface: Interface) -> Load | None:
    """In MindSpore's `ops.Custom("lib.so:Func", ...)`."""
    func, func_type = call.argument(0, "func"), call.argument(3, "func_type")
    may_be_a_file = func_type in ("aot", "julia") or isinstance(func_type, Foreign)
    if not (may_be_a_file and isinstance(func, str | Foreign)):
        return None
    parts = _KERNEL_REFERENCE.fullmatch(text_of(func))
    file, _, function = (parts[1], ":", parts[2]) if parts else text_of(func).partition(":")
    if not function and not re.search(rf"[./{HOLE}]", file):
        return None  # On Ascend, the name of an op in a CANN package.
    is_known = function and HOLE not in function
    return Load("library", call, interface, file, function if is_known else None)
