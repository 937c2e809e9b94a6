"""Whether a file belongs to a package manager, so that nobody should move or patch it."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path

from ..formats.files import matching, slashed
from .distributions import distribution_holding
from .files import Files

# Egg and Debian installs keep no RECORD. Nothing in /usr/local is the system's.
_MANAGED = re.compile(r"/(site|dist)-packages/|^(/usr)?/lib(32|64)?/(?!rknpu/)")


def is_installed_file(path: str) -> bool:
    return any(
        _MANAGED.search(slashed(each)) or distribution_holding(each) or _is_condas(Path(each))
        for each in {os.path.abspath(path), os.path.realpath(path)}
    )


def _is_condas(path: Path) -> bool:
    prefix = next((each for each in path.parents if os.path.isdir(each / "conda-meta")), None)
    if prefix is None:
        return False
    entry = json.dumps(path.relative_to(prefix).as_posix())
    return any(entry in Files().text(each) for each in matching(str(prefix), "conda-meta/*.json"))
