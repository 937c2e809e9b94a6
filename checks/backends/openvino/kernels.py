"""A custom op that reads, and that the CPU device cannot run."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Passed, Severity, Skip
from opdoctor.diagnosis.inputs import Model
from opdoctor.text import Text

from ...stages.run.crashes import crash_in_plugin
from . import say
from .extensions import plugins
from .verdicts import MOST_WEIGHT_BYTES, Answer, Verdicts, verdicts
from .virtual_tables import hides_a_kernel, promises_what_it_inherits

_RULE = "no-kernel-for-device"
_NO_EVALUATE = re.compile(r"(?s)Unsupported operation of type: (\S+).*evaluate\(\) is not impl")
_EVALUATE_FAILED = re.compile(r"[Ee]valuation failed (?:for core operation|on node of type): (\w+)")


def check_kernels(case: Case) -> Iterator[Outcome]:
    if real := verdicts(case):
        yield from filter(None, (_judge(case, real, model) for model in real.subjects))
    is_compiled = case.options.call or case.inputs.models or case.inputs.artifacts
    for library in () if is_compiled else plugins(case):
        if library.elf and hides_a_kernel(library.elf):  # It may be meant for constant folding.
            message, fix = say("kernel-hidden", name=library.name), Fix(say("fix-evaluate"))
            yield Finding(_RULE, "run", message, fix, library.name, library.path, (), "note")


def _judge(case: Case, real: Verdicts, model: Model) -> Outcome | None:
    step = real.run.step("compile", real.subjects[model])
    compiled, ran = real.answer("compile", model), real.answer("infer", model)
    if step is None:
        return None
    if compiled is None or step.result is None:
        return Skip("probe-failed", "run", say("not-compiled", message=real.run.failure))
    if step.result.get("too_large"):
        reason = say("too-large", name=model.path, megabytes=MOST_WEIGHT_BYTES >> 20)
        return Skip("model-too-large", "run", reason, undecided=False)
    if compiled.refusal:
        return _not_compiled(model, compiled, step.result["devices"])
    if real.run.step("infer", step.subject) is None:
        return None
    if ran and not ran.refusal:
        return Passed("run")
    if ran and (failed := _EVALUATE_FAILED.search(ran.refusal)):
        return _evaluate_fails(case, model, failed[1], ran)
    if case.options.call:
        return None
    if real.run.failed_at("infer", step.subject) and (
        crash := crash_in_plugin(case, real.run, model.path, say("on-zeros"), "warning")
    ):
        return crash
    reason = say("not-run", message=ran.one_line if ran else real.run.failure)
    return Skip("session-inconclusive", "run", reason, undecided=False)


def _not_compiled(model: Model, answer: Answer, devices: list[str]) -> Outcome:
    op = _NO_EVALUATE.search(answer.refusal)
    if op is None:
        reason = say("not-compiled", message=answer.one_line)
        return Skip("session-inconclusive", "run", reason, undecided=answer.is_exact)
    message = say("no-evaluate", op=op[1])
    if any(device.startswith("GPU") for device in devices):
        return _finding(model, op[1], message, answer, "warning").with_evidence(
            say("gpu-may-run-it")
        )
    return _finding(model, op[1], message, answer)


def _evaluate_fails(case: Case, model: Model, op: str, answer: Answer) -> Finding:
    if any(each.elf and promises_what_it_inherits(each.elf) for each in plugins(case)):
        return _finding(model, op, say("evaluate-inherited", op=op), answer)
    message, fix = say("evaluate-false", op=op), Fix(say("fix-evaluate-false"))
    return Finding(
        _RULE, "run", message, fix, op, model.path, (answer.quote,), confidence="possible"
    )


def _finding(
    model: Model, op: str, message: Text, answer: Answer, severity: Severity = "error"
) -> Finding:
    fix = Fix(say("fix-evaluate"))
    return Finding(_RULE, "run", message, fix, op, model.path, (answer.quote,), severity)
