"""Wheels and Python packages: what they declare, and whether they import."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.diagnosis.case import Case
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .importing import check_imports
    from .numpy_abi import check_numpy
    from .requirements import check_requirements
    from .weighing import check_what_each_library_means
    from .wheels import check_wheels

    load = (
        check_numpy,
        check_imports,
        check_requirements,
        check_what_each_library_means,
    )
    return [Check("file", check_wheels), *(Check("load", step) for step in load)]


def _advisers() -> list[Adviser]:
    from .reinstalling import advise_reinstalling
    from .requirements import advise_on_releases
    from .toolkits import advise_on_toolkit
    from .wanted import advise_on_system_library
    from .weighing import advise_from_import

    steps = (
        advise_from_import,
        advise_on_releases,
        advise_on_toolkit,
        advise_reinstalling,
        advise_on_system_library,
    )
    return [Adviser("installation", step) for step in steps]


def _prepare(case: Case) -> Case:
    if case.inputs.packages:
        from .extent import as_its_user_has_it

        as_its_user_has_it(case)
    return case


TOPIC = Topic(say, _checks, prepare=_prepare, advisers=_advisers)
