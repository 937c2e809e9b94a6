"""MindSpore: the aot, pyfunc and julia kinds of `ops.Custom`."""

from collections.abc import Iterable

from opdoctor.diagnosis.backend import Adviser, Check, Topic
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome
from opdoctor.text import Catalogue

say = Catalogue(__file__)

from .backend import BACKEND, add_symptom  # noqa: E402


def check_scripts(case: Case) -> Iterable[Outcome]:
    if not case.inputs.scripts:
        return ()
    from .custom_primitive import check_custom_primitives

    return check_custom_primitives(case)


def _checks() -> list[Check]:
    from ...stages.run.calls import calls_check
    from .calls import check_left_out, start_calls
    from .functions import check_functions
    from .julia_files import check_julia_files
    from .libjulia import check_julia_support
    from .placement import check_placement
    from .sources import check_sources
    from .string_abi import check_string_abi

    load = (check_sources, check_placement, check_julia_support, check_julia_files)
    return [
        *(Check("load", step) for step in load),
        Check("registration", check_string_abi),
        Check("registration", check_scripts),
        Check("model", check_functions),
        Check("run", check_left_out),
        calls_check(BACKEND, say, start_calls),
    ]


TOPIC = Topic(say, _checks, BACKEND, advisers=lambda: [Adviser("runtime", add_symptom)])
