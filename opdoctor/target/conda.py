"""What conda has recorded of an environment."""

from __future__ import annotations

import json
import os
import re
from typing import NamedTuple

from ..formats.files import matching
from .distributions import Distribution
from .files import Files
from .python import Python

PROGRAMS = ("conda", "mamba", "micromamba")


class CondaPackage(NamedTuple):
    name: str
    """conda's, such as `pytorch`."""
    version: str
    build: str
    channel: str
    wheel: Distribution
    """Where it put its metadata, which pip may have removed since."""


def conda_prefix(python: Python) -> str | None:
    """None for a virtual environment on top of conda's Python, which conda does not manage."""
    return str(python.prefix) if os.path.isdir(python.prefix / "conda-meta") else None


def conda_packages(prefix: str) -> dict[str, CondaPackage]:
    """Those that Python sees, by the name that pip knows them by."""
    found = {}
    for path in matching(prefix, "conda-meta/*.json"):
        text = Files().text(path)
        if info := re.search(r'"((?:[^"]+/)?site-packages/[^/"]+-[^/"]+\.(?:dist|egg)-info)', text):
            try:
                record = json.loads(text)
                facts = [str(record[key]) for key in ("name", "version", "build")]
            except (ValueError, LookupError, TypeError):
                continue
            wheel = Distribution(os.path.join(prefix, info[1]))
            found[wheel.name] = CondaPackage(facts[0], facts[1], facts[2], _channel(record), wheel)
    return found


def made_with(prefix: str) -> list[str]:
    """The programs in the environment's history, the latest first."""
    history = Files().text(os.path.join(prefix, "conda-meta", "history"))
    return re.findall(rf"(?m)^# cmd: (\S*(?:{'|'.join(PROGRAMS)}))(?:\.exe)?\s", history)[::-1]


def _channel(record: dict[str, object]) -> str:
    """Only a plain name: a mirror's address may hold a token, and is in the user's settings."""
    named = re.fullmatch(
        r"(?:https://conda\.anaconda\.org/)?([\w.-]+)(?:/(?:noarch|\w+-\w+))?/?",
        str(record.get("channel")),
    )
    return named[1] if named and named[1] not in ("pkgs", "None") else ""
