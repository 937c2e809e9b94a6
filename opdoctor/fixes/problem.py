"""Put a set of installs to the solver: what may move, to which releases, and who objects."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..diagnosis.actions import Install
from ..text import Text
from .conflicts import say
from .environment import Environment
from .solver import Candidate, Choices, Need, solve, tightest


class Party(NamedTuple):
    """An installed package, or a fix, with what it wants of others."""

    name: str
    wants: Text
    install: Install | None = None


class Problem:
    def __init__(self, environment: Environment, installs: Sequence[Install]) -> None:
        self.env = environment
        self.as_given = [each for each in installs if _is_beyond_versions(each)]
        chosen = [each for each in installs if each not in self.as_given]
        self.mending = [each for each in chosen if self._mends_installed(each)]
        # Where nothing is installed to go by, a fix that moves several settles each of them.
        carried = {name for each in chosen for name in [*each.wanted][1:]}
        self.wishes = [e for e in chosen if e not in self.mending and e.name not in carried]
        chosen = [*self.mending, *self.wishes]
        self.proposed = {
            self.env.named(name): (each, versions)
            for each in chosen
            for name, versions in each.wanted.items()
        }
        self.misfits = {self.env.named(each.mends.name) for each in self.mending if each.mends}
        self.movable = {*self.proposed, *self.misfits}
        self.movable |= {self.env.named(e.name) for e in self.env.removed} & {*self.env.versions}
        self.movable |= set(filter(None, map(self.env.framework_of, self.movable)))
        self.frameworks = sorted(filter(self.env.is_framework, self.movable))
        self.movable |= {e for e in self.env.wheels if self.env.framework_of(e) in self.frameworks}

    def steps(self) -> list[Install] | None:
        found = self._solved()
        if found is None:
            return None
        # What was unmet before is met too, unless that alone would move a framework.
        if whole := self._solved(meets_all=True):
            stays = all(whole[e].is_installed or whole[e] == found[e] for e in self.frameworks)
            found = whole if stays or any(whole[e].is_installed for e in self.misfits) else found
        order = sorted(found, key=lambda name: (name not in self.frameworks, name))
        moved = [found[name] for name in order if not found[name].is_installed]
        versions = {each.name: each.version for each in moved if each.version}
        steps = [self._install(each, versions) for each in moved]
        names = {each.name for each in moved}
        kept = (e for e in self.as_given if not (e.again and self.env.named(e.name) in names))
        # After its removal, a plain install also puts back what it requires.
        gone = {each.name for each in self.env.removed}
        again = (e._replace(again=False) if e.name in gone and not e.by_conda else e for e in kept)
        return [*steps, *again]

    def conflict(self) -> list[Party]:
        """Those that cannot all have their way: without any one of them, the rest can."""
        parties = list(self._parties())
        for party in list(parties):
            rest = [each for each in parties if each != party]
            if self._solved(only=rest) is None:
                parties = rest
        return parties

    def _solved(
        self, meets_all: bool = False, only: Sequence[Party] | None = None
    ) -> dict[str, Candidate] | None:
        heard = {each.install or each.name for each in only or ()}
        needs = [
            Need(self.env.named(name), versions)
            for each in self.wishes
            if only is None or each in heard
            for name, versions in each.wanted.items()
        ]
        names = [
            *self.movable,
            *(name for name in self.env.wheels if self._needs_of(name, meets_all)),
        ]
        choices: Choices = {
            name: list(self._choices(name, meets_all, heard if only is not None else None))
            for name in names
        }
        if not choices:
            return {}
        return solve(choices, needs, self.frameworks if only is None else ())

    def _choices(
        self, name: str, meets_all: bool, heard: set[Install | str] | None
    ) -> Iterator[Candidate]:
        installed = self.env.versions.get(name)
        needs = self._needs_of(name, meets_all) if heard is None or name in heard else []
        for each in self.mending:
            is_heard = heard is None or each in heard
            if each.mends and self.env.named(each.mends.name) == name and is_heard:
                framework = self.env.named(each.mends.framework)
                needs.append(Need(framework, among=each.mends.works_with))
        if installed and not self._is_wanted_anew(name):
            yield Candidate(name, installed, tuple(needs), is_installed=True)
        install, versions = self.proposed.get(name, (None, ""))
        others = [
            each._replace(needs=tuple(e._replace(name=self.env.named(e.name)) for e in each.needs))
            for each in (self.env.releases.others(name) if name in self.movable else ())
            if each.version != installed
        ]
        fitting = [each for each in others if install and Need(name, versions).admits(each)]
        yield from fitting
        if install and not fitting and (install in self.wishes or not others):
            exact = re.fullmatch(r"==([^,*]+)", versions)
            if install in self.wishes or not self.env.is_met(Need(name, versions)):
                yield Candidate(name, exact[1] if exact else None)
        yield from (each for each in others if each not in fitting)
        if installed and not others and not install and self._has_earlier_releases(name):
            asked = (e for some in self.env.declared.values() for e in some if e.name == name)
            ranges = (f"<{installed.partition('+')[0]}", *(each.versions for each in asked))
            yield Candidate(name, None, ranges=ranges)

    def _needs_of(self, name: str, meets_all: bool = False) -> list[Need]:
        """Of an installed package, on those that may move."""
        wheel = self.env.wheels.get(name)
        needs = [each for each in self.env.declared.get(name, ()) if each.name in self.movable]
        if not meets_all:
            needs = list(filter(self.env.holds_now, needs))
        ties = (
            each._replace(name=framework, tolerates_installed=self.env.is_as_before(framework))
            for framework in self.frameworks
            if wheel and framework != name and name not in self.misfits
            for each in self.env.releases.ties_of(wheel, framework)
        )
        return [*needs, *ties]

    def _has_earlier_releases(self, name: str) -> bool:
        """A compiled package from an index, whose only objection is a lowest version."""
        wheel, needs = self.env.wheels.get(name), self._needs_of(name)
        if not wheel or name in self.env.runtimes or wheel.origin:
            return False
        is_published = any(re.search("-(manylinux|musllinux|win|macosx)", e) for e in wheel.tags)
        lowers = bool(needs) and all(
            need.name not in self.frameworks and "<" in self.proposed.get(need.name, (0, ""))[1]
            for need in needs
        )
        return is_published and wheel.installer in ("pip", "uv") and lowers

    def _is_wanted_anew(self, name: str) -> bool:
        """Its files are at fault if its version is right already, and nothing else changes."""
        install, versions = self.proposed.get(name, (None, ""))
        is_own_wish = install in self.wishes and install and self.env.named(install.name) == name
        return bool(
            is_own_wish and self.env.is_as_before(name) and self.env.is_met(Need(name, versions))
        )

    def _mends_installed(self, install: Install) -> bool:
        if (misfit := install.mends) is None or misfit.version is None:
            return False
        return self.env.versions.get(self.env.named(misfit.name)) == misfit.version

    def _install(self, chosen: Candidate, moved: dict[str, str]) -> Install:
        install, versions = self.proposed.get(chosen.name, (None, ""))
        own = install if install in self.wishes else None
        if chosen.version and not (own and (own.options or own.keeps or "+" in versions)):
            return self.env.releases.install(chosen.name, chosen.version, moved)
        wanted = f"=={chosen.version}" if chosen.version else tightest(chosen.ranges)
        return (own or Install("", ""))._replace(
            name=chosen.name, versions=wanted, together=(), otherwise=None
        )

    def _parties(self) -> Iterator[Party]:
        for name, wheel in self.env.wheels.items():
            if needs := self._needs_of(name):
                wanted = [_in_words(each) for each in needs]
                yield Party(name, say("declares", wheel=wheel.label, wanted=wanted))
        for each in self.mending:
            if misfit := each.mends:
                need = _in_words(Need(misfit.framework, among=misfit.works_with))
                wheel_label = f"{misfit.name} {misfit.version}"
                yield Party(misfit.name, say("declares", wheel=wheel_label, wanted=need), each)
        for each in self.wishes:
            wanted_by_fix = [name + versions for name, versions in each.wanted.items()]
            words = say(
                "declares" if each.wanted_by else "a-fix-needs",
                wheel=each.wanted_by,
                wanted=wanted_by_fix,
            )
            yield Party((each.wanted_by or "").partition(" ")[0], words, each)


def _is_beyond_versions(install: Install) -> bool:
    is_forced = install.again or install.by_conda or "--force-reinstall" in install.options
    return is_forced or bool(install.source) or not install.versions


def _in_words(need: Need) -> Text | str:
    if need.among is None:
        return need.name + need.versions
    if len(need.among) < 2:
        return f"{need.name} {need.among[0]}" if need.among else say("another", name=need.name)
    return say("from-to", name=need.name, first=need.among[0], last=need.among[-1])
