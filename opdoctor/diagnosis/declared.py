"""What a wheel declares that it needs, beside what is installed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from ..target.distributions import Distribution, canonical_name, copies
from .case import Case, fact
from .registry import backends

if TYPE_CHECKING:
    from packaging.markers import Marker
    from packaging.requirements import Requirement

    from ..target.conda import CondaPackage


class Declared(NamedTuple):
    name: str
    versions: str
    installed: str
    is_met: bool
    is_optional: bool
    """Only under an extra, so that pip does not enforce it."""


@fact
def declared(case: Case, wheel: Distribution, only: tuple[str, ...] = ()) -> list[Declared]:
    """Those of its requirements that name versions, and that are installed."""
    from packaging.version import InvalidVersion, Version

    python, found = case.target.python, []
    for requirement in (each for each in wheel.requirements if each.specifier) if python else ():
        name, marker = canonical_name(requirement.name), requirement.marker
        is_optional = "extra" in str(marker)
        if (only and name not in only) or (
            marker and not is_optional and not _applies(case, marker)
        ):
            continue
        try:
            version = Version(_installed_version(case, name) or "")
        except InvalidVersion:
            continue
        is_met = requirement.specifier.contains(version, prereleases=True)
        found.append(Declared(name, str(requirement.specifier), str(version), is_met, is_optional))
    return found


@fact
def required(case: Case, wheel: Distribution) -> list[Requirement]:
    """What an installer would bring along on this target."""
    wanted = (each for each in wheel.requirements if "extra" not in str(each.marker))
    return [each for each in wanted if not each.marker or _applies(case, each.marker)]


def with_requirements(case: Case, wheels: Iterable[Distribution]) -> list[Distribution]:
    """These, and then all that they need and that is installed, at any depth."""
    found = list(dict.fromkeys(wheels))
    for wheel in found:
        needed = (installed_as(case, canonical_name(each.name)) for each in required(case, wheel))
        found += [each for each in dict.fromkeys(needed) if each and each not in found]
    return found


def family_of(name: str) -> tuple[str, ...]:
    """The names of one runtime's builds, such as tensorflow and tensorflow-cpu."""
    families = (each.distributions for each in backends().values() if name in each.distributions)
    return next(families, (name,))


def installed_as(case: Case, name: str) -> Distribution | None:
    """Under that name, or under another of its family."""
    wheels = installed_wheels(case)
    return next((wheels[each] for each in (name, *family_of(name)) if each in wheels), None)


def _applies(case: Case, marker: Marker) -> bool:
    python, system = case.target.python, case.target.system
    assert python is not None
    environment = {
        "python_version": python.release,
        "python_full_version": ".".join(map(str, python.version)),
    }
    environment |= {"platform_machine": str(system.machine)} if system else {}
    if case.target.windows:
        environment |= {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"}
        environment |= {"platform_machine": "AMD64"}
    try:
        return marker.evaluate(environment)
    except ValueError:  # It compares things that cannot be compared.
        return False


def _installed_version(case: Case, name: str) -> str | None:
    for backend in backends().values():
        if name in backend.distributions and (runtime := case.runtime(backend)):
            return runtime.version
    wheel = installed_wheels(case).get(name)
    return wheel.version if wheel else None


@fact
def all_copies(case: Case) -> list[Distribution]:
    if case.environment:
        return all_copies(case.environment)
    return copies(case.target.python) if case.target.python else []


@fact
def installed_wheels(case: Case) -> dict[str, Distribution]:
    """By canonical name; of two, the one that Python finds first."""
    return {each.name: each for each in reversed(all_copies(case))}


@fact
def installed_by_conda(case: Case) -> dict[str, CondaPackage]:
    from ..target.conda import conda_packages, conda_prefix

    if case.environment:
        return installed_by_conda(case.environment)
    prefix = conda_prefix(case.target.python) if case.target.python else None
    return conda_packages(prefix) if prefix else {}
