"""What could be installed instead of the target's packages, from the release tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import declared, family_of, installed_as
from opdoctor.diagnosis.members import dependents, libraries_of
from opdoctor.diagnosis.registry import backends
from opdoctor.fixes.releases import Releases
from opdoctor.fixes.solver import Candidate, Need
from opdoctor.formats.files import MalformedError
from opdoctor.target.distributions import Distribution

from ...knowledge.cures import Setup, companion_install, framework_install, nearest_first
from ...knowledge.releases.companions import has_ceiling, pairing, pairing_of
from ...knowledge.releases.exports import Exports
from ...knowledge.releases.packages import package
from ...knowledge.releases.records import final, release, releases
from ...knowledge.versions import dotted, numbers
from ...stages.dependencies.dating import table_of
from ...stages.dependencies.setup import setup_of


class RecordedReleases(Releases):
    def __init__(self, case: Case) -> None:
        self.case = case
        self._setup, self._others = cache(self._read_setup), cache(self._list_others)
        self._ties = cache(self._read_ties)

    def framework_of(self, name: str) -> str | None:
        known = package(name)
        return known.framework if known else None

    def others(self, name: str) -> Sequence[Candidate]:
        return self._others(name)

    def ties_of(self, wheel: Distribution, framework: str) -> Sequence[Need]:
        return self._ties(wheel, framework)

    def _read_ties(self, wheel: Distribution, framework: str) -> Sequence[Need]:
        family, installed = package(framework), installed_as(self.case, framework)
        if not (family and installed):
            return ()
        paired = pairing(wheel.name, wheel.version) if wheel.is_prebuilt else None
        if paired and paired.framework == family.same_as:
            return [Need(framework, among=paired.versions)]
        pins = (each for each in declared(self.case, wheel) if each.name in family_of(framework))
        pin = next((each for each in pins if has_ceiling(each.versions)), None)
        backend = dependents(self.case).get(wheel)
        table = table_of(backend) if backend and framework in backend.distributions else None
        if not table or (pin and not pin.is_optional):
            return ()
        if served := self._served_through_c(wheel, table):
            return [Need(framework, among=served)]
        # A C++ interface holds within one series.
        series = f"=={dotted(numbers(installed.version)[:2])}.*"
        return [Need(framework, pin.versions if pin else series)]

    def _served_through_c(self, wheel: Distribution, table: Exports) -> tuple[str, ...]:
        """The releases that have its functions, if it uses only the framework's C interface."""
        images = filter(None, map(self.case.target.files.image, libraries_of(wheel)))
        try:
            names = {each.name for image in images for each in image.imports}
        except MalformedError:
            return ()
        if table.binding(tuple(each for each in names if each.startswith(b"_Z"))).known:
            return ()
        binding = table.binding(tuple(names))
        return tuple(binding.versions) if binding.known else ()

    def install(self, name: str, version: str, moved: Mapping[str, str]) -> Install:
        plain, chosen = super().install(name, version, moved), release(name, version)
        if not (chosen and (setup := self._setup(name))):
            return plain
        if not self.framework_of(name):
            return framework_install(chosen, setup) or plain
        to = release(setup.framework or "", moved.get(setup.framework or "", ""))
        if not (to and (with_framework := framework_install(to, setup))):
            return companion_install(chosen, setup)
        # One command takes both, from the same index.
        alone = companion_install(chosen, setup._replace(version=to.version))
        return alone._replace(options=(*with_framework.options, *alone.options))

    def _read_setup(self, name: str) -> Setup | None:
        """Of a framework, or of a companion's."""
        known = package(name)
        family = known and (known.framework or known.same_as)
        backend = next((each for each in backends().values() if each.package_name == family), None)
        return setup_of(self.case, backend) if backend else None

    def _list_others(self, name: str) -> list[Candidate]:
        known, setup = package(name), self._setup(name)
        installed = installed_as(self.case, name)
        if not (known and setup and final(setup.version or "")):
            return []
        if not known.framework:
            usable = nearest_first(releases(name), setup)
            return [Candidate(name, e.version) for e in usable if framework_install(e, setup)]
        if installed and not installed.is_prebuilt:
            return []  # The user's own build is not to be replaced.
        usable = [each for each in releases(name) if each.has_wheel(setup.python, setup.platform)]
        pairings = filter(None, map(pairing_of, reversed(usable)))
        return [
            Candidate(name, each.release.version, (Need(each.framework, among=each.versions),))
            for each in sorted(pairings, key=lambda each: each.basis == "binds")
        ]
