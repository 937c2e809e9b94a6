"""Prepare the host as the script does, so that the other checks judge what really happens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import MalformedError
from opdoctor.formats.python_values import HOLE, Foreign, text_of
from opdoctor.loader.objects import Loaded

from ...stages.dependencies.link import host_process
from .events import where
from .files import file_for
from .interfaces import interfaces
from .loads import Load
from .script import Script, scripts
from .variables import folders_set, runtime_settings

_RTLD_GLOBAL = 0x100


def with_host_of_scripts(case: Case) -> Case:
    for script in scripts(case):
        given, target = case.options, case.target
        odd = [(each.name, script.path, where(each)) for each in runtime_settings(case, script)]
        options = given._replace(
            init_symbols=tuple(dict.fromkeys((*given.init_symbols, *_init_calls(script)))),
            preloads=tuple(dict.fromkeys((*given.preloads, *_preloads(case, script)))),
            set_by_scripts=(*given.set_by_scripts, *odd),
        )
        environ = {**target.environ, **dict(_variables(case, script))}
        if (options, environ) != (given, target.environ):
            case = Case(case.inputs, replace(target, environ=environ), options, case.cleanup)
    return case


def _init_calls(script: Script) -> Iterator[str]:
    """The functions that it calls with no arguments in a library that it opened."""
    opened = {load.event for load in script.libraries if load.kind == "dlopen"}
    first_model = min((load.event.index for load in script.models), default=0)
    for call in script.calls:
        is_bare = not (call.arguments or call.keywords) and call.origin in opened
        if is_bare and call.index < first_model and call.is_reached:
            yield call.name.rpartition(".")[2]


def _preloads(case: Case, script: Script) -> Iterator[str]:
    """What it opens so that a later library finds it loaded."""
    loads = [load for load in script.libraries if not load.event.is_dead]
    images = [_image(case, script, load) for load in loads]
    for index, (load, image) in enumerate(zip(loads, images, strict=True)):
        later = (other for other in images[index + 1 :] if other and other is not image)
        if image and any(_serves(image, other, is_global_load(load)) for other in later):
            yield image.path


def _image(case: Case, script: Script, load: Load) -> ElfImage | None:
    if path := file_for(load, script, case.inputs):
        return case.target.files.image(path)
    process = host_process(case) if load.is_searched_for else None
    if process is None or not process.global_scope:
        return None
    found = process.fork().find(load.written, process.global_scope[0])
    return found.image if isinstance(found, Loaded) else None


def _serves(image: ElfImage, later: ElfImage, is_global: bool) -> bool:
    with suppress(MalformedError):
        wanted = [each for each in later.symbols.imports if is_global and each.version is None]
        return image.soname in later.needed or bool(image.symbols.binding(wanted))
    return False


def is_global_load(load: Load) -> bool:
    """A mode that is not plainly local may be global."""
    mode = load.event.argument(1, "mode") if load.kind == "dlopen" else None
    if isinstance(mode, Foreign):
        return not re.search("RTLD_(LOCAL|NOW|LAZY)$|DEFAULT_MODE$", mode.name)
    return isinstance(mode, int) and bool(mode & _RTLD_GLOBAL)


def _variables(case: Case, script: Script) -> Iterator[tuple[str, str]]:
    """Only those that tell where ops are, or that the check for unknown variables must see."""
    followed = [name for each in interfaces().values() for name in each.finds_ops_by]
    followed += ["LD_LIBRARY_PATH"] * script.starts_itself
    last_load = max((load.event.index for load in script.loads), default=len(script.events))
    for setting in script.of_kind("setting"):
        is_list = setting.name.endswith("_PATH")
        applies = setting.is_reached if is_list else setting.is_certain
        if setting.name in followed and applies and setting.index < last_load:
            value = text_of(setting.arguments[0])
            kept = case.target.environ.get(setting.name, "") if HOLE in value else ""
            if folders := folders_set(setting):
                yield setting.name, ":".join(filter(None, (*folders, kept)))
    for setting in runtime_settings(case, script):
        yield setting.name, text_of(setting.arguments[0]).replace(HOLE, "1")
