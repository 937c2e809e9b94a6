"""A distribution may keep libraries outside the package that its users import."""

from __future__ import annotations

import os
from pathlib import Path

from opdoctor.diagnosis.inputs import Inputs
from opdoctor.diagnosis.packages import Package
from opdoctor.target.distributions import distribution_holding


def with_the_rest(package: Package, inputs: Inputs) -> Package:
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
