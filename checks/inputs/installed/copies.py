"""One package twice: pip's over conda's, or one from outside that hides the environment's."""

from __future__ import annotations

import os

from opdoctor.diagnosis.actions import Action, Install, SetVariable, Uninstall
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import all_copies, family_of, installed_by_conda
from opdoctor.diagnosis.findings import Fix, Severity
from opdoctor.target.distributions import Distribution

from . import say
from .suspects import Suspect, asked_about, is_runtime

_RULE = "shadowed-library"


def conda_and_pip(case: Case, wheel: Distribution) -> Suspect | None:
    if not (recorded := installed_by_conda(case).get(wheel.name)):
        return None
    copies = (e for e in all_copies(case) if e.name == wheel.name and e != recorded.wheel)
    beside = (
        e for e in copies if os.path.realpath(e.root) == os.path.realpath(recorded.wheel.root)
    )
    if not (pips := next((each for each in beside if each.installer in ("pip", "uv")), None)):
        return None
    condas, version = f"{recorded.name} {recorded.version}", recorded.wheel.version
    actions = (
        Uninstall(pips.name, pips.info, (pips.name, version)),
        Install(pips.name, f"=={version}", again=True, by_conda=True),
    )
    message = say("pip-over-conda", wheel=pips.label, condas=condas)
    evidence = (say("conda-records", condas=condas, build=recorded.build),)
    fix = Fix(say("fix-condas", condas=condas), actions=actions)
    return Suspect(_RULE, wheel, message, evidence, fix, _weight(case, wheel), decides_release=True)


def hidden_copies(case: Case, wheel: Distribution) -> Suspect | None:
    python = case.target.python
    copies = [each for each in all_copies(case) if each.name in family_of(wheel.name)]
    if not python or not copies:
        return None
    first = copies[0]
    hidden = next((e for e in copies if e.root != first.root and e.version != first.version), None)
    entries = case.target.environ.get("PYTHONPATH", "").split(os.pathsep)
    others = [each for each in entries if os.path.realpath(each) != os.path.realpath(first.root)]
    is_named = others != entries
    if not hidden or (python.has_inside(first.root) and not is_named):
        return None
    # To upgrade a system's package in the user's site is what pip does by default.
    if not is_named and hidden.installer not in ("pip", "uv", "conda"):
        return None
    actions: tuple[Action, ...] = (Uninstall(first.name, first.info, stays_on_disk=is_named),)
    if is_named:
        actions += (SetVariable("PYTHONPATH", os.pathsep.join(others) or None),)
    key = "pythonpath" if is_named else "user-site"
    message = say(f"hidden-by-{key}", wheel=first.label, hidden=hidden.label)
    evidence = (say("found-first", first=first.root, hidden=hidden.root),)
    fix = Fix(say(f"fix-{key}", wheel=first.label), actions=actions)
    return Suspect(_RULE, first, message, evidence, fix, _weight(case, wheel), decides_release=True)


def _weight(case: Case, wheel: Distribution) -> Severity:
    return "warning" if wheel in asked_about(case) or is_runtime(wheel) else "note"
