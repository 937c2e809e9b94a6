"""`opdoctor probe`: run the control kernel of one backend, or of every one that is installed."""

from __future__ import annotations

import os
from contextlib import ExitStack

from ..errors import InputError
from ..target.target import choose_target
from ..text import say, some
from .case import DEFAULT_TIMEOUT, Case, Options
from .collecting import crash_reported
from .concluding import conclude
from .findings import Finding, Fix, Outcome
from .inputs import Inputs
from .registry import backend_named, backends
from .report import Report


def probe(
    backend: str | None,
    python: str | None,
    timeout: float = DEFAULT_TIMEOUT,
    keep: str | None = None,
) -> Report:
    machine = choose_target(static=False, target=None, python=python, host=None, sysroot=None)
    if keep:
        _refuse_used_folder(keep)
    with ExitStack() as cleanup:
        named = backend_named(backend) if backend else None
        case = Case(Inputs(), machine, Options(backend=named, timeout=timeout, keep=keep), cleanup)
        installed = (each for each in backends().values() if case.runtime(each))
        case.backends = [named] if named else list(installed)
        if not case.backends:
            raise InputError(say("nothing-to-probe", known=some(backends(), 20)))
        outcomes: list[Outcome] = []
        for each in case.backends:
            if (runtime := case.runtime(each)) or each.lives_on_device:
                with crash_reported(outcomes, "run", each.name):
                    outcomes.extend(each.run_control(case, runtime))
            else:
                message, fix = say("runtime-absent", title=each.title), Fix(each.how_to_install())
                outcomes.append(
                    Finding("runtime-not-found", "run", message, fix, each.name, backend=each.name)
                )
        return conclude(outcomes, case)


def _refuse_used_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
        in_use = bool(os.listdir(path))
    except OSError as error:
        raise InputError(say("cannot-write", path=path, reason=error.strerror)) from None
    if in_use:
        raise InputError(say("folder-in-use", path=path))
