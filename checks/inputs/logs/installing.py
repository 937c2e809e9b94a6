"""Ask the release tables what to install, with what the log shows of the installation."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opdoctor.diagnosis.actions import Inquire, Install
from opdoctor.diagnosis.findings import Fix
from opdoctor.text import Text, sentences

from ...knowledge.cures import Setup, Wheel, cure, gpu_framework, index_options
from ...knowledge.owners import dated_as
from ...knowledge.releases import companions
from ...knowledge.releases.builds import compile_steps, device_of, prebuilt
from ...knowledge.releases.packages import Package, companions_of, entry_of, package
from ...knowledge.releases.records import final, matching, release, releases
from ...knowledge.releases_in_words import named_releases
from ...knowledge.versions import numbers
from . import say
from .actions import shell_of
from .matches import LogMatch

_OF_THE_FRAMEWORK = ("framework-version-skew", "cxx11-abi-mismatch")
_OF_THE_RELEASE = (*_OF_THE_FRAMEWORK, "cpu-gpu-build-mismatch", "extension-not-built")
# Compiling it here also ends these.
_OF_THE_BUILD = (
    *_OF_THE_RELEASE,
    "dependency-not-found",
    "glibc-too-old",
    "gpu-arch-not-compiled",
    "python-version-mismatch",
    "toolkit-version-mismatch",
)
_OF_THE_AUTHOR = (
    "missing-link-library",
    "source-left-out",
    "template-not-instantiated",
    "undefined-symbol",
)
_COMPILE = ("--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation")
_IN_PLACE = ("--no-build-isolation", "--no-deps", "-e")
_MOST_SERIES = 2
"""One name that more series have does not tell which of them the whole library binds on."""


def fix_from_tables(rule: str, match: LogMatch, written: Fix) -> Fix | None:
    """`written` is the fix for one who knows nothing of the package."""
    clues, name = match.clues, match.clues.get("distribution")
    if rule == "op-library-not-loaded":
        return _loading_its_package(match)
    known = package(name or "")
    # A name such as CANN's or libstdc++'s says nothing of the package's framework.
    owner = dated_as(clues.get("owner")) or clues.get("owner")
    framework = known.framework if known else owner if match.dating else None
    if known and (framework is None or (owner not in (None, framework) and owner != "Python")):
        return None
    if clues["whose"] == "installed" and name and rule in _OF_THE_AUTHOR and not owner:
        text = sentences(say("faulty-wheel", name=name), say("if-you-built-it"), written.text)
        return Fix(text, actions=(Install(name, "", options=("--upgrade",)),))
    if clues["whose"] == "installed" and known and framework:
        rules = _OF_THE_BUILD if known.built_per_framework else _OF_THE_RELEASE
        # A library that is named and missing is not the package's to bring.
        if (rule not in rules and not owner) or (
            rule == "dependency-not-found" and "file" in clues
        ):
            return None
        if rule == "cpu-gpu-build-mismatch" and _has_no_cpu_build(known, framework, match):
            return gpu_framework(known.name, _setup(framework, match))
        fix = _for_companion(known, framework, match)
        is_hidden = rule == "extension-not-built"
        return fix.after(say("leave-checkout", name=name)) if fix and is_hidden else fix
    if rule in _OF_THE_FRAMEWORK or (rule == "extension-not-built" and name):
        return _for_a_build(rule, framework, match, written)
    return None


def _has_no_cpu_build(known: Package, framework: str, match: LogMatch) -> bool:
    """Beside a framework that is built for the CPU, so another release of it would not help."""
    installed = match.stated.version(framework) or ""
    is_offered = known.built_per_framework or index_options(known.name, framework, installed)
    return installed.endswith("+cpu") and not is_offered


def _loading_its_package(match: LogMatch) -> Fix | None:
    known = package(match.clues.get("install", ""))
    if not (known and known.framework):
        return None
    fix = _for_companion(known, known.framework, match, with_choices=False)
    return fix.after(say("then-load", load=match.clues["load"])) if fix else None


def _for_a_build(rule: str, framework: str | None, match: LogMatch, written: Fix) -> Fix | None:
    """The tables know no release of it: it was compiled there, or came from its makers' page."""
    clues, name = match.clues, match.clues.get("distribution")
    going_back = _going_back(framework, match) if framework else None
    if clues["whose"] == "checkout":
        if name and (steps := compile_steps(name, "cuda")):
            return Fix(say("compile-natively", name=name), steps)
        if rule == "extension-not-built" and "file" in clues:
            return None
        text = say("compile-checkout", name=name or clues["importer"])
        in_folder = Install(name or clues["importer"], "", options=_IN_PLACE, source=".")
        return Fix(sentences(text, going_back), actions=(in_folder,))
    if clues["whose"] != "installed":
        is_module = re.search(r"\.(cpython-|abi3|cp3|pyd$)", clues.get("plugin_file", ""))
        in_place = say("or-in-place", command=_pip(match, *_IN_PLACE, ".")) if is_module else None
        return Fix(
            sentences(written.text, in_place, going_back), written.commands, actions=written.actions
        )
    if name:
        text = sentences(say("compile-again", name=name), going_back)
        return Fix(text, actions=(Install(name, "", options=(*_COMPILE, "--no-binary", name)),))
    from_source = say("or-from-source", command=_pip(match, *_COMPILE, "."))
    if framework and _is_narrow(framework, binds := _binds(framework, match)):
        moved = cure(Wheel(clues["importer"], binds=binds), _setup(framework, match))
        if moved:
            return Fix(sentences(moved.text, from_source), moved.commands, actions=moved.actions)
    text = sentences(say("install-its-build", name=clues["importer"]), going_back, from_source)
    return Fix(text, actions=(Inquire("python -m pip list"),))


def _for_companion(
    known: Package, framework: str, match: LogMatch, with_choices: bool = True
) -> Fix | None:
    name, setup = known.name, _setup(framework, match)
    binds = _binds(framework, match)
    wheel = Wheel(name, match.stated.version(name), binds if _is_narrow(framework, binds) else ())
    entry = entry_of(name)
    if earlier := entry.get("ops_earlier_in"):
        if not wheel.version:
            return _by_its_release(name, earlier, entry["since"], framework, match)
        if numbers(wheel.version) < numbers(entry["since"]):
            name, wheel = earlier, wheel._replace(name=earlier)
    if not (fix := cure(wheel, setup)):
        return None
    pins = any(companions.has_ceiling(each.declares) for each in releases(name))
    if known.built_per_framework:
        text = sentences(
            fix.text,
            None if setup.version else _from_its_page(name, framework, match),
            _going_back(framework, match),
        )
        return Fix(text, fix.commands, actions=fix.actions)
    if setup.version or known.ended or not pins:
        return fix
    # Its wheels pin the framework, so pip can make the choice.
    module = (package(framework) or known).modules[0]
    version = say.tables["version_in_python"].get(framework, f"{module}.__version__")
    kept = f"\"{framework}==$(python -c 'import {module}; print({version})')\""
    has_index = bool(index_options(name, framework, "0+cu118"))
    text = sentences(
        fix.text if with_choices else None,
        say("let-pip-choose", name=name, framework=framework),
        say("with-its-index") if has_index else None,
        say("or-keep-it", name=name, framework=framework, command=_pip(match, name))
        if with_choices
        else None,
    )
    # No action can hold a version that only the reader's shell finds out.
    command = f"{_pip(match, '--upgrade', name)} {kept}"
    return Fix(text, (command,), actions=fix.actions if with_choices else ())


def _by_its_release(name: str, earlier: str, since: str, framework: str, match: LogMatch) -> Fix:
    """Without a version pip would take the newest, which an older project cannot use."""
    command, other = (_pip(match, *_COMPILE, "--no-binary", each, each) for each in (name, earlier))
    text = say("which-name", name=name, earlier=earlier, since=since, command=command, other=other)
    shows = Inquire(f"python -m pip show {name} {earlier}")
    return Fix(sentences(text, _from_its_page(name, framework, match)), actions=(shows,))


def _from_its_page(name: str, framework: str, match: LogMatch) -> Text | None:
    """With the newest build there as the example, since the installed one is not known."""
    for each in reversed(releases(framework)):
        if ready := prebuilt(name, each.version):
            example = f"{framework} {each.series}, {device_of(framework, each.version)}"
            return say("or-its-page", example=example, command=_pip(match, *ready.options, name))
    return None


def _setup(framework: str, match: LogMatch) -> Setup:
    stated = match.stated
    version = stated.version(framework)
    # "2.1" in a post is some patch of that series.
    if version and version.count(".") == 1 and (patches := matching(framework, version)):
        version = patches[0].version
    versions = {each.name: stated.version(each.name) for each in companions_of(framework)}
    others = {name: version for name, version in versions.items() if version}
    return Setup(framework, version, stated.python, stated.platform, others)


def _binds(framework: str, match: LogMatch) -> Sequence[str]:
    """What the log says that it was built for, or else where its symbol is."""
    said = [each.version for each in matching(framework, match.stated.built_for(framework) or "")]
    dated = match.dating.spelt_so if match.dating else ()
    return [each for each in said if each in dated or not match.dating] or dated


def _is_narrow(framework: str, versions: Sequence[str]) -> bool:
    series = {each.series for each in releases(framework) if each.version in versions}
    return 0 < len(series) <= _MOST_SERIES


def _going_back(framework: str, match: LogMatch) -> Text | None:
    stated, binds = match.stated, _binds(framework, match)
    installed = final(stated.version(framework) or "")
    usable = [
        each
        for each in binds
        if (found := release(framework, each)) and found.has_wheel(stated.python, stated.platform)
    ]
    if not usable or (match.dating and match.dating.spelt_so == match.dating.covered):
        return None
    served = named_releases(framework, binds)
    if not _is_narrow(framework, binds) or final(usable[-1]) == installed:
        return say("or-one-of", served=served)
    return say("or-go-to", served=served, command=_pip(match, f"{framework}=={usable[-1]}"))


def _pip(match: LogMatch, *arguments: str) -> str:
    """For an alternative, which a sentence offers and the plan does not hold."""
    return shell_of(match.clues).line(["python", "-m", "pip", "install", *arguments])
