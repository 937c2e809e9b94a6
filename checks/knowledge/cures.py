"""What someone who only installed a wheel should install, so that it fits its framework."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from opdoctor.diagnosis.actions import Inquire, Install, Misfit
from opdoctor.diagnosis.findings import Fix
from opdoctor.text import Catalogue, Text, sentences, shell_line

from .published import INDEXES, published
from .releases import builds, companions
from .releases.packages import canonical, entry_of, package
from .releases.records import LINUX, Release, final, release, releases
from .releases_in_words import named_releases
from .versions import numbers

say = Catalogue(__file__, "cures.toml")
_MOST_CHOICES = 12


class Wheel(NamedTuple):
    """What does not load. Whatever is empty is not known."""

    name: str | None
    version: str | None = None
    binds: Sequence[str] = ()
    """The framework's releases on which its binary binds."""
    declares: str = ""
    """Its own requirement of the framework, such as `==2.6.0`."""


class Setup(NamedTuple):
    """Where it is installed."""

    framework: str | None = None
    """As installed: `torch`, `tensorflow-cpu`. By default, the one that the wheel is for."""
    version: str | None = None
    """With the build's tag, if it has one: `2.7.1+cpu`."""
    python: str | None = None
    platform: str = LINUX
    others: Mapping[str, str] = {}
    """The installed versions by name. The framework's companions among them move with it."""
    command: str = "python"


def cure(wheel: Wheel, setup: Setup = Setup()) -> Fix | None:  # noqa: B008
    """One command at most. None if the tables know of nothing to install."""
    fix = _first_choice(wheel, setup)
    if not (fix and wheel.name and setup.framework and setup.version):
        return fix
    misfit = Misfit(
        canonical(wheel.name), wheel.version, setup.framework, _works_with(wheel, setup)
    )
    actions = (
        e._replace(mends=misfit) if isinstance(e, Install) and not e.again else e
        for e in fix.actions
    )
    return replace(fix, actions=tuple(actions))


def _works_with(wheel: Wheel, setup: Setup) -> tuple[str, ...]:
    paired = companions.pairing(wheel.name or "", wheel.version or "")
    if not (paired or wheel.binds or companions.has_ceiling(wheel.declares)):
        return ()
    return tuple(
        each.version
        for each in releases(setup.framework or "")
        if (paired.admits(each.version) if paired else each.version in SpecifierSet(wheel.declares))
        and (paired or not wheel.binds or each.version in wheel.binds)
        and final(each.version) != final(setup.version or "")
    )


def _first_choice(wheel: Wheel, setup: Setup) -> Fix | None:
    known = package(wheel.name or "")
    framework = package(setup.framework or (known and known.framework) or "")
    if framework is None or (known and known.same_as == framework.same_as):
        return None
    setup = setup._replace(framework=framework.name)
    wheel = wheel._replace(name=canonical(wheel.name) if wheel.name else None)
    if not known or known.framework != framework.same_as:
        return _for_stranger(wheel, setup)
    if known.built_per_framework:
        return _another_build(known.name, wheel, setup)
    if setup.version is None:
        return _choices(known.name, wheel, setup)
    if not final(setup.version):
        text = _beside(setup, "between-releases", name=known.name)
        return Fix(text)
    return _move_companion(known.name, wheel, setup) or _without_companion(known.name, wheel, setup)


def _beside(setup: Setup, key: str, **parameters: object) -> Text:
    return say(key, framework=setup.framework, installed=setup.version, **parameters)


def _family(setup: Setup) -> str:
    known = package(setup.framework or "")
    return known.same_as if known else ""


def _move_companion(name: str, wheel: Wheel, setup: Setup) -> Fix | None:
    assert setup.version
    fitting = companions.versions_for(name, setup.version, setup.python, setup.platform)
    if not fitting:
        return None
    chosen = fitting[0].release
    is_same = wheel.version is not None and final(wheel.version) == final(chosen.version)
    install = companion_install(chosen, setup, is_same)
    own = published(f"{setup.framework}=={setup.version}")
    usual = release(_family(setup), setup.version)
    if (
        own
        and usual
        and own.string_abi != usual.string_abi
        and "--index-url" not in install.options
    ):
        return Fix(_beside(setup, "other-string-abi", name=name, version=chosen.version))
    key = "other-build" if is_same else "binds" if fitting[0].basis == "binds" else "goes-with"
    text = _beside(setup, key, name=name, version=chosen.version)
    text = sentences(text, say("no-deps", name=name) if "--no-deps" in install.options else None)
    return Fix(text, actions=(install,))


def companion_install(chosen: Release, setup: Setup, again: bool = False) -> Install:
    """In the build that goes with the framework's."""
    options = index_options(chosen.name, _family(setup), setup.version)
    is_met = SpecifierSet(chosen.declares).contains(setup.version or "0")
    # pip would otherwise move the framework, or put its usual distribution over this one.
    if not again and chosen.declares and (not is_met or setup.framework != _family(setup)):
        options += ("--no-deps",)
    return Install(chosen.name, f"=={chosen.version}", again, options)


def _without_companion(name: str, wheel: Wheel, setup: Setup) -> Fix | None:
    """No recorded release of it goes with the installed framework."""
    assert setup.version and setup.framework
    known, last = package(name), companions.last_pairing(name)
    if not (known and last and last.versions):
        return _for_stranger(wheel, setup)
    is_past_it = numbers(setup.version)[:2] > numbers(last.versions[-1])[:2]
    if is_past_it and not known.ended and not release(_family(setup), setup.version):
        kept = f"{setup.framework}=={final(setup.version)}"
        options = ("--upgrade", *index_options(name, _family(setup), setup.version))
        text = _beside(setup, "past-the-tables", name=name)
        return Fix(text, actions=(Install(name, "", options=options, together=(kept,)),))
    served = named_releases(_family(setup), last.versions)
    key = "ended" if known.ended and is_past_it else "none-for-it"
    why = _beside(setup, key, name=name, last=last.release.version, served=served)
    # The smallest step: the nearest release of the framework that any of its releases serves.
    for each in nearest_first(releases(setup.framework), setup):
        version = companions.version_for(name, each.version, setup.python, setup.platform)
        if version and (moved := _move_framework(each, setup, {name: version})):
            return moved.after(why)
    return Fix(sentences(why, say("other-python", python=setup.python) if setup.python else None))


def _for_stranger(wheel: Wheel, setup: Setup) -> Fix | None:
    """Its other releases are not known, so only moving the framework is sure."""
    works_with = _works_with(wheel._replace(name=None), setup)
    fitting = [each for each in releases(setup.framework or "") if each.version in works_with]
    kept = {wheel.name: ""} if wheel.name else {}
    moves = (_move_framework(each, setup, kept) for each in nearest_first(fitting, setup))
    if not (moved := next(filter(None, moves), None)):
        return None
    name = wheel.name or say("the-package")
    key = "or-its-own-release" if setup.version else "or-its-own-release-any"
    return moved.after(_beside(setup, key, name=name))


def nearest_first(candidates: Sequence[Release], setup: Setup) -> list[Release]:
    """The last patch of each series first, as it has the fewest faults."""
    here = numbers(setup.version)[:2] or (1 << 30,)
    usable = [each for each in candidates if each.has_wheel(setup.python, setup.platform)][::-1]
    later = [each for each in usable if numbers(each.version)[:2] > here]
    later.sort(key=lambda each: numbers(each.version)[:2])
    return [each for each in usable if each not in later] + later


def _move_framework(to: Release, setup: Setup, pinned: Mapping[str, str]) -> Fix | None:
    """With the companions that would be left behind. An empty version keeps that package."""
    family, moved = _family(setup), dict(pinned)
    if (install := framework_install(to, setup)) is None:
        return None
    for name, version in setup.others.items():
        paired = companions.pairing(name, version) if name not in moved else None
        if paired and paired.framework == family and not paired.admits(to.version):
            moved[name] = (
                companions.version_for(name, to.version, setup.python, setup.platform) or ""
            )
    together = tuple(f"{name}=={version}" for name, version in moved.items() if version)
    text = say("move-framework", framework=to.name, version=to.version)
    return Fix(text, actions=(install._replace(together=together),))


def framework_install(to: Release, setup: Setup) -> Install | None:
    """In the flavour of the installed build. None if that release has none such."""
    family = _family(setup)
    if (tag := tag_for(family, setup.version, to)) is None:
        return None
    options: tuple[str, ...] = ()
    if tag:
        # Beside PyPI, which has the other packages. A tagged build outranks the plain one.
        options = ("--extra-index-url", INDEXES.tables[family]["address"].format(tag=tag))
    return Install(to.name, f"=={to.version}", options=options)


def _own_tag(family: str, version: str | None) -> str:
    """That of a build from the framework's own index. Empty for PyPI's, and for a vendor's."""
    index, tag = INDEXES.tables.get(family), (version or "").partition("+")[2]
    if not (index and version and re.fullmatch(index["tags"], tag)):
        return ""
    return "" if tag == builds.device_of(family, version.partition("+")[0]) else tag


def tag_for(family: str, installed: str | None, to: Release) -> str | None:
    """The nearest build of the same kind; empty for PyPI's, and None if there is none."""
    tag = _own_tag(family, installed)
    if tag in ("", "cpu"):
        return tag
    kind = tag.rstrip("0123456789.")
    index = INDEXES.tables[family]
    offered = index["builds"].get(to.series, "").split()
    unlike_pypis = index["new_string_abi"].get(to.series, "").split()
    alike = [each for each in offered if each.startswith(kind) and each not in unlike_pypis]
    # The driver that runs the installed build also runs an older toolkit's.
    older = [each for each in alike if numbers(each) <= numbers(tag)]
    chosen = older[-1] if older else alike[0] if alike else "" if kind == "cu" else None
    return chosen and _own_tag(family, f"{to.version}+{chosen}")


def index_options(name: str, family: str, version: str | None) -> tuple[str, ...]:
    """pip's options for the build of a package that goes with this build of the framework."""
    tag, index = _own_tag(family, version), INDEXES.tables.get(family, {})
    pattern = index.get("packages", {}).get(name)
    if not (tag and pattern and re.match(pattern, tag)):
        return ()
    return "--index-url", index["address"].format(tag=tag)


def gpu_framework(needed_by: str, setup: Setup) -> Fix | None:
    """The CUDA build of the installed release, in place of its CPU build."""
    family = _family(setup)
    build = release(family, setup.version or "")
    # Only a framework's own index has CUDA builds for Windows.
    with_cuda = (LINUX, "windows-x86_64") if family in INDEXES.tables else (LINUX,)
    if not (build and build.cuda and setup.platform in with_cuda):
        return None
    install = Install(family, f"=={build.version}", again=True)
    if (index := INDEXES.tables.get(family)) and (tag := builds.device_of(family, build.version)):
        # To pip the plain version is installed already.
        options = ("--extra-index-url", index["address"].format(tag=tag))
        install = Install(family, f"=={build.version}+{tag}", options=options)
    text = say("gpu-build", name=needed_by, framework=family, version=build.version)
    return Fix(text, actions=(install,))


def _another_build(name: str, wheel: Wheel, setup: Setup) -> Fix | None:
    version = wheel.version
    ready = builds.prebuilt(name, setup.version, version=version) if setup.version else None
    installed = release(_family(setup), setup.version or "")
    # Its installer fetches a build by itself, which helps only if it was for another release.
    has_moved = installed and wheel.binds and installed.version not in wheel.binds
    if not (recipe := ready or (has_moved and builds.reselect(name)) or builds.rebuild(name)):
        return None
    is_named = recipe.requirement == name
    # Most pages have one version of the package for each release of the framework.
    can_stay = not ready or "oldest" in entry_of(name).get("prebuilt", {})
    pin = f"=={final(version)}" if version and final(version) and is_named and can_stay else ""
    install = Install(
        name,
        pin,
        options=recipe.options,
        variables=tuple(recipe.environment.items()),
        source=None if is_named else recipe.requirement,
    )
    return Fix(_beside(setup, "prebuilt" if ready else "compile", name=name), actions=(install,))


def _choices(name: str, wheel: Wheel, setup: Setup) -> Fix | None:
    """The installed framework decides, and is not known."""
    family, known = _family(setup), package(name)
    by_version: dict[str, list[str]] = {}
    for each in releases(family):
        if version := companions.version_for(name, each.version, setup.python, setup.platform):
            by_version.setdefault(version, []).append(each.version)
    if not (known and by_version):
        return None
    paired = companions.pairing(name, wheel.version) if wheel.version else None
    own, order = (paired.versions if paired else wheel.binds), list(by_version)
    # Most often the framework was upgraded after it.
    start = next((at for at, each in enumerate(order) if set(by_version[each]) & set(own)), None)
    start = len(order) if start is None else max(start - 2, 0)
    shown = order[max(min(start, len(order) - _MOST_CHOICES), 0) :][:_MOST_CHOICES]
    choices = [
        say("choice", served=named_releases(family, by_version[each]), wanted=f"{name}=={each}")
        for each in shown
    ]
    served = named_releases(family, by_version[order[-1]])
    text = sentences(
        say("made-for", name=name, served=named_releases(family, own)) if own else None,
        say("choices", name=name, framework=family, choices=choices),
        say("none-later", name=name, served=served) if known.ended else None,
    )
    return Fix(text, actions=(Inquire(version_command(family, setup.command)),))


def for_numpy_1(wheel: str | None) -> Fix:
    """`wheel` is None for the user's own build."""
    known = package(wheel or "")
    version = say.tables["first_for_numpy_2"].get(known.same_as) if known else None
    upgrade = Install(wheel, f">={version}") if wheel and version else None
    text = say("numpy-1-wheel", name=wheel) if wheel else say("numpy-1-build")
    return Fix(text, actions=(Install("numpy", "<2", wanted_by=wheel, otherwise=upgrade),))


def version_command(framework: str, python: str = "python") -> str:
    known = package(framework)
    module = known.modules[0] if known else framework
    return shell_line([python, "-c", f"import {module}; print({module}.__version__)"])
