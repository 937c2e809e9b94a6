"""A probe that died on a model, without `--call`: it counts only if it was in a plugin then."""

from __future__ import annotations

import os

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Severity
from opdoctor.diagnosis.registry import rule_named
from opdoctor.probe.children import Run, last_lines
from opdoctor.text import Text

from ..load.failures import site_of
from . import say


def crash_in_plugin(
    case: Case, run: Run, model: str, during: Text, severity: Severity = "error"
) -> Finding | None:
    site = site_of(run, case.libraries)
    if site is None or not site.is_in_plugin:
        return None
    name, rule = os.path.basename(model), rule_named("crash-on-call")
    message = say("model-crashed", ending=run.ending, during=during, name=name)
    evidence = (*site.evidence, *(say("call-printed", line=x) for x in last_lines(run.output, 2)))
    about = About(model=model)
    return Finding(
        rule.id,
        "run",
        message,
        Fix(rule.fix),
        name,
        model,
        evidence,
        severity,
        "likely",
        about=about,
    )
