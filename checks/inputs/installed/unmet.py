"""Requirements that are missing or unmet, at any depth, as the cause of an import that fails."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.declared import declared, installed_as, installed_wheels, required
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Skip
from opdoctor.target.distributions import Distribution, canonical_name
from opdoctor.text import Text, some

from . import say
from .suspects import complaint, involved, is_mentioned

# Those that may only be a symptom. Any other names a cause of its own.
_RULES = (
    "crash-on-load", "dependency-not-found", "framework-version-skew", "runtime-broken",
    "runtime-not-found", "undefined-symbol",
)  # fmt: skip


class _Lack(NamedTuple):
    wheel: Distribution
    name: str
    versions: str
    installed: Distribution | None

    @property
    def words(self) -> Text:
        key, wanted = "unmet" if self.installed else "absent", self.name + self.versions
        installed = self.installed.label if self.installed else ""
        return say(key, wheel=self.wheel.label, wanted=wanted, installed=installed)


def check_unmet(case: Case) -> Iterator[Outcome]:
    """Many do no harm, so they only call for an import."""
    if case.environment and not case.target.runs_code and (lacks := _lacks(case)):
        yield Skip("package-not-imported", "load", say("may-fail", reason=lacks[0].words))


def advise_on_requirements(case: Case, finding: Finding) -> Advice | None:
    has_cure = finding.fix.commands or any(
        isinstance(each, Install) for each in finding.fix.actions
    )
    if (
        finding.severity != "error"
        or finding.id not in _RULES
        or has_cure
        or not case.inputs.packages
    ):
        return None
    if finding.path not in (*case.paths, None) or not (lacks := _blamed(case, finding)):
        return None
    installs = tuple(Install(e.name, e.versions, wanted_by=e.wheel.label) for e in lacks)
    wanted = dict.fromkeys(each.name + each.versions for each in lacks)
    text = say("fix-requirements", wanted=some(wanted))
    return Advice(Fix(text, actions=installs), [each.words for each in lacks[:3]])


def _blamed(case: Case, finding: Finding) -> list[_Lack]:
    """Those that the failure names, or else all of the kind that it could come from."""
    absent = [each for each in _lacks(case) if not each.installed]
    unmet = [each for each in _lacks(case) if each.installed]
    if finding.id == "dependency-not-found":
        stem = finding.subject.removeprefix("lib").partition(".")[0].lower()
        is_named = any(stem.partition("_")[0] in each.name for each in absent)
        is_module = "No module named" in complaint(case)
        # One import stops at the first that is missing.
        return absent if is_named or is_module or finding.about.bundle else []
    if finding.id == "runtime-not-found" or is_mentioned(case, [each.name for each in absent]):
        return absent
    if absent and re.search("No module named|cannot open shared object", complaint(case)):
        return absent
    named = [
        each
        for each in unmet
        if each.installed and is_mentioned(case, (each.name, *each.installed.modules))
    ]
    return named or (unmet if complaint(case) and not finding.fix.symptoms else [])


@fact
def _lacks(case: Case) -> list[_Lack]:
    found = []
    for wheel in involved(case):
        for each in required(case, wheel):
            name = canonical_name(each.name)
            if not (installed_as(case, name) or each.url or _has_stand_in(case, name)):
                found.append(_Lack(wheel, name, str(each.specifier), None))
        found += [
            _Lack(wheel, each.name, each.versions, installed_as(case, each.name))
            for each in declared(case, wheel)
            if not (each.is_met or each.is_optional)
        ]
    return found


def _has_stand_in(case: Case, name: str) -> bool:
    """Such as opencv-python-headless, whose files the other would overwrite."""
    variants = {name + each for each in say.tables["variant_suffixes"]}
    variants |= {name.removesuffix(each) for each in say.tables["variant_suffixes"]}
    return not variants.isdisjoint(installed_wheels(case))
