"""How to get a package's build for one release of its framework, where it has many."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from ..versions import dotted, numbers
from .packages import KNOWN, canonical, entry_of
from .records import final, release


class Recipe(NamedTuple):
    """`ENVIRONMENT pip install REQUIREMENT OPTIONS`, to replace a build that is installed."""

    requirement: str
    """The name, which the caller may pin, or a repository's address."""
    options: tuple[str, ...]
    environment: Mapping[str, str]
    source: str


_REPLACE = ("--force-reinstall", "--no-deps", "--no-cache-dir")


def rebuild(name: str) -> Recipe | None:
    """Compiles it against the framework that is installed, so it needs the compilers."""
    name, entry = canonical(name), entry_of(name)
    if (how := entry.get("rebuild")) is None:
        return None
    from_index = () if "repository" in how else ("--no-binary", name)
    options = (*_REPLACE, "--no-build-isolation", *from_index)
    return Recipe(how.get("repository", name), options, how.get("environment", {}), entry["source"])


def reselect(name: str) -> Recipe | None:
    """For one whose setup.py downloads the build for the installed framework, or else compiles.

    It cures a framework that was changed afterwards, and not a download that was wrong at first.
    """
    recipe = rebuild(name)
    return recipe._replace(environment={}) if recipe and entry_of(name).get("downloads") else None


def prebuilt(
    name: str, framework_version: str, device: str | None = None, version: str | None = None
) -> Recipe | None:
    """From its makers' page of wheels. None if they are not known to have one for this build.

    `device` is `cpu` or the like of `cu121`. Without it, the version's own tag is taken
    (2.1.0+cu121), and with no tag that of PyPI's build for Linux. Give the package's
    `version` if it is to stay.
    """
    name, entry = canonical(name), entry_of(name)
    how = (
        KNOWN.tables[entry["page_of"]]["prebuilt"] if "page_of" in entry else entry.get("prebuilt")
    )
    if not how or not (framework := final(framework_version)):
        return None
    series = dotted(framework.release[:2])
    if version and numbers(version) < numbers(how.get("oldest", {}).get(series)):
        return None
    device = device or device_of(entry["framework"], framework_version)
    if device not in how["devices"].get(series, "").split():
        return None
    page = how["page"].format(series=series, device=device)
    options = (*_REPLACE, "--no-index", "--find-links", page)
    return Recipe(name, options, {}, entry["source"])


def device_of(framework: str, version: str) -> str | None:
    """`cu124`, `cpu` or `rocm6.2`: the version's tag, or else that of PyPI's build for Linux."""
    if tag := version.partition("+")[2]:
        return tag
    known = release(framework, version)
    return "cu{}{}".format(*numbers(known.cuda)) if known and "." in known.cuda else None


def compile_steps(name: str, backend: str) -> tuple[str, ...]:
    """Commands for a checkout of one that pip alone does not compile. `backend`: cuda, hip, cpu."""
    return tuple(step.format(backend=backend) for step in entry_of(name).get("compile", ()))
