"""What belongs to an installed package, as far as its user is concerned."""

from __future__ import annotations

import os
from pathlib import Path

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.diagnosis.inputs import Inputs
from opdoctor.diagnosis.packages import Package
from opdoctor.diagnosis.registry import backends
from opdoctor.target.distributions import distribution_holding

from . import say


def as_its_user_has_it(case: Case) -> None:
    inputs, python = case.inputs, case.target.python
    inputs.packages[:] = [_with_the_rest(each, inputs) for each in inputs.packages]
    runtimes = [e for e in inputs.packages if is_runtime(e) and e.is_installed_in(python)]
    # A runtime's wheel carries ops for every device that it supports.
    for each in list(inputs.artifacts) if runtimes and not case.options.backend else ():
        is_carried = not each.was_named and any(one.holds(each.location) for one in runtimes)
        if is_carried and each.backend.lives_on_device and not case.runtime(each.backend):
            inputs.artifacts.remove(each)
            reason = say("for-absent-device", path=each.path, title=each.backend.title)
            inputs.passed_over.append(Skip("input-not-examined", "file", reason, False, each.path))


def is_runtime(package: Package) -> bool:
    return any(each.package_name in package.modules for each in backends().values())


def _with_the_rest(package: Package, inputs: Inputs) -> Package:
    """It takes in the given libraries that were installed with it, and are in no given package."""
    loose = [
        each.location
        for each in inputs.libraries
        if Path(each.location).is_relative_to(package.root)
        and not any(other.holds(each.location) for other in inputs.packages)
    ]
    wheel = distribution_holding(os.path.join(package.folder, "__init__.py")) if loose else None
    own = (each for each in loose if wheel and distribution_holding(each) == wheel)
    tops = (Path(each).relative_to(package.root).parts[0] for each in own)
    beside = (os.path.join(package.root, top) for top in dict.fromkeys(tops))
    return package._replace(beside=tuple(beside))
