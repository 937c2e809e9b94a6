"""AMD MIGraphX, and its fork in Hygon's DTK."""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from .matching import check_ops, check_second_copy

    return [Check("registration", check_second_copy), Check("registration", check_ops)]


TOPIC = Topic(say, _checks, BACKEND)
