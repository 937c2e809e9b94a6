"""The op registry and the ONNX parser table: who fills which, statically and live."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library, Model
from opdoctor.formats.onnx_skeleton import write_skeleton
from opdoctor.probe.children import Run, last_lines

from ..loading.attempts import link_of, loads, plugins_of, run_probe
from ..model.unresolved import Registered
from . import say
from .backend import BACKEND
from .installation import Installation, find_installation

_SCRIPT = Path(__file__).with_name("tables_probe.py")


class Calls(NamedTuple):
    """Which registration functions a plugin imports."""

    register_op: str | None
    register_op_parser: bool


class Tables(NamedTuple):
    run: Run
    skeletons: dict[Model, str]
    built_in_parsers: frozenset[str]
    operations: list[Registered]
    """Those that the plugins added; likewise `parsers`."""
    parsers: list[Registered]

    def parse_error(self, model: Model) -> str | None:
        """Empty if the model parses, and None if that was not tried."""
        for step in self.run.steps:
            if (step.name, step.subject) == ("parse", self.skeletons[model]):
                if step.result and step.result["parsed"]:
                    return ""
                said = "".join(last_lines(step.output, 1))
                return (
                    re.sub(r"^.*?:\d+: ", "", said) if step.result else f"{self.run.ending} {said}"
                )
        return None


@fact
def calls(case: Case, library: Library) -> Calls:
    link = link_of(case, library)
    own = (
        [each.image for each in link.repaired.fresh if not BACKEND.provides(each.name)]
        if link
        else []
    )
    names = [
        wanted.name
        for image in own
        for wanted in image.symbols.imports
        if b"migraphx" in wanted.name
    ]
    register_op = None
    if any(b"11register_opE" in name for name in names):
        register_op = "migraphx::register_op"
    elif b"migraphx_experimental_custom_op_register" in names:
        register_op = "migraphx_experimental_custom_op_register"
    return Calls(register_op, any(b"18register_op_parserE" in name for name in names))


def loadable_plugins(case: Case) -> list[Library]:
    """Those that load, and into this installation's tables."""
    elsewhere = {
        each.path
        for each in case.findings
        if each.id == "framework-version-skew" and each.stage == "registration"
    }
    return [
        each
        for each in plugins_of(case, BACKEND)
        if loads(case, each) and each.path not in elsewhere
    ]


@fact
def live_tables(case: Case) -> Tables | None:
    return read_tables(case, ())


def read_tables(case: Case, bridges: Sequence[str]) -> Tables | None:
    """None unless the installation exports both listing functions."""
    installation, libraries = find_installation(case), loadable_plugins(case)
    if not (case.target.runs_code and installation and _listing_functions(installation)):
        return None
    folder = Path(tempfile.mkdtemp(dir=case.scratch))
    skeletons = {
        model: str(folder / f"{index}.onnx") for index, model in enumerate(case.inputs.models)
    }
    for model, path in skeletons.items():
        write_skeleton(model.location, Path(path))
    plugins = [*(library.location for library in libraries), *bridges]
    run = run_tables(
        case, installation, libraries, {"plugins": plugins, "models": list(skeletons.values())}
    )

    before = run.result("runtime") or {"operations": [], "parsers": []}
    tables = Tables(run, skeletons, frozenset(before["parsers"]), [], [])
    listings = (step.result for step in run.steps if step.name == "register" and step.result)
    for library, after in zip(libraries, listings, strict=False):
        for name, added in (("operations", tables.operations), ("parsers", tables.parsers)):
            added += [
                Registered("", op, library) for op in sorted(set(after[name]) - set(before[name]))
            ]
        before = after
    return tables


def run_tables(
    case: Case,
    installation: Installation,
    libraries: Sequence[Library],
    request: Mapping[str, object],
) -> Run:
    runtime: dict[str, object] = {
        "tables": _listing_functions(installation),
        "c_api": installation.library("c"),
        "models": [],
    }
    return run_probe(case, _SCRIPT, libraries, {**runtime, **request}, say("listing"))


def _listing_functions(installation: Installation) -> dict[str, tuple[str, str]]:
    # Not get_onnx_operators: from ROCm 7.2 it returns a list that is cached at the first call.
    onnx = installation.library("onnx")
    operations = installation.symbol(installation.core, "13get_operators")
    parsers = (
        installation.symbol(installation.files.image(onnx), "14get_op_parsers") if onnx else None
    )
    if not (onnx and operations and parsers):
        return {}
    return {"operations": (installation.core.path, operations), "parsers": (onnx, parsers)}
