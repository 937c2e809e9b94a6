"""JAX: XLA FFI handlers that Python code registers, and PJRT plugins."""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND  # noqa: E402


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .listing import run_listing
    from .matching import check_interface, check_uses
    from .pjrt import check_plugins, check_variable
    from .registration import check_exports, check_registration
    from .versions import check_versions

    return [
        Check("dependencies", check_variable),
        Check("load", check_exports),
        Check("registration", check_interface),
        Check("registration", check_registration),
        Check("registration", check_versions),
        Check("registration", check_plugins),
        Check("model", check_uses),
        calls_check(BACKEND, say, run_listing),
    ]


TOPIC = Topic(say, _checks, BACKEND)
