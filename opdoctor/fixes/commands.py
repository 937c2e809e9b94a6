"""Spell a fix's actions as commands, and leave out those that would do harm."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from ..diagnosis.actions import Action, AddDllFolders, Inquire, Rebuild, SetRpath, SetVariable
from ..diagnosis.case import Case
from ..diagnosis.findings import Fix
from ..target.ownership import is_installed_file
from ..target.target import Target


class Step(NamedTuple):
    command: str
    actions: tuple[Action, ...] = ()

    @property
    def cures(self) -> bool:
        return not any(isinstance(each, Inquire) for each in self.actions)


def steps_of(target: Target, case: Case | None, fix: Fix) -> Iterator[Step]:
    """All but the installs, which are settled for the whole report."""
    if target.is_image and fix.symptoms:
        return  # The paths are this machine's, not the target's.
    shell = target.shell
    variables = [e for e in fix.actions if isinstance(e, SetVariable) and e.value is not None]
    if variables:
        settings = ((each.name, each.value or "", each.prepends) for each in variables)
        yield Step(shell.export(settings), tuple(variables))
    for action in fix.actions:
        if isinstance(action, SetVariable) and action.value is None:
            yield Step(shell.unset(action.name))
        elif isinstance(action, Rebuild) and action.command:
            yield Step(action.command)
        elif isinstance(action, SetRpath) and case and _can_patch(case, action.path):
            yield Step(shell.line(patchelf(action)), (action,))
        elif isinstance(action, AddDllFolders) and (command := _adding(target, action)):
            yield Step(command, (action,))
        elif isinstance(action, Inquire):
            yield Step(action.command, (action,))


def patchelf(action: SetRpath) -> list[str]:
    force = ["--force-rpath"] * action.is_inherited
    return ["patchelf", *force, "--set-rpath", action.rpath, action.path]


def _adding(target: Target, action: AddDllFolders) -> str | None:
    """To a .pth file, which Python runs at each start."""
    folders = target.python.search_path if target.python else ()
    sites = [each for each in folders if os.path.basename(each) == "site-packages"]
    if not (sites and target.windows and target.windows.root):
        return None
    added = ascii([target.files.as_spelt(each) for each in action.folders]).replace('"', "'")
    # A folder that is gone must not stop Python.
    line = f"import os; list(map(os.add_dll_directory, filter(os.path.isdir, {added})))"
    file = target.files.as_spelt(f"{sites[-1]}/dll_folders.pth")
    return target.shell.line(["Add-Content", "-LiteralPath", file, "-Value", line])


def _can_patch(case: Case, path: str) -> bool:
    has_tool = shutil.which("patchelf", path=case.target.environ.get("PATH")) is not None
    return has_tool and not is_installed_file(path)
