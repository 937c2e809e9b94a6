"""The dependencies stage: does the loader find everything, in versions new enough?"""

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def _checks() -> list[Check]:
    from .missing import check_dlls, check_missing_libraries, check_preloads
    from .portability import check_portability
    from .tree import show_trees
    from .versions import check_versions

    of_any_library = (check_missing_libraries, check_versions)
    return [
        *(Check("dependencies", step, in_inner_cases=True) for step in of_any_library),
        *(
            Check("dependencies", step)
            for step in (check_dlls, check_preloads, check_portability, show_trees)
        ),
    ]


TOPIC = Topic(say, _checks)
