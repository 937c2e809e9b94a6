"""Weigh the findings on a model against what a real session said."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix, Outcome, Skip
from opdoctor.diagnosis.inputs import Model
from opdoctor.diagnosis.registry import rule_named
from opdoctor.formats.onnx_skeleton import Renames

from ..model.demands import Demand
from . import say
from .built_ins import runtime_facts
from .recording import callable_plugins, plugins
from .session import open_sessions, sessions

_CPU_BUILD = {"CPUExecutionProvider", "AzureExecutionProvider"}


def confirm(
    case: Case, model: Model, demands: list[Demand], findings: list[Finding], unknown: list[Demand]
) -> Iterator[Outcome]:
    real = sessions(case)
    if real is None or not real.was_tried(model):
        yield from (replace(finding, confidence=_at_most_likely(finding)) for finding in findings)
        if real and real.run.result("runtime") and not _has_errors(case.findings):
            yield Skip("probe-failed", "model", say("no-session", reason=real.run.failure))
        return
    refusal = real.refusal(model)
    if refusal is None:
        for finding in findings:
            overruled = replace(
                finding.with_evidence(say("overruled")), severity="note", confidence="possible"
            )
            yield overruled if finding.severity == "error" else finding
        return

    says = say("runtime-says", message=refusal)
    named = [finding for finding in findings if _is_about(refusal, finding.subject.split()[-1])]
    yield from (
        finding.with_evidence(says) if finding in named[:1] else finding for finding in findings
    )
    every_plugin_is_in = callable_plugins(case) == plugins(case) and len(case.libraries) == len(
        case.inputs.libraries
    )
    if _has_errors(named) or _has_errors(case.findings) or not every_plugin_is_in:
        return
    rule = _classify(case, refusal)
    if rule is None or any(finding.confidence == "possible" for finding in named):
        if not _has_errors(findings):
            yield Skip("session-inconclusive", "model", say("inconclusive", message=refusal))
    elif unknown or not _has_errors(findings) or rule != "op-not-registered":
        demand = next((each for each in demands if _is_about(refusal, each.node.op_type)), None)
        if not any(finding.id == rule and finding.severity == "error" for finding in findings):
            yield _from_refusal(model, rule, demand, refusal)


def try_renames(
    case: Case, model: Model, renames: Renames, outcomes: list[Outcome]
) -> Iterator[Outcome]:
    """Give the nodes the plugin's names in a temporary copy, and see whether that is all it takes."""
    renames = {old: new for old, new in renames.items() if new[0] != "ai.onnx"}
    cured = bool(renames and sessions(case)) and open_sessions(case, {model: renames}).opens(model)
    for outcome in outcomes:
        renamed = isinstance(outcome, Finding) and outcome.id in (
            "op-name-mismatch",
            "op-domain-mismatch",
        )
        if cured and renamed and isinstance(outcome, Finding) and outcome.severity == "error":
            yield replace(
                outcome.with_evidence(say("renamed-opens")), fix=replace(outcome.fix, verified=True)
            )
        else:
            yield outcome


def _at_most_likely(finding: Finding) -> Confidence:
    return "likely" if finding.confidence == "confirmed" else finding.confidence


def _has_errors(findings: list[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def _is_about(refusal: str, word: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", refusal) is not None


def _classify(case: Case, refusal: str) -> str | None:
    patterns: dict[str, str] = say.tables["refusals"]
    rule = next((rule for rule, pattern in patterns.items() if re.search(pattern, refusal)), None)
    # The session had only the CPU, and this build may have the kernel on its GPU.
    has_more_than_cpu = not set(runtime_facts(case)["providers"]) <= _CPU_BUILD
    return None if rule == "op-unsupported-by-runtime" and has_more_than_cpu else rule


def _from_refusal(model: Model, rule: str, demand: Demand | None, refusal: str) -> Finding:
    subject = demand.node.op_type if demand else model.path
    untyped_call = (
        demand
        and "type inference failed" in refusal
        and model.onnx.body_of(demand.node) is not None
    )
    return Finding(
        rule,
        "model",
        say("refuses", subject=subject, cause=rule_named(rule).title),
        Fix(say("fix-value-info") if untyped_call else rule_named(rule).fix),
        subject,
        model.path,
        (*([demand.origin] if demand else []), say("runtime-says", message=refusal)),
    )
