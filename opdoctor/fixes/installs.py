"""Spell installs and uninstalls for the installer that made the environment."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..diagnosis.actions import Change, Install, Uninstall
from ..diagnosis.case import Case
from ..diagnosis.declared import installed_by_conda, installed_wheels
from ..formats.files import matching
from ..target.conda import PROGRAMS, conda_prefix, made_with
from ..target.target import Target

Command = tuple[list[str], tuple[tuple[str, str], ...]]
"""Its words, and the variables that it needs."""


def commands_for(target: Target, case: Case | None, changes: Sequence[Change]) -> list[str]:
    removals = [each for each in changes if isinstance(each, Uninstall) and not each.stays_on_disk]
    installs = [each for each in changes if isinstance(each, Install)]
    condas = [each for each in installs if is_for_conda(case, each)]
    wheels = [each for each in installs if each not in condas]
    python, with_uv = target.python_command, uses_uv(case)
    commands = [*_removals(case, removals, python), *(_conda(case, condas) if case else ())]
    commands += wheel_commands(wheels, python, with_uv, _permission(case, wheels))
    return [target.shell.line(*each) for each in commands]


def wheel_commands(
    installs: Sequence[Install], python: str, with_uv: bool, more: Sequence[str] = ()
) -> Iterator[Command]:
    """One for all that take the same options. What brings no dependencies comes last."""

    def manner(install: Install) -> tuple[bool, tuple[str, ...], tuple[tuple[str, str], ...]]:
        options = ("--force-reinstall", "--no-deps") * install.again + install.options
        return "--no-deps" in options, options, install.variables

    for (_, options, variables), alike in groupby(sorted(installs, key=manner), manner):
        group = list(alike)
        wanted = [
            each.source if each.source and name == each.name else name + versions
            for each in group
            for name, versions in each.wanted.items()
        ]
        wanted += [requirement for each in group for requirement in each.keeps]
        if with_uv:
            options = tuple(word for each in options for word in _for_uv(each, group))
        start = _pip("install", python, with_uv)
        yield [*start, *more, *options, *dict.fromkeys(wanted)], variables


def installer_of(case: Case) -> str:
    python = case.target.python
    return "conda" if python and conda_prefix(python) else "uv" if uses_uv(case) else "pip"


def uses_uv(case: Case | None) -> bool:
    """Where uv made or filled the environment, unless only pip is at hand."""
    if not (case and (python := case.target.python)):
        return False
    wheels = installed_wheels(case)
    settings = case.target.files.text(str(python.prefix / "pyvenv.cfg"))
    is_made = bool(re.search(r"(?m)^uv\s*=", settings))
    if "pip" in wheels and not _on_path(case, "uv"):
        return False
    installers = [each.installer for each in wheels.values()]
    return is_made or installers.count("uv") > installers.count("pip")


def is_for_conda(case: Case | None, install: Install) -> bool:
    """conda is left what it installed, unless the fix needs one of pip's options."""
    if install.by_conda or not case or install.source or install.variables:
        return install.by_conda
    wheel = installed_wheels(case).get(install.name)
    recorded = installed_by_conda(case).get(install.name)
    if not (wheel and recorded and wheel == recorded.wheel):
        return False
    # conda's own recipes often leave pip's name behind, with the folder that they built in.
    is_condas = wheel.installer not in ("pip", "uv") or not wheel.is_prebuilt
    return is_condas and set(install.options) <= {"--no-deps", "--upgrade"}


def _pip(verb: str, python: str, with_uv: bool) -> list[str]:
    return ["uv", "pip", verb, "--python", python] if with_uv else [python, "-m", "pip", verb]


def _removals(case: Case | None, removals: Sequence[Uninstall], python: str) -> Iterator[Command]:
    """An installer removes one copy of a name at a time."""
    with_uv, left = uses_uv(case), list(removals)
    while left:
        names = list(dict.fromkeys(each.name for each in left))
        # uv does not look in the user's site.
        by_uv = with_uv and not any(_is_outside(case, each) for each in left)
        start = _pip("uninstall", python, by_uv) + ["-y"] * (not by_uv)
        yield [*start, *_permission(case, left), *names], ()
        for name in names:
            left.remove(next(each for each in left if each.name == name))


def _is_outside(case: Case | None, removal: Uninstall) -> bool:
    python = case.target.python if case else None
    return bool(python and removal.copy and not python.has_inside(removal.copy))


def _permission(case: Case | None, changes: Sequence[Change]) -> list[str]:
    """A system's own Python lets pip change only by this option what pip once put there."""
    python = case.target.python if case else None
    if not (case and python) or os.path.isfile(python.prefix / "pyvenv.cfg"):
        return []
    is_marked = any(matching(folder, "EXTERNALLY-MANAGED") for folder in python.search_path)
    wheels = (installed_wheels(case).get(each.name) for each in changes)
    is_pips = all(each and each.installer in ("pip", "uv") for each in wheels)
    return ["--break-system-packages"] * (is_marked and is_pips)


def _conda(case: Case, installs: Sequence[Install]) -> Iterator[Command]:
    prefix = conda_prefix(case.target.python) if case.target.python else None
    if not (prefix and installs):
        return
    recorded = installed_by_conda(case)
    used = made_with(prefix)
    found = (_on_path(case, os.path.basename(each)) and os.path.basename(each) for each in used)
    others = (each for each in (*used, *PROGRAMS) if _on_path(case, each))
    program = next(filter(None, found), None) or next(others, "conda")
    for again, alike in groupby(sorted(installs, key=lambda e: not e.again), lambda e: e.again):
        wanted = {name: versions for each in alike for name, versions in each.wanted.items()}
        known = [recorded[name] for name in wanted if name in recorded]
        channels = dict.fromkeys(each.channel for each in known if each.channel)
        words = [program, "install", "-y", "-p", prefix, *["--force-reinstall"] * again]
        words += [word for channel in channels for word in ("-c", channel)]
        for name, versions in wanted.items():
            package = recorded.get(name)
            # With its build, or conda may take the same version for another device.
            if package and versions.removeprefix("==") in (package.version, package.wheel.version):
                versions = f"={package.version}={package.build}"
            words.append((package.name if package else name) + versions)
        yield words, ()


def _on_path(case: Case, program: str) -> bool:
    return shutil.which(program, path=case.target.environ.get("PATH", "")) is not None


def _for_uv(option: str, installs: Sequence[Install]) -> list[str]:
    """Where uv's option of the same name does something else."""
    if option == "--extra-index-url":
        return ["--index-strategy", "unsafe-best-match", option]
    if option == "--upgrade":
        return [word for each in installs for word in ("--upgrade-package", each.name)]
    return [option]
