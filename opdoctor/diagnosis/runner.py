"""Run every check that applies, then the experiments. A crash in one stops no other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..text import say
from .backend import Check, Experiment
from .case import Case
from .findings import STAGES, Finding, Outcome, Skip, Stage
from .registry import topics
from .report import CRASHED_CHECK, RuntimeSummary, TargetSummary


def run_checks(case: Case) -> list[Outcome]:
    active = [topic for topic in topics() if topic.backend in (None, *case.backends)]
    steps = [step for topic in active for step in topic.checks()]
    checks = [step for step in steps if isinstance(step, Check)]
    outcomes: list[Outcome] = [
        Skip("input-not-examined", "file", say("input-not-examined", path=path), undecided=False)
        for path in case.inputs.unrecognised
    ]
    for check in sorted(checks, key=lambda check: STAGES.index(check.stage)):
        with crash_reported(outcomes, check.stage, check.run.__name__):
            outcomes.extend(check.run(case))
        case.findings = [outcome for outcome in outcomes if isinstance(outcome, Finding)]
    experiments = [step for step in steps if isinstance(step, Experiment)]
    for index, outcome in enumerate(list(outcomes)):
        if isinstance(outcome, Finding):
            with crash_reported(outcomes, outcome.stage, outcome.id):
                outcomes[index] = _concluded(case, outcome, experiments)
    return outcomes


def describe_target(case: Case) -> TargetSummary:
    runtimes = [
        RuntimeSummary(
            backend.name, backend.title, found.version, found.distribution, found.location
        )
        for backend in case.backends
        if (found := case.runtime(backend))
    ]
    python = case.target.python
    version = ".".join(map(str, python.version)) if python else ""
    return TargetSummary(case.target.platform, version or None, runtimes)


@contextmanager
def crash_reported(outcomes: list[Outcome], stage: Stage, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # noqa: BLE001
        reason = say("check-crashed", name=name, error=f"{type(error).__name__}: {error}")
        outcomes.append(Skip(CRASHED_CHECK, stage, reason))


def _concluded(case: Case, finding: Finding, experiments: list[Experiment]) -> Finding:
    if finding.confidence == "possible" and finding.severity == "error":
        finding = replace(finding, severity="warning")
    for backend in case.backends:
        paths = [library.path for library in case.libraries if case.backend_of(library) is backend]
        if finding.backend == backend.name or (finding.backend is None and finding.path in paths):
            finding = backend.advise(case, replace(finding, backend=backend.name))
    for experiment in experiments:
        finding = experiment.run(case, finding)
    return finding
