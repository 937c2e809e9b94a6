"""The control plugin: cross-compiled, and computed in opdoctor's own host."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Passed, Remark, Skip
from opdoctor.probe.children import Run
from opdoctor.probe.compiler import BuildError, build
from opdoctor.text import Text

from ...stages.run.control import INPUT, climb
from ...stages.run.keeping import Example, keep_example
from . import say
from .backend import BACKEND
from .emulation import run_host
from .toolchain import Toolchain, toolchain_for

_PLUGIN = "librkcst_add_one.so"


def run_control(case: Case) -> Iterator[Outcome]:
    toolchain = toolchain_for(case, tuple(say.tables["abi"]))
    if not isinstance(toolchain, Toolchain):
        yield _broken_tools(say("control-not-built", reason=toolchain))
        return
    try:
        yield from _climb(case, toolchain)
    except BuildError as error:
        said = (say("compiler-said", line=each) for each in error.output)
        yield _broken_tools(say("control-not-built", reason=error.reason), *said)


def _climb(case: Case, toolchain: Toolchain) -> Iterator[Outcome]:
    recipe, numbers = toolchain.recipe("control.c", _PLUGIN), list(map(str, INPUT))
    command = [*toolchain.launcher, "./host", f"./{_PLUGIN}", *numbers]
    example = Example(command, {}, [toolchain.host_recipe])

    def run_with(library: str) -> Run:
        return run_host(case, toolchain, [library, *numbers], {})

    if not toolchain.can_run:
        yield from keep_example(case, BACKEND, recipe, example)
        build(recipe, case.target.environ, case.scratch)
        yield Passed("file")
        reason = say("no-emulator", name=toolchain.emulator_name)
        yield Skip("cannot-compute", "run", say("built-not-run", reason=reason))
        return
    # No part of RKNN runs here, so none can be at fault.
    if_stopped = partial(_broken_tools, say("control-fails"))
    yield from climb(case, BACKEND, recipe, run_with, example, if_stopped)
    where = (
        say("control-native")
        if toolchain.is_native
        else say("control-emulated", compiler=toolchain.compiler[0], qemu=toolchain.emulator_name)
    )
    yield Remark(say("control-title"), [(0, where), (0, say("control-limits"))])


def _broken_tools(message: Text, *evidence: Text) -> Finding:
    fix, name = Fix(say("fix-tools")), BACKEND.name
    return Finding("toolchain-broken", "run", message, fix, name, None, evidence, backend=name)
