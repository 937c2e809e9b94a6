"""The file stage: is this a library, for this platform?"""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.diagnosis.case import Case
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .files import check_files

    return [Check("file", check_files)]


def _prepare(case: Case) -> Case:
    names = [library.name.lower() for library in case.inputs.libraries]
    if not (case.target.exists and names and all(x.endswith((".dll", ".pyd")) for x in names)):
        return case
    from .alone import judged_alone

    return judged_alone(case)


TOPIC = Topic(say, _checks, prepare=_prepare)
