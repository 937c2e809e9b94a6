"""A plugin's ops, listed by a recording host that needs no ONNX Runtime."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run

from ...stages.load.attempts import loads
from ...stages.load.entry_points import offers
from ...stages.load.probing import run_probe
from ...stages.model.plugins import recognised_plugins
from ...stages.model.unresolved import Registered
from . import say
from .backend import BACKEND, ENTRY_POINT, minor_version

REQUIRED, OPTIONAL, VARIADIC = 0, 1, 2
_SCRIPT = Path(__file__).with_name("recording_probe.py")


class Argument(NamedTuple):
    element_type: int
    """0 for any."""
    kind: int


class CustomOp(NamedTuple):
    registered: Registered
    provider: str
    inputs: list[Argument]
    outputs: list[Argument]
    since: int
    api_version: int
    lacks: list[str]
    """The functions of a kernel that it leaves null."""

    @property
    def key(self) -> tuple[str, str]:
        return self.registered.domain, self.registered.name


class Recording(NamedTuple):
    run: Run
    answer: dict[str, Any]
    """Empty if the entry point did not return."""
    ops: list[CustomOp]

    @property
    def is_complete(self) -> bool:
        return "attached" in self.answer and self.answer["status"] is None


def plugins(case: Case) -> list[Library]:
    return recognised_plugins(case, BACKEND)


def callable_plugins(case: Case) -> list[Library]:
    return [each for each in plugins(case) if offers(case, each, ENTRY_POINT) and loads(case, each)]


def usable_as_given(case: Case) -> bool:
    return callable_plugins(case) == plugins(case) and not case.has_unreadable_library


@fact
def all_ops(case: Case) -> list[CustomOp]:
    return [op for library in callable_plugins(case) for op in record(case, library).ops]


@fact
def record(case: Case, library: Library, like_the_runtime: bool = False) -> Recording:
    """By default any API version is granted, which shows a too-new plugin without its crash."""
    runtime = case.runtime(BACKEND)
    request = {
        # Some plugins choose their API version by this string.
        "version": (runtime and runtime.version) or say.tables["assumed_version"],
        "refuse_above": minor_version(case) if like_the_runtime else None,
    }
    run = run_probe(case, _SCRIPT, [library], request, say("recording", name=library.name))
    answer = run.result("record") or {}
    ops = [
        CustomOp(
            Registered(domain, op["name"], library),
            op["provider"],
            [Argument(*entry) for entry in op["inputs"]],
            [Argument(*entry) for entry in op["outputs"]],
            op["since"],
            op["version"],
            op["lacks"],
        )
        for domain, described in answer.get("attached", ())
        for op in described
    ]
    return Recording(run, answer, ops)


def asks_too_much(case: Case, library: Library) -> bool:
    """A plugin that settles for an older API when it is refused is healthy."""
    newest = minor_version(case)
    if newest is None or record(case, library).answer.get("api", 0) <= newest:
        return False
    return not record(case, library, like_the_runtime=True).ops
