"""Something is amiss with an installed distribution. It is an error once a failure shows that."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.declared import all_copies, family_of, installed_as, with_requirements
from opdoctor.diagnosis.findings import Contingent, Doubt, Finding, Fix, Outcome, Scope, Severity
from opdoctor.diagnosis.registry import backends
from opdoctor.target.distributions import Distribution
from opdoctor.text import Text

from ...stages.load.attempts import import_run

OF_RELEASES = ("framework-version-skew", "cxx11-abi-mismatch", "cxx-standard-mismatch")


class Suspect(NamedTuple):
    rule: str
    wheel: Distribution
    message: Text
    evidence: tuple[Text, ...]
    fix: Fix
    severity: Severity
    """While everything imports."""
    files: Collection[str] = ()
    """The names of those that a failure would mention."""
    explains_any_failure: bool = False
    leaves_strays: bool = False
    """Its folder holds libraries of another release, which nothing may load."""
    decides_release: bool = False
    """Another version is in effect than the one that was meant."""


@fact
def asked_about(case: Case) -> list[Distribution]:
    """The installed distributions among the inputs."""
    packages = [each for each in case.inputs.packages if each.is_installed_in(case.target.python)]
    owners = (
        wheel
        for package in packages
        for wheel in all_copies(case)
        if os.path.realpath(wheel.root) == os.path.realpath(package.root)
        and set(wheel.modules).intersection(package.modules)
    )
    return case.inputs.distributions or list(owners)


@fact
def involved(case: Case) -> list[Distribution]:
    """Those, their runtimes, and all that any of them requires."""
    runtimes = (installed_as(case, each.package_name) for each in case.backends)
    own = asked_about(case)
    return with_requirements(case, [*own, *filter(None, runtimes)]) if own else []


def is_runtime(wheel: Distribution) -> bool:
    return any(wheel.name in each.distributions for each in backends().values())


def failures(case: Case) -> Scope:
    return Scope([*case.paths, None])


@fact
def complaint(case: Case) -> str:
    """What the failed imports said, in their own words."""
    runs = (import_run(case, each) for each in case.inputs.packages)
    return "\n".join(f"{e.error}\n{e.cause}\n{e.output}" for e in runs if e and not e.succeeded)


def is_mentioned(case: Case, names: Collection[str]) -> bool:
    words = "|".join(map(re.escape, names))
    return bool(names and re.search(rf"(?i)(?<![\w-])({words})(?![\w-])", complaint(case)))


def weighed(case: Case, suspect: Suspect) -> Iterator[Outcome]:
    wheel, severity = suspect.wheel, suspect.severity
    subject = family_of(wheel.name)[0]
    told = (suspect.message, suspect.fix, subject, wheel.root, suspect.evidence)
    error = Finding(suspect.rule, "file", *told)
    failed = failures(case)
    # A release that does not fit has a cure of its own, which the plan weighs with this one.
    of_releases = Scope(rules=OF_RELEASES)
    consequences = Doubt(failed._replace(but_not=[of_releases]), None, None)
    if severity == "error":
        yield from (error, consequences)
        return
    names = (wheel.name, *wheel.modules, *suspect.files)
    is_central = suspect.explains_any_failure or wheel in asked_about(case) or is_runtime(wheel)
    is_concerned = is_central or is_mentioned(case, names)
    cause = failed if is_concerned and complaint(case) else failed._replace(names=names)
    if suspect.decides_release and is_central and not complaint(case):
        cause = failed._replace(rules=OF_RELEASES)  # The import may have swallowed it.
    causes = [cause if suspect.decides_release else cause._replace(but_not=[of_releases])]
    alone: list[Outcome] = [Finding(suspect.rule, "file", *told, severity)]
    if suspect.leaves_strays and any(e.name in family_of(wheel.name) for e in asked_about(case)):
        yield Doubt(Scope(case.paths, at_least="note"), None, None)
    # Reading alone cannot tell a cause from a coincidence.
    yield from (
        [Contingent(causes, alone, [error, consequences])] if case.target.runs_code else alone
    )
