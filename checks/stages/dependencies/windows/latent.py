"""Faults that let Windows bind everything, and strike once the code runs."""

from __future__ import annotations

from dataclasses import replace

from opdoctor.diagnosis.findings import Contingent, Doubt, Finding, Scope

from .. import say


def unless_it_crashed(finding: Finding) -> Contingent:
    """A warning, since that code may never run. Beside a crash, it is the cause."""
    crash = Scope([finding.path], ["crash-on-load"])
    cause = replace(finding.with_evidence(say("it-crashed")), also_fails=("load",))
    return Contingent(
        [crash],
        without=[replace(finding, severity="warning", confidence="likely")],
        beside=[replace(cause, confidence="likely"), Doubt(crash, None, severity=None)],
    )
