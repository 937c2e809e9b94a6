"""Faults that let Windows bind everything, and strike once the code runs."""

from __future__ import annotations

from collections.abc import Callable

from opdoctor.diagnosis.findings import Contingent, Doubt, Finding, Scope

from .. import say


def unless_it_crashed(finding: Callable[..., Finding]) -> Contingent:
    """A warning, since that code may never run. Beside a crash, it is the cause."""
    alone = finding(severity="warning", confidence="likely")
    cause = finding(confidence="likely", also_fails=("load",)).with_evidence(say("it-crashed"))
    crash = Scope([alone.path], ["crash-on-load"])
    return Contingent([crash], [alone], [cause, Doubt(crash, None, severity=None)])
