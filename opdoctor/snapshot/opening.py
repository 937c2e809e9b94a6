"""A snapshot as a `Target`."""

from __future__ import annotations

import os
import posixpath
import re
from pathlib import PurePosixPath
from typing import Any

from ..errors import InputError
from ..target.files import Files
from ..target.python import Python
from ..target.target import Target
from ..target.windows import in_any_case, machine_of, windows_from
from ..text import say as say_general
from . import say
from .store import unpacked
from .windows_recording import DLL_NAME, below_drives, with_drive

_START = re.compile(rb"PK\x03\x04.{26}opdoctor-snapshot\.json", re.DOTALL)


class RecordedFiles(Files):
    _library_name = re.compile(r"\.so")

    def __init__(self, root: str, machine: dict[str, Any]) -> None:
        super().__init__(root)
        self._machine = machine

    def at(self, target_path: str) -> str:
        """The paths in its variables lead here already."""
        return target_path if self.holds(target_path) else super().at(target_path)

    def as_spelt(self, path: str) -> str:
        return path.replace(self.sysroot, "")

    def without_root(self, text: str) -> str:
        return text.replace(f"{self.sysroot}/", "/").replace(self.sysroot, "/")

    def leading_here(self, value: str) -> str:
        """A variable's value, with each absolute path below the root and unable to climb out."""

        def moved(path: re.Match[str]) -> str:
            return self.at(posixpath.normpath(path[0]) if ".." in path[0] else path[0])

        return re.sub(r"(?<![^:;\s])/[^:;\s]*", moved, value)

    def covers(self, path: str) -> bool:
        if not self.holds(path):
            return True
        real = PurePosixPath(self.real(path).removeprefix(self.sysroot) or "/")
        chain = set(map(str, (real, *real.parents)))
        if not chain.isdisjoint(self._machine["unreadable"]):
            return False
        if os.path.lexists(self.sysroot + str(real)):
            return True
        if not self._library_name.search(real.name):
            return False
        for folder in map(str, real.parents):
            if folder in self._machine["listed"]:
                return True
            if os.path.isdir(self.sysroot + folder):
                break
        return not chain.isdisjoint(self._machine["trees"])


class RecordedWindowsFiles(RecordedFiles):
    _library_name = DLL_NAME

    def at(self, target_path: str) -> str:
        path = target_path if self.holds(target_path) else below_drives(target_path)
        return in_any_case(super().at(path)) if path != target_path else super().at(path)

    def real(self, path: str) -> str:
        return super().real(in_any_case(path) if self.holds(path) else path)

    def as_spelt(self, path: str) -> str:
        return self.without_root(path)

    def without_root(self, text: str) -> str:
        drives = re.escape(self.sysroot) + r"(/(?:[A-Z]|UNC)(?![\w.-])/?)"
        return super().without_root(re.sub(drives, lambda found: with_drive(found[1]), text))

    def leading_here(self, value: str) -> str:
        return re.sub(r'(?<![^;"])([A-Za-z]:|\\\\)[^;"]*', lambda path: self.at(path[0]), value)


def is_snapshot(path: str) -> bool:
    """By its start, which a damaged one may still have."""
    try:
        with open(path if os.path.isfile(path) else os.devnull, "rb") as file:
            return _START.match(file.read(64)) is not None
    except OSError:
        return False


def open_snapshot(path: str, host: str | None, has_other_machine: bool) -> Target:
    """The host is a program of the machine's, or one here that is to run there."""
    if has_other_machine:
        raise InputError(say("own-python"))
    root, machine = unpacked(path)
    target, facts = _recorded_target(path, root, machine), machine.get("windows")
    if host:
        places = (target.files.at(host), os.path.abspath(host))
        target.named_host = next(filter(machine_of if facts else target.files.image, places), None)
        if target.named_host is None:
            raise InputError(say("host-not-recorded", path=host))
        if not (facts or (target.host and target.host.interpreter)):
            raise InputError(say_general("host-not-dynamic", path=host))
    program, files = target.program, target.files
    target.windows = None
    if facts:
        facts = {**facts, "root": files.at(facts["root"])}
        target.windows = windows_from(facts, files, program, target.environ)
    elif target.system is None:
        raise InputError(say("no-loader", path=path))
    return target


def _recorded_target(path: str, root: str, machine: dict[str, Any]) -> Target:
    files = (RecordedWindowsFiles if machine.get("windows") else RecordedFiles)(root, machine)
    environ = {name: files.leading_here(value) for name, value in machine["environ"].items()}
    target = Target(files, environ, runs_code=False, snapshot=path)
    target.is_image, target.answers = machine["is_image"], machine["answers"]
    target.python = None
    if python := machine["python"]:
        target.named_python = files.at(python["command"])
        target.python = Python(
            target.named_python,
            files.at(python["executable"]),
            tuple(python["version"]),
            tuple(map(files.at, python["search_path"])),
        )
    return target
