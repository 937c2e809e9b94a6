"""AMD MIGraphX, and its fork in Hygon's DTK."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND, where_libraries_are  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .matching import check_models
    from .registration import check_registration
    from .tables import start_calls

    return [
        Check("registration", check_registration),
        Check("model", check_models),
        calls_check(BACKEND, say, start_calls),
    ]


TOPIC = Topic(say, _checks, BACKEND, advisers=lambda: [Adviser("runtime", where_libraries_are)])
