"""The faults that lie between installed packages, and what could be installed instead."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

if TYPE_CHECKING:
    from collections.abc import Iterator

    from opdoctor.diagnosis.case import Case
    from opdoctor.diagnosis.findings import Outcome
    from opdoctor.fixes.releases import Releases

say = Catalogue(__file__)


def check_installed(case: Case) -> Iterator[Outcome]:
    if not (case.inputs.packages or case.inputs.distributions):
        return
    from .copies import conda_and_pip, hidden_copies
    from .flavours import check_flavours
    from .lost_files import lost_elsewhere, lost_files
    from .outside import check_outside_libraries
    from .overlaps import overlaps
    from .suspects import involved, weighed
    from .unmet import check_unmet

    for wheel in involved(case):
        suspects = (
            find(case, wheel) for find in (overlaps, conda_and_pip, lost_files, hidden_copies)
        )
        if suspect := next(filter(None, suspects), None):
            yield from weighed(case, suspect)
    for suspect in lost_elsewhere(case):
        yield from weighed(case, suspect)
    yield from check_flavours(case)
    yield from check_unmet(case)
    yield from check_outside_libraries(case)


def _advisers() -> list[Adviser]:
    from .conda_builds import advise_on_conda
    from .flavours import advise_on_flavour
    from .unmet import advise_on_requirements

    steps = (advise_on_conda, advise_on_flavour, advise_on_requirements)
    return [Adviser("place", step) for step in steps]


def _releases(case: Case) -> Releases:
    from .choices import RecordedReleases

    return RecordedReleases(case)


TOPIC = Topic(say, lambda: [Check("file", check_installed)], advisers=_advisers, releases=_releases)
