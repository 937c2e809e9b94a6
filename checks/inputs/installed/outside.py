"""A runtime that takes one of its libraries from `LD_LIBRARY_PATH`, and may not bind on that."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.loader.binding import missing_versions

from ...stages.dependencies.link import host_process
from . import say
from .suspects import asked_about, is_runtime


def check_outside_libraries(case: Case) -> Iterator[Skip]:
    """The loader's checks take what the runtime loads for granted."""
    if not case.environment or case.target.runs_code or not any(map(is_runtime, asked_about(case))):
        return
    host = host_process(case) if case.target.environ.get("LD_LIBRARY_PATH") else None
    if host is None:
        return
    for runtime in filter(None, map(case.runtime, case.backends)):
        process = host.fork()
        for path in (*runtime.shared, *runtime.preloaded):
            if not (image := case.target.files.image(path)):
                continue
            opening = process.dlopen(image, path, globally=path in runtime.shared)
            outside = [each.path for each in opening.fresh if each.place.route == "variable"]
            if outside and (any(missing_versions(opening)) or any(opening.unbound())):
                reason = say("from-library-path", name=runtime.location, path=outside[0])
                yield Skip("package-not-imported", "load", say("may-fail", reason=reason))
                return
