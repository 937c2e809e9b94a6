"""Beside conda's framework, a companion must be conda's too: its ABI is not that of PyPI's."""

from __future__ import annotations

from opdoctor.diagnosis.actions import Action, Install, Uninstall
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import installed_as, installed_by_conda
from opdoctor.diagnosis.findings import Finding, Fix

from . import say
from .suspects import OF_RELEASES

_RULES = (*OF_RELEASES, "cpu-gpu-build-mismatch", "toolkit-version-mismatch")


def advise_on_conda(case: Case, finding: Finding) -> Advice | None:
    library = case.library_at(finding.path)
    if finding.id not in _RULES or finding.subject == "numpy" or not library:
        return None
    wheel, backend = case.distribution_of(library), case.backend_of(library)
    framework = installed_as(case, backend.package_name) if backend else None
    recorded = installed_by_conda(case)
    if not (wheel and framework and framework.name in recorded) or wheel == framework:
        return None
    name = wheel.name if wheel.name in recorded else say.tables["on_conda_forge"].get(wheel.name)
    is_condas = wheel.name in recorded and recorded[wheel.name].wheel == wheel
    if not name or not (is_condas or wheel.is_prebuilt):
        return None
    condas = recorded[framework.name]
    text = say("fix-from-conda", name=wheel.name, condas=f"{condas.name} {condas.version}")
    if framework != condas.wheel:  # pip's copy lies over it, and that fix comes first.
        return Advice(Fix(say("fix-restored", name=wheel.name))) if is_condas else None
    kept = (f"{framework.name}=={condas.version}",)
    actions: tuple[Action, ...] = (Install(name, "", together=kept, by_conda=True),)
    return Advice(Fix(text, actions=actions if is_condas else (Uninstall(wheel.name), *actions)))
