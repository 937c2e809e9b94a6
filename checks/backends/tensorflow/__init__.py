"""TensorFlow: libraries for `tf.load_op_library`, and the graphs that use their ops."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .kernels import check_kernels
    from .matching import check_model_files, check_models
    from .registration import check_registration

    return [
        Check("file", check_model_files),
        Check("registration", check_registration),
        Check("model", check_models),
        Check("run", check_kernels),
        calls_check(BACKEND, say),
    ]


def _advisers() -> list[Adviser]:
    from .advice import advise

    return [Adviser("runtime", advise)]


TOPIC = Topic(say, _checks, BACKEND, advisers=_advisers)
