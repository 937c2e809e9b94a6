"""A wheel whose declared requirements are not met."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import Declared, declared
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Outcome, Scope
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.registry import backends
from opdoctor.target.distributions import Distribution, distributions_in
from opdoctor.text import Text

from . import say

_SKEW = "framework-version-skew"
_OF_RELEASES = (_SKEW, "cxx11-abi-mismatch", "cxx-standard-mismatch")
_MISSING = "dependency-not-found"
_OF_DEVICES = ("cpu-gpu-build-mismatch", "toolkit-version-mismatch")


def check_requirements(case: Case) -> Iterator[Outcome]:
    """A warning only: a pin is often tighter than the binary needs."""
    for wheel, path, frameworks_only in _wheels(case):
        for each in declared(case, wheel):
            is_framework = _backend_title(each.name) is not None
            if each.is_met or each.is_optional or (frameworks_only and not is_framework):
                continue
            fix, message = _meeting(case, wheel, each), _describe(each, wheel)
            finding = Finding(
                _SKEW, "dependencies", message, fix, each.name, path, severity="warning"
            )
            own = [
                one.path
                for one in case.libraries
                if is_framework and case.distribution_of(one) == wheel
            ]
            yield Contingent([Scope(own, [_SKEW], at_least="note")], [finding])


def advise_on_releases(case: Case, finding: Finding) -> Advice | None:
    """Whoever installed a wheel has no build to change."""
    library = case.library_at(finding.path)
    wheel = case.distribution_of(library) if library and finding.severity != "note" else None
    if not (library and wheel) or finding.id not in (*_OF_RELEASES, *_OF_DEVICES, _MISSING):
        return None
    backend = case.backend_of(library)
    if finding.id == _MISSING:
        return _for_another_soname(case, wheel, finding)
    runtime = case.runtime(backend) if backend else None
    if not (backend and runtime and finding.evidence) or finding.subject == "numpy":
        return None
    if wheel.name in backend.distributions or finding.fix.symptoms:
        return None
    from .installing import matching_device, matching_release

    pins = [each for each in declared(case, wheel) if each.name in backend.distributions]
    pin = min(pins, key=lambda each: (each.is_met, each.is_optional), default=None)
    evidence = [_describe(pin, wheel)] if pin else []
    # A clash with a system's or another package's library is not cured by the framework.
    owner = finding.about.library
    is_of_framework = owner in (None, backend.title) or backend.provides(owner or "")
    fallback: Fix | None = None
    if finding.id in _OF_RELEASES:
        fix = matching_release(case, wheel, backend) if is_of_framework else None
        version = runtime.version or ""
        text = say("fix-release", wheel=wheel.name, title=backend.title, version=version)
        actions = (
            (Install(pin.name, pin.versions, wanted_by=wheel.label),)
            if pin and not pin.is_met
            else ()
        )
        fallback = Fix(text, actions=actions) if finding.id == _SKEW else None
    else:
        evidence += _variant(case, wheel)
        fix = matching_device(case, wheel, backend)
        build = runtime.toolkit.name if runtime.toolkit else "CPU"
        text = say("fix-variant", wheel=wheel.name, title=backend.title, build=build)
        fallback = Fix(text) if finding.id == _OF_DEVICES[0] else None
    return Advice(fix or (fallback if wheel.is_prebuilt else None), evidence)


def _for_another_soname(case: Case, wheel: Distribution, finding: Finding) -> Advice | None:
    """A library that is no plugin, and links another release of the framework."""
    if finding.fix.actions or not any(b.provides(finding.subject) for b in backends().values()):
        return None
    from .installing import another_release

    return Advice(another_release(case, wheel))


def _meeting(case: Case, wheel: Distribution, unmet: Declared) -> Fix:
    from .installing import another_release

    text = say("fix-requirement", wheel=wheel.name, name=unmet.name)
    # The release that fits the framework has requirements of its own.
    install = Install(unmet.name, unmet.versions, wanted_by=wheel.label)
    return another_release(case, wheel) or Fix(text, actions=(install,))


def pins_its_framework(case: Case, library: Library) -> bool:
    wheel, backend = case.distribution_of(library), case.backend_of(library)
    if not (wheel and backend):
        return False
    wanted = (each for each in declared(case, wheel) if not each.is_optional)
    return any(each.name in backend.distributions for each in wanted)


def _describe(pin: Declared, wheel: Distribution) -> Text:
    key = "declares-met" if pin.is_met else "declares-in-extra" if pin.is_optional else "declares"
    wanted = pin.name + pin.versions
    return say(key, wheel=wheel.label, wanted=wanted, name=pin.name, installed=pin.installed)


def _wheels(case: Case) -> Iterator[tuple[Distribution, str, bool]]:
    """With a path to report, and whether only what it asks of frameworks is of interest."""
    found: dict[Distribution, tuple[str, bool]] = {}
    for package in (each for each in case.inputs.packages if each.is_wheel):
        found |= dict.fromkeys(distributions_in(package.folder), (package.path, False))
    for library in case.libraries:
        given = case.given_package_of(library)
        if (given or case.recognised_backend(library)) and (wheel := case.distribution_of(library)):
            found.setdefault(wheel, (given.path if given else library.path, given is None))
    for wheel, (path, frameworks_only) in found.items():
        if _backend_title(wheel.name) is None:
            yield wheel, path, frameworks_only


def _backend_title(name: str) -> str | None:
    return next((each.title for each in backends().values() if name in each.distributions), None)


def _variant(case: Case, wheel: Distribution) -> list[Text]:
    """Only a package's own version.py may tell that it is a GPU build."""
    texts = (
        case.target.files.text(f"{wheel.root}/{module}/version.py") for module in wheel.modules
    )
    found = re.search(r"""__version__\s*=\s*['"]([^'"]+\+[^'"]+)""", "\n".join(texts))
    return (
        [say("variant", wheel=wheel.label, version=found[1])]
        if found and "+" not in wheel.version
        else []
    )
