"""What a fix does, in a form that the planner can merge, compare, spell and try."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ..target.distributions import Distribution


class Misfit(NamedTuple):
    """An installed wheel that does not work with the installed release of its framework."""

    name: str
    version: str | None
    framework: str
    works_with: tuple[str, ...]
    """The framework's releases, as far as they are known."""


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
    mends: Misfit | None = None
    """Any other set of releases that ends this will do as well."""
    wanted_by: str | None = None
    """The name and version of the package that needs it, for telling of a conflict."""
    otherwise: Install | None = None
    """A cure that is taken if this one would break another package."""
    by_conda: bool = False
    """Even if conda has not installed it yet. The names are then conda's."""
    keeps: tuple[str, ...] = ()
    """Requirements that are met now, and that the installer would give up for a dependency."""

    @property
    def wanted(self) -> dict[str, str]:
        pins = (each.partition("==") for each in self.together)
        return {self.name: self.versions} | {name: sign + each for name, sign, each in pins}


class Uninstall(NamedTuple):
    name: str
    copy: str | None = None
    """Its metadata's folder, where there are several."""
    leaving: tuple[str, str] | None = None
    """The name and the version of what is installed in its place, once the fix is done."""
    stays_on_disk: bool = False
    """The fix only takes it off Python's search path."""

    def takes(self, wheel: Distribution) -> bool:
        return wheel.info == self.copy if self.copy else wheel.name == self.name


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


class AddDllFolders(NamedTuple):
    """`os.add_dll_directory`, before the library is loaded."""

    folders: tuple[str, ...]


class Inquire(NamedTuple):
    """A command that only finds something out, or has a blank to fill in. It is in no plan."""

    command: str


Change = Install | Uninstall
Action = Change | Rebuild | SetVariable | SetRpath | AddDllFolders | Inquire
