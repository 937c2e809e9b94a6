"""ONNX Runtime: plugins with a `RegisterCustomOps` entry point."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .matching import check_models
    from .registration import check_registration
    from .session import start_calls

    return [
        Check("registration", check_registration),
        Check("model", check_models),
        calls_check(BACKEND, say, start_calls),
    ]


def _advisers() -> list[Adviser]:
    from .advice import try_renames, unlink_runtime

    return [Adviser("runtime", unlink_runtime), Adviser("runtime", try_renames)]


TOPIC = Topic(say, _checks, BACKEND, advisers=_advisers)
