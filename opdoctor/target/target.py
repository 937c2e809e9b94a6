"""The `Target`: which machine, which host program, which environment."""

from __future__ import annotations

import os
import platform
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..errors import InputError
from ..formats.elf import ElfImage
from ..shells import HERE, POSIX, POWERSHELL, Shell
from ..text import say
from .description import Description, read_description
from .files import Files
from .python import Python, ask_python, default_python, read_python
from .system import System, find_system
from .windows import Windows, find_windows, machine_of


@dataclass
class Target:
    files: Files
    environ: Mapping[str, str]
    runs_code: bool
    """False in the static mode, where not even the interpreter may be started."""
    exists: bool = True
    """False for `--target none`, and for a machine that is only described."""
    named_python: str | None = None
    named_host: str | None = None
    description: Description | None = None
    is_image: bool = False
    """A root file system: its variables are unknown, and an application may bring a runtime."""
    snapshot: str | None = None
    answers: Mapping[str, str] = field(default_factory=dict)
    """What the machine's tools printed when its snapshot was taken."""

    @cached_property
    def python(self) -> Python | None:
        command = self.named_python or default_python(self.environ, self.files)
        if not self.exists or command is None:
            return None
        if self.runs_code and (answer := ask_python(command, self.environ)):
            return answer
        if machine_of(command) or (os.name == "nt" and not self.files.sysroot):
            from .windows_python import read_windows_python

            return read_windows_python(command, self.environ, self.files)
        return read_python(command, self.environ, self.files)

    @cached_property
    def host(self) -> ElfImage | None:
        """The program that will call dlopen."""
        return self.files.image(self.files.real(self.program)) if self.program else None

    @cached_property
    def system(self) -> System | None:
        """None unless it is Linux."""
        return find_system(self.files, self.host) if self.exists and not self.windows else None

    @cached_property
    def windows(self) -> Windows | None:
        return find_windows(self.files, self.program, self.environ) if self.exists else None

    @property
    def platform(self) -> str | None:
        if known := self.system or self.windows:
            return known.description
        return f"{platform.system()} {platform.machine()}" if self.exists else None

    @property
    def shell(self) -> Shell:
        """For the commands of a fix."""
        described = self.description
        if self.windows or (described and described.system == "Windows"):
            return POWERSHELL
        # A log that shows no system gets advice for Linux.
        return POSIX if self.exists or (described and not described.release) else HERE

    @property
    def python_command(self) -> str:
        """How a command that is pasted on the target names its Python."""
        if self.python is None or (self.windows and self.windows.root is None):
            return "python"  # Its path here means nothing there.
        return self.files.as_spelt(self.python.command)

    @property
    def program(self) -> str | None:
        return self.named_host or (self.python.executable if self.python else None)


def choose_target(
    *, static: bool, target: str | None, python: str | None, host: str | None, sysroot: str | None
) -> Target:
    if target is not None and target != "none":
        from ..snapshot.opening import is_snapshot, open_snapshot

        if is_snapshot(target):
            return open_snapshot(target, host, has_other_machine=bool(python or sysroot))
    if target and (python or host or sysroot):
        raise InputError(say("target-none-conflict"))
    if target is not None and target != "none":
        if (description := read_description(target)) is None:
            raise InputError(say("unknown-target", target=target))
        return described_target(description)
    if sysroot and not os.path.isdir(sysroot):
        raise InputError(say("not-a-folder", path=sysroot))
    files = Files(sysroot)
    named_python, named_host = (_program(each, files) if each else None for each in (python, host))
    is_foreign = os.name != "nt" and any(map(machine_of, filter(None, (named_python, named_host))))
    is_here = not (target or sysroot or is_foreign)
    chosen = Target(
        files,
        environ=dict(os.environ) if is_here else {},
        runs_code=is_here and not static,
        exists=target is None,
        is_image=bool(sysroot),
        named_python=named_python,
        named_host=named_host,
    )
    if is_foreign and not python:
        chosen.python = None  # This machine's is no part of that one.
    if named_host and not (machine_of(named_host) or (chosen.host and chosen.host.interpreter)):
        raise InputError(say("host-not-dynamic", path=host))
    if sysroot and chosen.system is None and not is_foreign:
        raise InputError(say("not-a-sysroot", path=sysroot))
    return chosen


def described_target(description: Description) -> Target:
    return Target(
        Files(None), description.variables, runs_code=False, exists=False, description=description
    )


def _program(name: str, files: Files) -> str:
    on_path = None if files.sysroot or os.sep in name else shutil.which(name)
    for path in (on_path or files.at(name), name):
        if os.path.isfile(files.real(path)):
            return os.path.abspath(path)
    raise InputError(say("program-not-found", path=name))
