"""LiteRT: .tflite models, the functions that register their custom ops, and external delegates."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .interpreter import start_calls
    from .matching import check_models
    from .model_file import check_files
    from .registration import check_entry_points, check_registration

    return [
        Check("file", check_files),
        Check("load", check_entry_points),
        Check("registration", check_registration),
        Check("model", check_models),
        calls_check(BACKEND, say, start_calls),
    ]


def _advisers() -> list[Adviser]:
    from .installation import advise_linking

    return [Adviser("runtime", advise_linking)]


TOPIC = Topic(say, _checks, BACKEND, advisers=_advisers)
