"""Spell a fix's actions as commands, and leave out those that would do harm."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..diagnosis.actions import Action, Install, Rebuild, SetRpath, SetVariable
from ..diagnosis.case import Case
from ..diagnosis.findings import Fix
from ..shells import POSIX
from ..target.ownership import is_installed_file
from ..text import Text, shell_line


class Step(NamedTuple):
    command: str | None
    actions: tuple[Action, ...] = ()
    obstacle: Text | None = None
    """Why there is no command."""


def steps_of(case: Case | None, fix: Fix, installs: Sequence[Install]) -> Iterator[Step]:
    """`installs` are those that the report's errors need, which every other must agree with."""
    if case and case.target.is_image and fix.symptoms:
        return  # The paths are this machine's, not the target's.
    variables = [each for each in fix.actions if isinstance(each, SetVariable)]
    shell = case.target.shell if case else POSIX
    if settings := [(x.name, x.value, x.prepends) for x in variables if x.value is not None]:
        yield Step(shell.export(settings), tuple(variables))
    for action in fix.actions:
        if isinstance(action, SetVariable) and action.value is None:
            yield Step(shell.unset(action.name))
        elif isinstance(action, Rebuild) and action.command:
            yield Step(action.command)
        elif isinstance(action, SetRpath) and case and _can_patch(case, action.path):
            yield Step(shell_line(patchelf(action)), (action,))
        elif isinstance(action, Install):
            from .installs import install_command

            command = install_command(case, action, installs)
            yield Step(None, obstacle=command) if isinstance(command, Text) else Step(command)


def patchelf(action: SetRpath) -> list[str]:
    force = ["--force-rpath"] * action.is_inherited
    return ["patchelf", *force, "--set-rpath", action.rpath, action.path]


def _can_patch(case: Case, path: str) -> bool:
    has_tool = shutil.which("patchelf", path=case.target.environ.get("PATH")) is not None
    return has_tool and not is_installed_file(path)
