"""From the collected outcomes to what a report shows."""

from __future__ import annotations

from collections.abc import Sequence

from ..decide import decide
from ..fixes.planner import plan_fixes
from ..target.description import Description
from ..target.target import described_target
from .case import Case
from .findings import Outcome
from .registry import backends
from .report import Report, RuntimeSummary, TargetSummary, make_report
from .temporary import without_temporary_names


def conclude(outcomes: Sequence[Outcome], target: Case | Description) -> Report:
    """The report of a command that has neither a policy nor several cases."""
    decided = decide(outcomes)
    if isinstance(target, Description):
        plan_fixes(decided, [], described_target(target))
        return make_report(decided, _summary_of(target))
    plan_fixes(decided, [target])
    return make_report(without_temporary_names(target, decided), describe_target(target))


def describe_target(case: Case) -> TargetSummary:
    if case.target.description:
        return _summary_of(case.target.description)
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


def _summary_of(description: Description) -> TargetSummary:
    source = description.source
    runtimes = [
        RuntimeSummary(name, backends()[name].title, version, None, source, source)
        for name, version in description.runtimes.items()
        if name in backends()
    ]
    return TargetSummary(description.platform, description.python, runtimes)
