"""Which releases of torch, tensorflow, openvino and paddlepaddle export a name.

A name is bytes or text, mangled or as a linker or log prints it, in any string ABI. The tables
hold the framework's own namespaces, from PyPI's wheels for Linux on x86_64; torch's also holds the
C++ names of its wheels for Windows, which are CPU builds. Another platform or a vendor's build may
export more or less. Binding is necessary, and not sufficient.

A line of a table is a name's key, its marks, and the releases at which it comes and goes.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from .packages import entry_of, package
from .records import final
from .sorted_lines import SortedLines, shipped
from .spelling import StringAbi, decorated, key_of, readable, string_abi_of

HEADER = "# releases: "
TAGGED, DEVICE_ONLY = "!", "$"
COLUMNS = "".join(map(chr, (*range(0x30, 0x7F), *range(0xC0, 0x180))))


class Presence(NamedTuple):
    framework: str
    name: str
    """Demangled."""
    versions: tuple[str, ...]
    """Those that export it in some string ABI, oldest first. Never empty."""
    string_abi: StringAbi | None
    """What this spelling needs; compare `Release.string_abi`. None if any will do."""
    device_only: bool
    """Only the CUDA libraries have it, so a CPU build does not."""


class Binding(NamedTuple):
    """With `unknown` names, `versions` is only where the rest binds: that is no pass."""

    framework: str
    versions: tuple[str, ...]
    """Those that export every known name, oldest first. Empty if none does, or none is known."""
    known: tuple[Presence, ...]
    unknown: tuple[str, ...]
    """In the framework's namespaces and in no release: a nightly's, or the plugin's own."""

    @property
    def string_abi(self) -> StringAbi | None:
        """The other two are spelt out in a name, while the old may be only a missing tag."""
        shown = {each.string_abi for each in self.known if each.string_abi}
        return min(shown, key=("libc++", "new", "old").index, default=None)

    @property
    def needs_device(self) -> bool:
        return any(each.device_only for each in self.known)

    def missing(self, version: str) -> tuple[Presence, ...] | None:
        """The known names that this release lacks. None if the table does not cover it."""
        table = exports_of(self.framework)
        covered = table.covered(version) if table else None
        return (
            tuple(each for each in self.known if covered not in each.versions) if covered else None
        )


class Exports:
    def __init__(self, framework: str, lines: SortedLines, names: Mapping[str, str]) -> None:
        self.framework, self._lines = framework, lines
        self.versions = tuple(next(lines.after(HEADER.encode())).split())
        """The releases covered, oldest first. Each was read; none is assumed from another."""
        self._own, self._recorded = own_names(names), recorded_names(names)

    def covered(self, version: str) -> str | None:
        """The table's spelling of this release: "2.6.0" for "2.6" and "2.6.0+cu126"."""
        wanted = final(version)
        return next((each for each in self.versions if final(each) == wanted), None)

    def is_own(self, name: bytes | str) -> bool:
        """In the framework's namespaces. Those that it borrows, such as `absl`, are not."""
        return _matches(self._own, name)

    def presence(self, name: bytes | str) -> Presence | None:
        """None for a name in no release, and for one outside the recorded namespaces."""
        text, exact = readable(name), decorated(name)
        if (line := next(self._lines.after(key_of(exact or text)), None)) is None:
            return None
        versions = tuple(
            self.versions[at] for run in runs_of(line, len(self.versions)) for at in run
        )
        abi = None if exact else string_abi_of(text) or ("old" if TAGGED in line else None)
        return Presence(self.framework, text, versions, abi, DEVICE_ONLY in line)

    def has(self, version: str, name: bytes | str) -> bool | None:
        """Does this release export the name, in some string ABI?"""
        covered, found = self.covered(version), self.presence(name)
        return covered in found.versions if covered and found else None

    def binding(self, imports: Iterable[bytes | str]) -> Binding:
        """Pass a library's imports, less those that its other libraries provide.

        For TensorFlow only libtensorflow_framework is recorded, and not libtensorflow_cc.
        """
        names = [name for name in imports if _matches(self._recorded, name)]
        is_plugin = any(map(self.is_own, names))
        found = {name: self.presence(name) for name in names if is_plugin}
        known = tuple(filter(None, found.values()))
        common = set(self.versions if known else ()).intersection(*{e.versions for e in known})
        return Binding(
            self.framework,
            tuple(each for each in self.versions if each in common),
            known,
            tuple(readable(name) for name, presence in found.items() if not presence),
        )


def own_names(names: Mapping[str, str]) -> re.Pattern[str]:
    return _starting(names["namespaces"].split(), names)


def recorded_names(names: Mapping[str, str]) -> re.Pattern[str]:
    spaces = f"{names['namespaces']} {names.get('borrowed', '')}".split()
    return _starting(spaces, names)


def _matches(pattern: re.Pattern[str], name: bytes | str) -> bool:
    return bool(pattern.match(name.decode("latin-1") if isinstance(name, bytes) else name))


def _starting(spaces: list[str], names: Mapping[str, str]) -> re.Pattern[str]:
    """Matches the start of a name, mangled or not.

    MSVC puts the namespace last, so there a parameter's namespace matches too.
    """
    mangled, plain = "|".join(f"{len(each)}{each}" for each in spaces), "|".join(spaces)
    others, without = names.get("others", "(?!)"), names.get("without", "(?!)")
    return re.compile(
        rf"(?!{without})(?:_?_Z(?:T[VISTHW]|T[hv][n\d_]+|GV)?Z?N[KVRO]*(?:{mangled})"
        rf"|(?:[^(]* )?(?:{plain})::|\?(?:\?_?\w|.*?@)(?:{plain})@@|{others})"
    )


def runs_of(line: str, count: int) -> list[range]:
    """The releases that have a name, by their places in the table's header."""
    turns = [*map(COLUMNS.index, line.lstrip(TAGGED + DEVICE_ONLY)), count]
    return list(map(range, turns[::2], turns[1::2]))


@cache
def exports_of(framework: str) -> Exports | None:
    """Also by an alias, such as tensorflow-cpu. None if its exports are not recorded."""
    known = package(framework)
    if not known or not (names := entry_of(known.same_as).get("exports")):
        return None
    return Exports(known.same_as, shipped(f"{known.same_as}.exports.txt"), names)
