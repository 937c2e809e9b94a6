"""The package index that pip is set to use."""

from __future__ import annotations

import json
import os
import re
import ssl
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from http.client import HTTPResponse
from typing import NamedTuple
from urllib.parse import urljoin
from urllib.request import Request, urlopen

from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

_TIMEOUT = 120


class File(NamedTuple):
    """A wheel, or with no tags a source archive."""

    name: str
    url: str
    size: int
    requires_python: str
    interpreters: frozenset[tuple[str, str]] = frozenset()
    """Python tag and ABI tag."""
    platforms: frozenset[str] = frozenset()


def get(url: str, **headers: str) -> HTTPResponse:
    response: HTTPResponse = urlopen(
        Request(url, headers=headers), timeout=_TIMEOUT, context=_tls()
    )
    return response


@cache
def _tls() -> ssl.SSLContext:
    """Loading the certificates costs more than most requests."""
    return ssl.create_default_context(cafile=os.environ.get("PIP_CERT"))


@cache
def index_url() -> str:
    if url := os.environ.get("PIP_INDEX_URL"):
        return url
    command = [sys.executable, "-m", "pip", "config", "get", "global.index-url"]
    configured = subprocess.run(command, capture_output=True, text=True, check=False)
    return configured.stdout.strip() or "https://pypi.org/simple"


@cache
def published(name: str) -> dict[str, list[File]]:
    """The files of each final release that is not yanked, oldest release first."""
    page = f"{index_url().rstrip('/')}/{name}/"
    with get(page, Accept="application/vnd.pypi.simple.v1+json") as response:
        entries = json.load(response)["files"]
    found: dict[Version, list[File]] = {}
    for entry in entries:
        file = File(
            entry["filename"],
            urljoin(page, entry["url"]),
            entry["size"],
            entry.get("requires-python") or "",
        )
        for version, tagged in _tagged(file):
            if not (entry.get("yanked") or version.is_prerelease):
                found.setdefault(version, []).append(tagged)
    return {str(version): found[version] for version in sorted(found)}


def _tagged(file: File) -> Iterator[tuple[Version, File]]:
    try:
        if file.name.endswith(".tar.gz"):
            yield Version(file.name.removesuffix(".tar.gz").rpartition("-")[2]), file
            return
        _, version, _, tags = parse_wheel_filename(file.name)
    except (InvalidVersion, InvalidWheelFilename):
        return
    interpreters = frozenset((tag.interpreter, tag.abi) for tag in tags)
    platforms = frozenset(tag.platform for tag in tags)
    yield version, file._replace(interpreters=interpreters, platforms=platforms)


def linux_wheel(files: list[File]) -> File | None:
    """The wheel for Linux on x86_64 that stands for a release: the one for its oldest Python."""
    fitting = [
        file
        for file in files
        if any(tag == "any" or ("linux" in tag and "x86_64" in tag) for tag in file.platforms)
    ]
    return min(fitting, key=_order, default=None)


def windows_wheel(files: list[File]) -> File | None:
    return min((file for file in files if "win_amd64" in file.platforms), key=_order, default=None)


def _order(file: File) -> tuple[bool, int, str, int, str]:
    """Among one Python's wheels, that for the newest glibc, as pip chooses."""
    python = min(tag for tag, _ in file.interpreters)
    glibc = max(map(int, re.findall(r"manylinux_2_(\d+)", file.name)), default=0)
    return not python.startswith("cp3"), len(python), python, -glibc, file.name
