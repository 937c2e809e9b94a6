"""An installed wheel that is damaged, or is for another machine: installing it again helps."""

from __future__ import annotations

import os
import re

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.formats.identify import LIBRARY_NAME
from opdoctor.target.distributions import Distribution, distribution_holding
from opdoctor.text import some

from . import say
from .wheels import admits

_FOR_ANOTHER_MACHINE = ("wrong-architecture", "wrong-platform", "python-version-mismatch")


def reinstall(wheel: Distribution) -> tuple[Install, ...]:
    """The same build, from where it came. Empty if that place is not known, or is gone."""
    from ...knowledge.releases.packages import package

    again, origin = Install(wheel.name, f"=={wheel.version}", again=True), wheel.origin
    if wheel.is_egg:
        return ()
    if wheel.installer == "conda":
        return (again,)
    if "url" in origin:
        address, file = str(origin["url"]), wheel.local_origin
        is_there = "archive_info" in origin and (file is None or os.path.isfile(file))
        return (again._replace(source=file or address),) * is_there
    if "+" not in wheel.version:
        return (again,)
    known = package(wheel.name)
    family = (known.framework or known.same_as) if known else ""
    options = _own_index(family, wheel)
    return (again._replace(options=options),) * bool(options)


def _own_index(family: str, wheel: Distribution) -> tuple[str, ...]:
    """A version with a tag, such as `+cpu`, is not on PyPI."""
    from ...knowledge.published import INDEXES

    index, tag = INDEXES.tables.get(family), wheel.version.partition("+")[2]
    is_there = index and wheel.name in index["packages"] and re.fullmatch(index["tags"], tag)
    return ("--index-url", index["address"].format(tag=tag)) if index and is_there else ()


def advise_reinstalling(case: Case, finding: Finding) -> Advice | None:
    rules = (*_FOR_ANOTHER_MACHINE, "dependency-not-found", "corrupt-or-placeholder-file")
    if finding.id not in rules or finding.severity == "note":
        return None
    library = next((each for each in case.inputs.libraries if each.path == finding.path), None)
    python = case.target.python
    wheel = _wheel_holding(library.location) if library and python else None
    if not (python and wheel and python.searches(wheel.root)):
        return None
    if finding.id in _FOR_ANOTHER_MACHINE:
        tags = say("installed-tags", wheel=wheel.label, tags=some(wheel.tags))
        # Otherwise its makers packed that file, and would again.
        if not _is_foreign(case, wheel):
            return None
        anew = Install(wheel.name, f"=={wheel.version}", again=True)
        fix = _other_release(case, wheel) or Fix(
            say("fix-right-wheel", wheel=wheel.name), actions=(anew,)
        )
        return Advice(fix, [tags])
    shipped = [path for path in _libraries(wheel) if os.path.basename(path) == finding.subject]
    if shipped and finding.id == "corrupt-or-placeholder-file":
        return Advice(_reinstall(wheel))
    if shipped and not any(map(os.path.lexists, shipped)):
        removed = say("was-removed", wheel=wheel.label, paths=some(shipped))
        return Advice(_reinstall(wheel), [removed])
    return None


def _other_release(case: Case, wheel: Distribution) -> Fix | None:
    """Where the tables know that this release has no wheel for the target."""
    from ...knowledge.cures import Wheel, cure
    from ...knowledge.releases.records import release
    from ...stages.dependencies.setup import setup_of

    known = release(wheel.name, wheel.version)
    for setup in filter(None, (setup_of(case, each) for each in case.backends if known)):
        if known and not known.has_wheel(setup.python, setup.platform):
            return cure(Wheel(wheel.name, wheel.version), setup)
    return None


def _wheel_holding(path: str) -> Distribution | None:
    wheel = distribution_holding(path)
    return wheel if wheel and wheel.is_prebuilt and "conda" not in wheel.text("INSTALLER") else None


def _is_foreign(case: Case, wheel: Distribution) -> bool:
    python, system = case.target.python, case.target.system
    if not (python and system and wheel.tags):
        return False
    family = "musllinux" if system.libc == "musl" else "manylinux"
    platform = re.compile(rf"-(any|({family}\w*|linux)_{re.escape(str(system.machine))})$")
    return not any(admits(tag, python) and platform.search(tag) for tag in wheel.tags)


def _libraries(wheel: Distribution) -> list[str]:
    names = (line.partition(",")[0] for line in wheel.text("RECORD").splitlines())
    return [os.path.join(wheel.root, name) for name in names if LIBRARY_NAME.search(name)]


def _reinstall(wheel: Distribution) -> Fix:
    return Fix(say("fix-reinstall", wheel=wheel.name), actions=reinstall(wheel))
