"""The op registry and the ONNX parser table, listed live before and after each plugin."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library, Model
from opdoctor.formats.onnx_skeleton import write_skeleton
from opdoctor.probe.children import Run, last_lines
from opdoctor.text import Text

from ...stages.dependencies.link import link_of
from ...stages.load.attempts import loads, plugins_of
from ...stages.load.probing import run_probe
from ...stages.model.required_ops import custom_ops
from ...stages.run.calls import model_label
from . import say
from .backend import BACKEND
from .installation import Installation, find_installation, is_core

_SCRIPT = Path(__file__).with_name("tables_probe.py")


class Listing(NamedTuple):
    operations: list[str]
    parsers: list[str]


class Tables(NamedTuple):
    run: Run
    skeletons: dict[Model, str]
    built_in: Listing
    added: dict[Library, Listing]

    def parse_error(self, model: Model) -> str | None:
        """Empty if the model parses, and None if that was not tried."""
        step = self.run.step("parse", self.skeletons[model])
        if step is None:
            return None
        if step.result is None:
            return self.run.failure
        message = "".join(last_lines(step.output, 1)) or "?"
        return "" if step.result["parsed"] else re.sub(r"^.*?:\d+: ", "", message)


def second_core(case: Case, library: Library) -> str | None:
    """The plugin's own libmigraphx, if Python's module has loaded another."""
    installation, link = find_installation(case), link_of(case, library)
    if not (installation and installation.module and link):
        return None
    return next((part.path for part in link.opening.fresh if is_core(part.name)), None)


def live_tables(case: Case) -> Tables | None:
    """None unless the installation starts, and exports both listing functions."""
    tables = read_tables(case)
    return tables if tables and tables.run.result("runtime") else None


@fact
def read_tables(
    case: Case, *bridges: str, placeholders: tuple[str, ...] = (), first_call: int | None = None
) -> Tables | None:
    installation = find_installation(case)
    if not (case.target.runs_code and installation and _listing_functions(installation)):
        return None
    libraries = [
        library
        for library in plugins_of(case, BACKEND)
        if loads(case, library) and not second_core(case, library)
    ]
    folder, skeletons = Path(tempfile.mkdtemp(dir=case.scratch)), {}
    for index, model in enumerate(case.inputs.models):
        write_skeleton(model.location, path := folder / f"{index}.onnx")
        skeletons[model] = str(path)
    paths = [*(library.location for library in libraries), *bridges]
    job: dict[str, object] = {
        "plugins": paths,
        "placeholders": placeholders,
        "models": [*skeletons.values()],
    }
    if case.options.call and not (bridges or placeholders or _why_not_called(case)):
        labelled = [
            (model_label(each.path, _custom(case, each)), os.path.abspath(each.location))
            for each in case.inputs.models
        ]
        job |= {"call_models": labelled, **calls_request(case, BACKEND, first_call)}
    run = run_tables(case, installation, libraries, job)

    before = built_in = Listing(**run.result("runtime") or {"operations": [], "parsers": []})
    added = {}
    for library in libraries:
        if listed := run.result("register", library.location):
            now = Listing(**listed)
            new = (
                sorted({*names} - {*earlier}) for names, earlier in zip(now, before, strict=True)
            )
            added[library], before = Listing(*new), now
    return Tables(run, skeletons, built_in, added)


def start_calls(case: Case, first: int | None) -> Run | Text | None:
    tables = read_tables(case) if first is None else read_tables(case, first_call=first)
    return tables and (_why_not_called(case) or tables.run)


def _why_not_called(case: Case) -> Text | None:
    installation = find_installation(case)
    if not (installation and installation.library("c")):
        return say("no-call", reason=say("no-c-api"))
    for library in plugins_of(case, BACKEND):
        if library.imports_any(b"hip", b"__hip", b"rocblas", b"miopen"):
            return say("no-call", reason=say("for-the-gpu", name=library.name))
    return None


def _custom(case: Case, model: Model) -> list[str]:
    return [each.node.op_type for each in custom_ops(case) if each.model is model]


def run_tables(
    case: Case, installation: Installation, libraries: Sequence[Library], job: Mapping[str, object]
) -> Run:
    runtime = {"tables": _listing_functions(installation), "c_api": installation.library("c")}
    return run_probe(case, _SCRIPT, libraries, {**runtime, "models": [], **job}, say("listing"))


def _listing_functions(installation: Installation) -> dict[str, tuple[str, str]]:
    # Not get_onnx_operators: from ROCm 7.2 it returns a list that is cached at the first call.
    core, onnx = installation.core.path, installation.library("onnx")
    operations = installation.function(core, "get_operators")
    parsers = installation.function(onnx, "get_op_parsers") if onnx else None
    if not (onnx and operations and parsers):
        return {}
    return {"operations": (core, operations), "parsers": (onnx, parsers)}
