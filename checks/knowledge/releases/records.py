"""The releases of each distribution, as published on PyPI."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from ..versions import dotted, numbers
from .packages import canonical
from .sorted_lines import shipped

FILE = "releases.txt"
LINUX = "linux-x86_64"
"""Other platforms: linux-aarch64, macos-arm64, macos-x86_64, windows-x86_64."""


class Release(NamedTuple):
    """The facts are those of PyPI's wheel for Linux on x86_64. Empty means not recorded."""

    name: str
    version: str
    wheels: Mapping[str, str] = {}
    """The Pythons by platform or `any`, as in "3.9 3.10"; "3.9+" is that and every later one."""
    requires_python: str = ""
    declares: str = ""
    """A companion's requirement of its framework. Ask `companions.py`, which weighs it."""
    binds: Sequence[str] = ()
    """The framework's releases on whose PyPI build a companion's libraries bind, if dated."""
    dated_to: str = ""
    """The framework's newest release when it was dated. Empty if nothing there could be."""
    string_abi: Literal["old", "new"] | None = None
    cuda: str = ""
    """As exact as the wheel says it: "12.4", or "12"."""
    cudnn: str = ""
    """The major release."""
    gpu_architectures: Sequence[str] = ()
    """`sm_90` is machine code, `compute_90` is PTX."""
    sonames: Sequence[str] = ()
    """Of the libraries that a plugin links to."""
    api: int | None = None
    """ONNX Runtime's highest `ORT_API_VERSION`."""
    ir: int | None = None
    """The highest ONNX IR version that loads."""
    opsets: Mapping[str, int] = {}
    """The highest opset that loads, by domain: `ai.onnx`, `ai.onnx.ml`."""
    op_versions: Sequence[int] = ()
    """LiteRT's highest version of each built-in op, by its code; 0 for one that it lacks."""
    custom_ops: Sequence[str] = ()
    """Those that LiteRT's standard resolver has."""

    @property
    def series(self) -> str:
        """`2.6` for 2.6.0."""
        return dotted(numbers(self.version)[:2])

    def pythons(self, platform: str = LINUX) -> tuple[str, ...]:
        return tuple((self.wheels.get(platform) or self.wheels.get("any", "")).split())

    def has_wheel(self, python: str | None = None, platform: str = LINUX) -> bool:
        """For a Python such as "3.11" or "3.11.7", or with None for any."""
        from packaging.specifiers import SpecifierSet

        if python is None:
            return bool(self.pythons(platform))
        wanted = numbers(python)
        # "3.9" stands for its latest patch, which a requirement such as >=3.9.2 admits.
        return dotted((*wanted, 99)[:3]) in SpecifierSet(self.requires_python) and any(
            wanted[:2] >= numbers(each) if each.endswith("+") else wanted[:2] == numbers(each)
            for each in self.pythons(platform)
        )


@cache
def releases(name: str) -> tuple[Release, ...]:
    """Oldest first. An alias such as tensorflow-cpu has releases of its own."""
    name = canonical(name)
    lines = shipped(FILE).after(f"{name} ".encode(errors="replace"))
    return tuple(
        Release(name, version, **json.loads(facts))
        for version, _, facts in (line.partition(" ") for line in lines)
    )


@lru_cache(maxsize=1024)
def final(version: str) -> Version | None:
    """Without a build's tag such as +cu126. None for a nightly, which lies between releases."""
    try:
        parsed = Version(version)
    except InvalidVersion:
        return None
    return None if parsed.is_prerelease else Version(parsed.public)


def release(name: str, version: str) -> Release | None:
    """Exactly this one: "2.6", "2.6.0" and "2.6.0+cu126" all name 2.6.0."""
    wanted = final(version)
    return next((each for each in releases(name) if final(each.version) == wanted), None)


def matching(name: str, version: str) -> tuple[Release, ...]:
    """All that start so: "2.7" and "2.7.*" name 2.7.0 and 2.7.1."""
    if not (wanted := final(version.removesuffix(".*"))):
        return ()
    if wanted.is_postrelease:
        return tuple(filter(None, [release(name, version)]))
    size = len(wanted.release)
    return tuple(each for each in releases(name) if numbers(each.version)[:size] == wanted.release)


def spans(name: str, versions: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """The first and last of each unbroken run, for showing: (("2.1", "2.2"), ("2.7.1", "2.7.1")).

    A patch number is given only where the run starts or ends inside a series.
    """
    chosen, known = set(versions), releases(name)
    partial = {each.series for each in known if each.version not in chosen}
    runs = (
        [each.version if each.series in partial else each.series for each in run]
        for inside, run in groupby(known, lambda each: each.version in chosen)
        if inside
    )
    return tuple((run[0], run[-1]) for run in runs)
