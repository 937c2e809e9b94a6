"""A machine that is known only from a log, or from the report of `opdoctor env`."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..text import Text, say

_LARGEST_REPORT = 4 << 20


@dataclass(frozen=True)
class Description:
    """Whatever is None or absent is not known."""

    source: Text
    platform: str | None = None
    system: str | None = None
    """`Linux`, `Android`, `macOS` or `Windows`."""
    cpu: str | None = None
    libc: str | None = None
    libc_version: str | None = None
    libstdcxx: str | None = None
    """Its newest GLIBCXX version."""
    python: str | None = None
    runtimes: Mapping[str, str | None] = field(default_factory=dict)
    """The version of each backend."""
    variables: Mapping[str, str] = field(default_factory=dict)
    lists_every_runtime: bool = False
    release: str | None = None
    """`NAME==VERSION`, where the target is a published release and no machine at all."""


def named_release(target: str) -> tuple[str, str] | None:
    """The name and the version in `NAME==VERSION`. A file of that name wins."""
    found = re.fullmatch(r"\s*([\w.-]+)\s*==\s*([^/\s]*)\s*", target)
    return (found[1], found[2]) if found and not os.path.lexists(target) else None


def read_description(path: str) -> Description | None:
    """None if the file is not what `opdoctor env --format json` writes."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as file:
            return _described(json.loads(file.read(_LARGEST_REPORT)), path)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _described(report: dict[str, Any], path: str) -> Description:
    target, environment = report["target"], report["environment"]
    platform, libc = _text(target["platform"]), environment.get("libc") or {}
    system = platform.split()[0].replace("Darwin", "macOS") if platform else None
    separator = ";" if system == "Windows" else ":"
    return Description(
        say("verbatim", text=path),
        platform,
        system=system,
        cpu=_text(environment.get("machine")),
        libc=_text(libc.get("name")),
        libc_version=_text(libc.get("version")),
        libstdcxx=_text(environment.get("libstdcxx")),
        python=_text(target.get("python")),
        runtimes={str(each["backend"]): _text(each["version"]) for each in target["runtimes"]},
        variables=dict(_unmasked(environment.get("variables", {}), separator)),
        lists_every_runtime=True,
    )


def _unmasked(variables: Mapping[str, object], separator: str) -> Iterator[tuple[str, str]]:
    """The report has `~` for its author's home, and an entry with a hidden name is not known."""
    for name, value in variables.items():
        entries = str(value).split(separator)
        if known := [each for each in entries if not re.search("<(secret|user|host)>", each)]:
            paths = (os.path.expanduser(x) if f"{x}/".startswith("~/") else x for x in known)
            yield name, separator.join(paths)


def _text(value: object) -> str | None:
    """The report is a stranger's, and its strings reach the terminal."""
    return str(say("verbatim", text=value)) if value else None
