"""The installed or unpacked wheel that a file belongs to, and what that wheel declares."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..formats.files import matching
from ..formats.identify import LIBRARY_NAME
from .files import Files
from .python import Python

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_IN_AN_EGG = "EGG-INFO"
_NOT_TOP_LEVEL = re.compile(r"__pycache__|tests?|docs?|examples?|benchmarks?")


@dataclass(frozen=True)
class Distribution:
    info: str
    """Its NAME-VERSION.dist-info folder, an older installer's .egg-info, or an egg's EGG-INFO."""

    @property
    def is_egg(self) -> bool:
        """As `setup.py install` leaves it: built here, in a folder of its own."""
        return os.path.basename(self.info) == _IN_AN_EGG

    @property
    def _words(self) -> list[str]:
        return (
            os.path.basename(self.root if self.is_egg else self.info).rpartition(".")[0].split("-")
        )

    @property
    def root(self) -> str:
        return os.path.dirname(self.info)

    @property
    def name(self) -> str:
        return canonical_name(self._words[0])

    @property
    def version(self) -> str:
        return self._words[1]

    @property
    def label(self) -> str:
        return f"{self.name} {self.version}"

    def text(self, name: str) -> str:
        return Files().text(os.path.join(self.info, name))

    @cached_property
    def requirements(self) -> list[Requirement]:
        from packaging.requirements import InvalidRequirement, Requirement

        found = []
        for line in self._declared("Requires-Dist"):
            try:
                found.append(Requirement(line))
            except InvalidRequirement:  # Old pips took what today's grammar refuses.
                continue
        return found

    @property
    def requires_python(self) -> str:
        return next(iter(self._declared("Requires-Python")), "")

    @property
    def tags(self) -> list[str]:
        return re.findall(r"(?m)^Tag:\s*(\S+)", self.text("WHEEL"))

    @property
    def installer(self) -> str:
        return self.text("INSTALLER").strip()

    @cached_property
    def origin(self) -> dict[str, Any]:
        """What pip recorded of the file, folder or repository. Empty for one from an index."""
        try:
            return dict(json.loads(self.text("direct_url.json")))
        except (ValueError, TypeError, RecursionError):
            return {}

    @property
    def local_origin(self) -> str | None:
        from urllib.parse import unquote

        address = str(self.origin.get("url"))
        path = unquote(address.removeprefix("file://"))
        return re.sub(r"^/(?=\w:)", "", path) if address.startswith("file://") else None

    @property
    def is_prebuilt(self) -> bool:
        """Not built from a source folder on this machine, as far as pip recorded it."""
        return not (self.is_egg or "dir_info" in self.origin or "vcs_info" in self.origin)

    @cached_property
    def recorded(self) -> dict[str, int | None]:
        """The size of each file that it installed, by its path below the root."""
        # Only the path can hold a comma, and it is then quoted.
        rows = (line.rsplit(",", 2) for line in self.text("RECORD").splitlines())
        whole = (row for row in rows if len(row) == 3 and "\0" not in row[0])
        return {path.strip('"'): int(size) if size.isdecimal() else None for path, _, size in whole}

    @cached_property
    def gone(self) -> list[str]:
        """Its code that is no longer there. Empty files are shared, as in a namespace package."""
        code = (p for p in self.recorded if p.endswith(".py") or LIBRARY_NAME.search(p))
        missing = (path for path in code if not os.path.lexists(f"{self.root}/{path}"))
        # A frozen environment keeps only the bytecode.
        return [
            p for p in missing if self.recorded[p] != 0 and not os.path.exists(f"{self.root}/{p}c")
        ]

    @cached_property
    def modules(self) -> tuple[str, ...]:
        """Those that can be imported at the top level."""
        pattern = r"(?m)^(\w+)(?:/__init__\.py|(?:\.[\w-]+)?\.(?:py|so|pyd)),"
        names = re.findall(pattern, self.text("RECORD")) or self.text("top_level.txt").split()
        public = tuple(filter(is_public_module, dict.fromkeys(names)))
        return tuple(name for name in public if canonical_name(name) == self.name) or public

    def _declared(self, field: str) -> list[str]:
        # The description that follows the headers is most of the file.
        headers = (self.text("METADATA") or self.text("PKG-INFO")).partition("\n\n")[0]
        values = re.findall(rf"(?mi)^{field}:(.*(?:\n[ \t].*)*)", headers)
        return [" ".join(value.split()) for value in values]


def is_public_module(name: str) -> bool:
    return not _NOT_TOP_LEVEL.fullmatch(name)


def canonical_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions_in(folder: str) -> list[Distribution]:
    return list(map(Distribution, matching(folder, "*-*.dist-info")))


def copies(python: Python) -> list[Distribution]:
    """All that are installed, in the order in which Python finds them."""
    folders = {os.path.realpath(folder): folder for folder in reversed(python.search_path)}
    patterns = ("*-*.dist-info", "*-[0-9]*.egg-info")
    found = (
        info
        for folder in dict.fromkeys(python.search_path)
        if folder in folders.values()
        for pattern in ([_IN_AN_EGG] if re.search(r"-\d[^/\\]*\.egg$", folder) else patterns)
        for info in matching(folder, pattern)
    )
    return list(map(Distribution, found))


def installed(python: Python) -> dict[str, Distribution]:
    """By canonical name; of two, the one that Python finds first."""
    return {each.name: each for each in reversed(copies(python))}


def distribution_holding(path: str) -> Distribution | None:
    for root in Path(path).parents:
        if candidates := distributions_in(str(root)):
            relative = Path(path).relative_to(root)
            top = canonical_name(relative.parts[0].partition(".")[0])
            likeliest_first = sorted(candidates, key=lambda each: not each.name.startswith(top))
            entry = f"\n{relative.as_posix()},"
            holders = (each for each in likeliest_first if entry in "\n" + each.text("RECORD"))
            return next(holders, None)
    return None
