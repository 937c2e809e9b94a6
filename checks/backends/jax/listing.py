"""One run of the listing probe, and the targets that it saw."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run

from ...stages.load.attempts import loads, plugins_of
from ...stages.load.entry_points import offers
from ...stages.load.probing import run_probe
from ...stages.registration.listing import is_part_of_runtime
from . import say
from .backend import BACKEND, holds, is_pjrt_plugin
from .handlers import defined_handlers
from .script_targets import Target, written_targets

PROBE = Path(__file__).with_name("listing_probe.py")
_GPU_MARKS = (b"cudaLaunch", b"cuLaunch", b"hipLaunch", b"Failed to get platform stream")


def plugins(case: Case) -> list[Library]:
    return [each for each in plugins_of(case, BACKEND) if not is_part_of_runtime(case, each)]


def imported(case: Case) -> list[str]:
    modules = [module for each in case.inputs.packages for module in each.modules]
    modules += [module for each in case.inputs.distributions for module in each.modules]
    return list(dict.fromkeys((*case.options.imports, *modules)))


def is_released_with_jaxlib(case: Case, library: Library) -> bool:
    wheel = case.distribution_of(library)
    return bool(
        wheel and wheel.name.startswith("jax-") and wheel.version == case.version_of(BACKEND)
    )


@fact
def run_listing(case: Case, first_call: int | None) -> Run | None:
    python = case.target.python if case.target.runs_code and case.runtime(BACKEND) else None
    if not (python and python.find("jax/__init__.py")):
        return None
    loaded = [each for each in plugins(case) if loads(case, each)]
    if plugins(case) and not loaded:
        return None
    request = {
        "import": imported(case),
        "targets": {each.location: list(_to_register(case, each)) for each in loaded},
        "pjrt": [each.location for each in loaded if is_pjrt_plugin(each)],
        **calls_request(case, BACKEND, first_call),
    }
    return run_probe(case, PROBE, loaded, request, say("starting"))


@fact
def listed(case: Case) -> list[tuple[Target, str]] | None:
    """Each target with jaxlib's refusal of it, which is empty if there was none."""
    run = run_listing(case, None)
    if not (result := run.result("targets") if run else None):
        return None
    libraries = {os.path.realpath(each.location): each for each in plugins(case)}
    events = {each.event.index: each.event for each in written_targets(case) if each.event}
    return [
        (
            Target(
                None if each.get("is_bare") else each["name"],
                each["platform"] or None,
                each["is_typed"],
                libraries.get(each["file"]),
                each.get("function"),
                events.get(each.get("event")),
            ),
            each.get("refusal", ""),
        )
        for each in result["all"]
    ]


def bare_handlers(case: Case, library: Library) -> list[str]:
    """The exports that the file or the user shows to be handlers, and no script registers."""
    named = {each.function for each in written_targets(case) if each.library is library}
    shown = dict.fromkeys((*defined_handlers(case, library), *case.options.expected_ops))
    is_opened = BACKEND.recognises(library) and not library.is_python_module
    return [
        name for name in shown if is_opened and name not in named and offers(case, library, name)
    ]


def _to_register(case: Case, library: Library) -> Iterator[tuple[Any, ...]]:
    for name, platform, is_typed, owner, function, event in written_targets(case):
        if owner is library and function and event and is_typed is not None:
            is_getter = function.endswith("()")
            more = {"function": function, "event": event.index, "is_certain": event.is_certain}
            if is_getter or (name and offers(case, library, function)):
                yield name, function, platform or "", int(is_typed), more
    is_gpu = any(holds(library, mark) or library.imports_any(mark) for mark in _GPU_MARKS)
    for name in bare_handlers(case, library):
        yield name, name, "", 1, {"function": name, "is_bare": True, "is_gpu": is_gpu}
