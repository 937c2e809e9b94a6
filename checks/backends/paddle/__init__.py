"""PaddlePaddle: `PD_BUILD_OP` libraries, custom-device plugins, and saved inference models."""

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .devices import check_devices
    from .matching import check_model_files, check_models
    from .modes import check_modes
    from .registration import check_registration

    return [
        Check("file", check_model_files),
        Check("registration", check_registration),
        Check("registration", check_devices),
        Check("model", check_models),
        Check("run", check_modes),
        calls_check(BACKEND, say),
    ]


def _advisers() -> list[Adviser]:
    from .advice import advise, advise_device_wheel

    return [Adviser("runtime", advise), Adviser("place", advise_device_wheel)]


TOPIC = Topic(say, _checks, BACKEND, advisers=_advisers)
