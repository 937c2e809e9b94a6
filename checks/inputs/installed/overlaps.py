"""Distributions that own the same files, such as onnxruntime and onnxruntime-gpu."""

from __future__ import annotations

import os

from opdoctor.diagnosis.actions import Uninstall
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import all_copies, family_of
from opdoctor.diagnosis.findings import Fix, Severity
from opdoctor.formats.identify import LIBRARY_NAME
from opdoctor.target.distributions import Distribution
from opdoctor.text import some

from ...knowledge.versions import numbers
from ..packages.reinstalling import reinstall
from . import say
from .suspects import Suspect, involved

_RULE = "shadowed-library"


def overlaps(case: Case, wheel: Distribution) -> Suspect | None:
    family = family_of(wheel.name)
    beside = [each for each in all_copies(case) if each.root == wheel.root]
    builds = [e for e in beside if e.name in family and (e == wheel or _shared(wheel, e, ".py"))]
    if len(builds) > 1:
        return _of_one_package(builds)
    if not (changed := _overwritten(wheel)):
        return None
    # Such as the builds of one NVIDIA library for two releases of CUDA.
    rivals = [e for e in beside if e not in involved(case) and changed[0] in e.text("RECORD")]
    if not rivals:
        return None
    message = say("overwritten", wheel=wheel.label, others=some(each.label for each in rivals))
    fix = Fix(say("fix-put-back", name=wheel.name), actions=reinstall(wheel))
    evidence = (say("not-its-own", paths=some(changed, 2), wheel=wheel.label),)
    # The loader's error names the library that needs it, and not this one.
    return Suspect(_RULE, wheel, message, evidence, fix, "warning", explains_any_failure=True)


def _of_one_package(builds: list[Distribution]) -> Suspect:
    plain = family_of(builds[0].name)[0]
    changed = {each: _changed(each, _shared_by(each, builds)) for each in builds}
    # The plain one comes along with other packages, and a variant is chosen.
    variants = [each for each in builds if each.name != plain] or builds
    if len({each.name for each in variants}) > 1:
        kept = max(variants, key=_weight)
    else:
        kept = max(variants, key=lambda each: (not changed[each], numbers(each.version)))
    others = [each for each in builds if each != kept]
    is_fuller = kept.name != plain and all(_weight(kept) > _weight(each) for each in others)
    severity: Severity = "error" if changed[kept] and is_fuller else "warning"
    labels = some(each.label for each in others)
    if changed[kept]:
        message = say("overwritten", wheel=kept.label, others=labels)
        evidence = say("not-its-own", paths=some(changed[kept], 2), wheel=kept.label)
    else:
        message = say("share-files", wheel=kept.label, others=labels)
        evidence = say("one-folder", folder=os.path.join(kept.root, *kept.modules[:1]))
    removals = (Uninstall(each.name, each.info, (kept.name, kept.version)) for each in builds)
    fix = Fix(say("fix-keep-one-by-hand", wheel=kept.label))
    if again := reinstall(kept):
        fix = Fix(say("fix-keep-one", wheel=kept.label), actions=(*removals, *again))
    return Suspect(_RULE, kept, message, (evidence,), fix, severity, leaves_strays=True)


def _overwritten(wheel: Distribution) -> list[str]:
    return _changed(wheel, list(filter(LIBRARY_NAME.search, wheel.recorded)))


def _shared(wheel: Distribution, other: Distribution, suffix: str = "") -> list[str]:
    return [path for path in wheel.recorded if path.endswith(suffix) and path in other.recorded]


def _shared_by(wheel: Distribution, builds: list[Distribution]) -> list[str]:
    paths = {path for other in builds if other != wheel for path in _shared(wheel, other)}
    inside = (path for path in paths if not path.startswith(".."))
    return sorted(inside, key=lambda path: (not LIBRARY_NAME.search(path), path))


def _changed(wheel: Distribution, paths: list[str]) -> list[str]:
    found = ((path, os.path.join(wheel.root, path)) for path in paths)
    return [
        path
        for path, whole in found
        if os.path.isfile(whole) and wheel.recorded[path] not in (None, os.path.getsize(whole))
    ]


def _weight(wheel: Distribution) -> int:
    return sum(filter(None, wheel.recorded.values()))
