"""What a snapshot is to hold: the engine's `snapshot.toml` and that of each topic, as one plan."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .. import __version__
from ..diagnosis.registry import backends, topics
from ..text import read_toml

# Roots that look like variables, and that the collector works out itself.
_PLACES = (
    "INCLUDED", "PACKAGES", "PYTHON", "PYTHON_PREFIX", "SITE", "WINDOWS", "WINDOWS_PATH",
    "WINDOWS_PYTHON",
)  # fmt: skip


def make_plan() -> dict[str, Any]:
    """Plain data, since the collector carries it."""
    homes = (Path(__file__), *(topic.catalogue.path for topic in topics()))
    paths = (home.with_name("snapshot.toml") for home in homes)
    tables = [read_toml(path) for path in paths if path.is_file()]
    parts = [part for table in tables for part in table.get("part", ())]
    variables = {name for table in tables for name in table.get("variables", "").split()}
    variables.update(name for each in backends().values() for name in each.known_variables())
    roots = (root for part in parts for root in part.get("roots", ()))
    variables.update(root.partition("/")[0][1:] for root in roots if root.startswith("$"))
    misspelt = (name for table in tables for name in table.get("often_misspelt", "").split())
    return {
        "tool_version": __version__,
        "parts": parts,
        "strings": [pair for table in tables for pair in table.get("strings", {}).items()],
        "questions": {k: v for table in tables for k, v in table.get("questions", {}).items()},
        "variables": sorted(variables - set(_PLACES)),
        "variable_prefixes": [p for each in backends().values() for p in each.variable_prefixes],
        "misspelt_variables": "|".join(map(_slips, misspelt)),
    }


def _slips(name: str) -> str:
    """The name with one letter added, dropped or changed, or with two swapped."""
    cuts = ((re.escape(name[:at]), re.escape(name[at + 2 :])) for at in range(1, len(name)))
    return "|".join(rf"{before}\w{{1,3}}{after}" for before, after in cuts)
