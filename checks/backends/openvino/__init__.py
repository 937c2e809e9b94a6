"""OpenVINO: extensions with a `create_extensions` entry point, for ONNX and IR models."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .ir import check_files
    from .kernels import check_kernels
    from .matching import check_models
    from .registration import check_loading, check_registration
    from .verdicts import start_calls

    return [
        Check("file", check_files),
        Check("load", check_loading),
        Check("registration", check_registration),
        Check("model", check_models),
        Check("run", check_kernels),
        calls_check(BACKEND, say, start_calls),
    ]


def _advisers() -> list[Adviser]:
    from .advice import reword, try_renames

    return [Adviser("runtime", reword), Adviser("runtime", try_renames)]


TOPIC = Topic(say, _checks, BACKEND, advisers=_advisers)
