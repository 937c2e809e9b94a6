"""Take a backend's control kernel up the ladder. Each one computes y = x + 1."""

from __future__ import annotations

import re
import signal
from collections.abc import Callable, Iterator
from pathlib import Path

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import STAGES, Finding, Fix, Outcome, Passed, Skip, Stage
from opdoctor.probe.children import Run
from opdoctor.probe.compiler import BuildError, Recipe, build
from opdoctor.text import Text, sentences

from ..load.failures import rule_for_message, whereabouts
from . import say
from .keeping import Example, keep_example

INPUT = (-1.5, 0.0, 2.0, 40.25)
_STEPS: dict[str, Stage] = {
    "load": "load",
    "register": "registration",
    "model": "model",
    "compute": "run",
}


def climb(
    case: Case,
    backend: Backend,
    recipe: Recipe,
    run_with: Callable[[str], Run],
    example: Example,
    if_stopped: Callable[[Text], Finding] | None = None,
) -> Iterator[Outcome]:
    """`run_with` takes the built library through the steps of `_STEPS`, after any of its own.

    `if_stopped` makes the finding from the evidence, where no runtime takes part.
    """
    yield from keep_example(case, backend, recipe, example)
    try:
        library = build(recipe, case.target.environ, case.scratch)
    except BuildError as error:
        output = tuple(say("compiler-said", line=line) for line in error.output)
        yield _failure(
            backend, "toolchain-broken", say("cannot-build", reason=error.reason), output
        )
        return
    run = run_with(library)
    for step in run.steps:
        if step.name in _STEPS and run.result(step.name) is not None:
            stage = _STEPS[step.name]
            yield from map(Passed, STAGES[: STAGES.index(stage) + 1])
    if not run.succeeded:
        has_ended = bool(run.steps) and run.status is not None
        said = say("it-said", reason=run.failure)
        yield if_stopped(said) if if_stopped and has_ended else _stopped(backend, run)
    elif (computed := run.result("compute")) is None:
        yield Skip(
            "cannot-compute", "run", say("cannot-compute", title=backend.title), undecided=False
        )
    elif computed["output"] != (expected := [value + 1 for value in INPUT]):
        evidence = (say("numbers", given=INPUT, expected=expected, got=computed["output"]),)
        yield _failure(
            backend, "kernel-wrong-result", say("wrong-result", title=backend.title), evidence
        )


def control_model(case: Case, domain: str = "opdoctor.control") -> Path:
    """An ONNX model whose one node is the control's `AddOne`."""
    from opdoctor.formats.onnx_skeleton import one_node_model

    model = case.scratch / "control.onnx"
    model.write_bytes(one_node_model("AddOne", domain, len(INPUT)))
    return model


def broken_runtime(backend: Backend, run: Run) -> Outcome:
    """For a probe that failed in the runtime's own start-up."""
    if not run.steps or run.status is None:
        return Skip(
            "probe-failed", "run", say("no-answer", title=backend.title, reason=run.failure)
        )
    message = say("does-not-start", title=backend.title)
    evidence, advice = [say("it-said", reason=run.failure)], None
    evidence += whereabouts(run, ())[:1]
    if run.cause and run.error and not run.cause.endswith(run.error):
        evidence.append(say("first-cause", cause=" ".join(run.cause.split())))
    if missing := re.search(r"No module named '([\w.]+)'", run.cause or ""):
        advice = say("fix-missing-module", module=missing[1], title=backend.title)
    elif rule := rule_for_message(run.cause or run.output):
        evidence.append(say("cause-is", cause=rule.title, id=rule.id))
        advice = rule.fix
    elif run.status == -signal.SIGILL:
        advice = say("fix-instruction-set", title=backend.title)
    general = sentences(advice, say("fix-runtime", title=backend.title))
    fix = backend.fix_for_failed_start(run) or general
    return _failure(backend, "runtime-broken", message, tuple(evidence), fix)


def _stopped(backend: Backend, run: Run) -> Outcome:
    step, evidence = run.failed_step, (say("it-said", reason=run.failure),)
    if step is None or step.name not in _STEPS:
        return broken_runtime(backend, run)
    if step.name == "load" and run.error:
        return _failure(
            backend, "toolchain-broken", say("cannot-load", title=backend.title), evidence
        )
    return _failure(
        backend, "runtime-broken", say(f"stops-at-{step.name}", title=backend.title), evidence
    )


def _failure(
    backend: Backend,
    rule: str,
    message: Text,
    evidence: tuple[Text, ...],
    own_fix: Text | None = None,
) -> Finding:
    general = say(
        "fix-toolchain" if rule == "toolchain-broken" else "fix-runtime", title=backend.title
    )
    fix = Fix(own_fix or general)
    return Finding(rule, "run", message, fix, backend.name, None, evidence, backend=backend.name)
