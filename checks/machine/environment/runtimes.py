"""A plugin whose runtime is not on the target."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Doubt, Finding, Fix, Outcome, Scope, Skip
from opdoctor.text import sentences

from ...stages.dependencies.dating import is_only_a_release, stand_in
from . import say


def check_runtimes(case: Case) -> Iterator[Outcome]:
    target = case.target
    for backend in case.backends:
        if case.runtime(backend) or _tables_suffice(case, backend):
            continue
        yield Skip("runtime-not-found", "dependencies", say("needs-runtime", title=backend.title))
        if not target.exists or backend.lives_on_device:
            continue
        # A program, or an application on a board, may carry the runtime inside.
        python = target.python
        is_installed = any(each.is_installed_in(python) for each in case.inputs.packages)
        is_meant = bool(target.named_python) or is_installed
        is_fault = is_meant and not (target.named_host or target.is_image)
        evidence = [say("python-searched", python=python.command)] if python else []
        yield Finding(
            "runtime-not-found",
            "dependencies",
            say("runtime-absent" if is_fault else "runtime-elsewhere", title=backend.title),
            Fix(sentences(backend.how_to_install(), None if is_fault else say("fix-run-there"))),
            backend.name,
            None,
            tuple(evidence),
            severity="error" if is_fault else "warning",
            backend=backend.name,
        )
        if is_fault and is_installed:
            yield Doubt(Scope(case.paths, stages=["load"]), None, None)


def _tables_suffice(case: Case, backend: Backend) -> bool:
    """They know a release's names, and seldom its ops."""
    if is_only_a_release(case) and backend.release_suffices(case):
        return True
    if not is_only_a_release(case) or case.inputs.models or case.artifacts_of(backend):
        return False
    plugins = [each for each in case.libraries if case.recognised_backend(each) is backend]
    return bool(plugins) and all(stand_in(case, each) for each in plugins)
