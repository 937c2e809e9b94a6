"""Weigh the findings on a model against what a real session said."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import (
    About,
    Contingent,
    Doubt,
    Finding,
    Fix,
    Observation,
    Outcome,
    Scope,
    Skip,
)
from opdoctor.diagnosis.inputs import Model
from opdoctor.diagnosis.registry import rule_named

from ...stages.model.required_ops import RequiredOp
from ...stages.run.crashes import crash_in_plugin
from . import say
from .backend import BACKEND
from .built_ins import runtime_facts
from .recording import usable_as_given
from .session import sessions

_CPU_BUILD = {"CPUExecutionProvider", "AzureExecutionProvider"}


def confirm(
    case: Case, model: Model, required_ops: Sequence[RequiredOp], proposed: Sequence[Outcome]
) -> Iterator[Outcome]:
    real = sessions(case)
    refusal = real.refusal(model) if real else None
    own = Scope(backends=[BACKEND.name], names=[model.path], at_least="note")
    if refusal is None:
        yield Doubt(own, None, "error", "likely")
        died = real and real.run.failed_at("session", real.skeletons[model])
        if real and died and (crash := crash_in_plugin(case, real.run, model.path, say("opening"))):
            yield from _unless_a_plugin_fails(case, crash)
        elif real and real.run.result("runtime"):
            reason = say("no-session", reason=real.run.failure)
            yield from _unless_a_plugin_fails(case, Skip("probe-failed", "model", reason))
        return
    if not refusal:
        yield Observation(own._replace(at_least="error"), True, say("overruled"))
        return
    findings = [each for each in proposed if isinstance(each, Finding)]
    doubted = [each.scope for each in proposed if isinstance(each, Doubt)]
    errors = list(filter(Scope(but_not=doubted).holds, findings))
    named = [each for each in findings if _names(refusal, each.subject.rpartition(" ")[2])]
    for first in named[:1]:  # The runtime names only the first fault.
        scope = own._replace(rules=[first.id], subject=re.escape(first.subject) + "$")
        yield Observation(scope, False, say("runtime-says", message=refusal))
    if any(each in errors for each in named):
        return
    rule = _classify(case, refusal)
    if rule and all(finding.id != rule for finding in findings):
        yield from _unless_a_plugin_fails(case, _unforeseen(model, required_ops, rule, refusal))
    elif not errors:
        reason = say("inconclusive", message=refusal)
        yield from _unless_a_plugin_fails(case, Skip("session-inconclusive", "model", reason))


def _unless_a_plugin_fails(case: Case, outcome: Outcome) -> Iterator[Contingent]:
    if usable_as_given(case):
        paths = [library.path for library in case.libraries]
        yield Contingent([Scope(paths, stages=["load", "registration"])], [outcome])


def _unforeseen(
    model: Model, required_ops: Sequence[RequiredOp], rule: str, refusal: str
) -> Finding:
    required = next((each for each in required_ops if _names(refusal, each.node.op_type)), None)
    subject = required.node.op_type if required else model.path
    is_call = required is not None and model.onnx.body_of(required.node) is not None
    lacks_value_info = is_call and "type inference failed" in refusal
    return Finding(
        rule,
        "model",
        say("refuses", subject=subject, cause=rule_named(rule).title),
        Fix(say("fix-value-info") if lacks_value_info else rule_named(rule).fix),
        subject,
        model.path,
        (*([required.origin] if required else []), say("runtime-says", message=refusal)),
        about=About(op=required.label if required else None),
    )


def _classify(case: Case, refusal: str) -> str | None:
    patterns: dict[str, str] = say.tables["refusals"]
    rule = next((rule for rule, pattern in patterns.items() if re.search(pattern, refusal)), None)
    # The session had only the CPU, and this build may have the kernel on its GPU.
    has_more_than_cpu = not set(runtime_facts(case)["providers"]) <= _CPU_BUILD
    return None if rule == "op-unsupported-by-runtime" and has_more_than_cpu else rule


def _names(refusal: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", refusal) is not None
