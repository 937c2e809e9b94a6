"""The real interpreter's word on the plugins and the models."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.python_values import is_known, text_of
from opdoctor.probe.children import Run
from opdoctor.text import Text

from ...stages.load.attempts import loads
from ...stages.load.entry_points import offers
from ...stages.load.probing import run_probe
from ...stages.run.calls import model_label
from . import say
from .backend import BACKEND, CREATE
from .installation import module_of
from .model_file import models
from .plugins import (
    applies_delegates,
    delegate_call,
    delegates,
    has_own_interpreter,
    plugins,
    registerers,
)
from .tiny_model import standard_model

_MOST_BYTES_OPENED = 256 << 20  # XNNPACK copies the weights of a model that is opened.
_SCRIPT = Path(__file__).with_name("interpreter_probe.py")


def verdicts(case: Case) -> Run | None:
    return _verdicts(case, None)


def answer(case: Case, step: str, subject: str | None = None) -> dict[str, Any] | None:
    run = verdicts(case)
    return run.result(step, subject) if run else None


def quote(refusal: str) -> Text:
    """Without the advice that follows the fault."""
    fault = re.split(r"(?<=\.)\s(?:See|An older|Make sure)", refusal)[0]
    return say("runtime-says", message=" ".join(fault.split()))


def start_calls(case: Case, first: int | None) -> Run | Text | None:
    return _verdicts(case, first) if usable(case) == plugins(case) else None


@fact
def usable(case: Case) -> list[Library]:
    """The plugins that load, and that have the functions which are looked up in them."""
    needs = [(each.library, each.name) for each in registerers(case)]
    needs += [(each, CREATE) for each in delegates(case)]
    lacking = {library for library, name in needs if not offers(case, library, name)}
    return [each for each in plugins(case) if each not in lacking and loads(case, each)]


def options_of(case: Case, delegate: Library) -> dict[str, str] | None:
    """Those that a script gives it; None if they are not known."""
    call = delegate_call(case, delegate)
    given = (call.argument(1, "options") or {}) if call else None
    if isinstance(given, dict) and all(map(is_known, (*given, *given.values()))):
        return {text_of(key): text_of(value) for key, value in given.items()}
    return None


@fact
def _verdicts(case: Case, first: int | None) -> Run | None:
    runtime = case.runtime(BACKEND) if case.target.runs_code else None
    if not (runtime and runtime.is_python_package) or has_own_interpreter(case):
        return None
    read, loaded = models(case), usable(case)
    custom = {model: [op.name for op in ops if op.is_custom] for model, ops in read.items()}
    job = {
        "ops": sorted({*case.options.expected_ops}.union(*custom.values())),
        "registerers": [
            (x.library.location, x.name) for x in registerers(case) if x.library in loaded
        ],
        "delegates": [(x.location, options_of(case, x)) for x in delegates(case) if x in loaded],
        "applies": applies_delegates(case),
        "models": [each.location for each in read if each.identity.size <= _MOST_BYTES_OPENED],
        "call_models": [(model_label(x.path, ops), x.location) for x, ops in custom.items()],
        "writer": os.fspath(Path(__file__).with_name("tiny_model.py")),
        **calls_request(case, BACKEND, first),
    }
    return run_interpreter(case, loaded, job)


def run_interpreter(case: Case, libraries: Sequence[Library], job: Mapping[str, object]) -> Run:
    runtime, tiny = case.runtime(BACKEND), case.scratch / "add.tflite"
    assert runtime is not None
    tiny.write_bytes(standard_model())
    request = {"module": module_of(runtime), "tiny": str(tiny), **job}
    return run_probe(case, _SCRIPT, libraries, request, say("starting"))
