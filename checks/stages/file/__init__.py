"""The file stage: is this a library, for this platform?"""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.diagnosis.case import Case
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .files import check_files

    return [Check("file", check_files)]


def _prepare(case: Case) -> Case:
    formats = {each.pe is None for each in case.libraries}
    if not (case.target.exists and formats == {case.target.windows is not None}):
        return case
    from .alone import judged_alone

    return judged_alone(case)


TOPIC = Topic(say, _checks, prepare=_prepare)
