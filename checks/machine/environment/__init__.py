"""The set-up: is the runtime there, does it read its variables, and what else is installed?"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.text import Catalogue

if TYPE_CHECKING:
    from opdoctor.diagnosis.case import Case
    from opdoctor.diagnosis.findings import Finding
    from opdoctor.diagnosis.survey import Section

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .runtimes import check_runtimes
    from .variables import check_spelling_after_error, check_variables

    return [
        Check("dependencies", check_runtimes),
        Check("registration", check_variables),
        Check("registration", check_spelling_after_error),
    ]


def _survey() -> list[Callable[[Case], Iterable[Section | Finding]]]:
    from . import installations, machine, settings, variables

    return [
        machine.describe_system,
        machine.describe_compilers,
        installations.describe_pythons,
        installations.describe_runtimes,
        installations.describe_packages,
        machine.describe_toolkits,
        machine.describe_drivers,
        machine.describe_devices,
        settings.describe_variables,
        variables.check_variables,
        variables.check_spelling,
        settings.check_paths,
        installations.check_copies,
    ]


TOPIC = Topic(say, _checks, survey=_survey)
