"""Match each model against the interpreter, and weigh what that really said of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome, Severity, Skip
from opdoctor.diagnosis.inputs import Artifact
from opdoctor.formats.loadable import Defect
from opdoctor.text import Text, sentences, some

from ...stages.load.failures import crash_finding
from . import say
from .custom_ops import CustomOps
from .installation import first_release, recorded, release_of, upgrade
from .interpreter import answer, quote, usable, verdicts
from .model_file import Op, models, not_a_model
from .plugins import (
    applies_delegates,
    delegates,
    has_own_interpreter,
    may_add_more,
    plugins,
    registerers,
)
from .tiny_model import CUSTOM


def check_models(case: Case) -> Iterator[Outcome]:
    for model, uses in models(case).items():
        table, ops = CustomOps(case, model, uses), [op for op in uses if not op.is_custom]
        outcomes = [*_built_in(case, model, ops, table), *table.match()]
        yield from outcomes
        if not any(isinstance(each, Finding) for each in outcomes):
            yield from _other_failure(case, model, table)
    if expected := case.options.expected_ops:
        yield from CustomOps(case, None, {Op(CUSTOM, x, 1): [(0, 0)] for x in expected}).match()


def _built_in(case: Case, model: Artifact, ops: list[Op], table: CustomOps) -> Iterator[Outcome]:
    """Every op code must resolve, even one that no node has."""
    stock, known = answer(case, "stock"), recorded(case)
    versions = stock["built_in"] if stock else known.op_versions if known else None
    if not ops or table.is_opened:
        return
    if versions is None or has_own_interpreter(case):
        first = first_release(case, ops)
        enough = first and say("first-enough", name=first.name, version=first.version)
        yield Skip("ops-not-listed", "model", sentences(say("no-table", name=model.name), enough))
    elif late := [op for op in ops if op.version > op.highest_in(versions)]:
        name, version = release_of(case)
        message = say("too-new", model=model.name, name=name, version=version)
        evidence = [_shortfall(op, versions) for op in late[:4]]
        evidence += [say("and-more", ops=some(op.name for op in late[4:]))] * bool(late[4:])
        evidence += [quote(table.refusal)] * bool(table.refusal)
        # A registerer can add built-in ops too, and a delegate cannot.
        is_sure = not may_add_more(case, by_delegate=False) and (
            table.refusal or not registerers(case)
        )
        severity: Severity = "error" if is_sure else "warning"
        rule, fix, op = "runtime-older-than-model", upgrade(case, ops), late[0].name
        about = About(op=op, model=model.path)
        yield Finding(
            rule, "model", message, fix, op, model.path, (*evidence,), severity, about=about
        )


def _shortfall(op: Op, versions: Sequence[int]) -> Text:
    highest = op.highest_in(versions)
    return say("has-up-to" if highest else "has-none", op=op.name, wanted=op.version, has=highest)


def _other_failure(case: Case, model: Artifact, table: CustomOps) -> Iterator[Outcome]:
    """For a model none of whose ops is known to be missing."""
    run, said = verdicts(case), quote(table.refusal)
    if run is None or answer(case, "runtime") is None or usable(case) != plugins(case):
        return
    if run.failed_at("model", model.location) and run.plugin_died:
        during = say("while-preparing", model=model.name)
        yield crash_finding(case, usable(case)[0], run, during, stage="model", confidence="likely")
    elif not run.succeeded and answer(case, "model", model.location) is None:
        yield Skip("probe-failed", "model", say("not-opened", name=model.name, reason=run.failure))
    elif "valid Flatbuffer" in table.refusal:
        yield not_a_model(model, Defect("malformed", model.path, model.identity)).with_evidence(
            said
        )
    elif not (table.refusal and table.is_complete):
        return
    elif table.is_opened or (delegates(case) and applies_delegates(case)):
        yield Skip("session-inconclusive", "model", say("inconclusive", name=model.name, said=said))
    else:
        message, fix = say("refused", name=model.name), Fix(say("fix-older"))
        rule, place = "runtime-older-than-model", (model.name, model.path)
        yield Finding(rule, "model", message, fix, *place, (said,), confidence="possible")
