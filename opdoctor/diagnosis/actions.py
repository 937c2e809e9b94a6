"""What a fix does, in a form that the planner can merge, compare, spell and try."""

from __future__ import annotations

from typing import NamedTuple


class Install(NamedTuple):
    name: str
    versions: str
    again: bool = False
    """The installed release once more, and nothing else."""
    options: tuple[str, ...] = ()
    """pip's."""
    together: tuple[str, ...] = ()
    """`NAME==VERSION` of each package that the same command must install."""
    variables: tuple[tuple[str, str], ...] = ()
    source: str | None = None
    """A repository's address, where no index has the name."""


class Uninstall(NamedTuple):
    name: str


class Rebuild(NamedTuple):
    flags: tuple[str, ...] = ()
    command: str | None = None
    """Where one command is known to be the whole build."""


class SetVariable(NamedTuple):
    name: str
    value: str | None
    """None unsets it."""
    prepends: bool = False


class SetRpath(NamedTuple):
    path: str
    rpath: str
    is_inherited: bool
    """As DT_RPATH, and not DT_RUNPATH."""


class Inquire(NamedTuple):
    """A command that only finds something out, or has a blank to fill in. It is in no plan."""

    command: str


Action = Install | Uninstall | Rebuild | SetVariable | SetRpath | Inquire
