"""The set-up: is the runtime there, and does it read the variables that are set for it?"""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .runtimes import check_runtimes
    from .variables import check_variables

    return [Check("dependencies", check_runtimes), Check("registration", check_variables)]


TOPIC = Topic(say, _checks)
