"""The run stage: the user's kernels under `--call`, and a minimal one as a control."""

from collections.abc import Iterator

from opdoctor.diagnosis.backend import Check, Topic
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.text import Catalogue

say = Catalogue(__file__)


def check_callable(case: Case) -> Iterator[Skip]:
    if not case.options.call:
        return
    from opdoctor.diagnosis.calling import calls_script

    if not case.backends:
        yield Skip("not-called", "run", say("no-runtime-to-call"))
    for backend in case.backends:
        if calls_script(backend) is None:
            yield Skip("not-called", "run", say("backend-cannot-call", title=backend.title))


TOPIC = Topic(say, lambda: [Check("run", check_callable)])
