"""`opdoctor snapshot`: record this machine, or a root file system on it."""

from __future__ import annotations

import os
import tempfile
from contextlib import ExitStack

from ..diagnosis.case import Case, Options
from ..diagnosis.concluding import conclude
from ..diagnosis.inputs import Inputs
from ..diagnosis.registry import backends
from ..diagnosis.report import Report
from ..errors import InputError
from ..progress import activity
from ..target.target import Target, choose_target
from ..text import say as say_general
from . import say
from .collecting import write_snapshot
from .plan import make_plan


def take_snapshot(
    output: str, python: str | None, sysroot: str | None, include: tuple[str, ...]
) -> tuple[Report, int]:
    """A report of the machine and its runtimes, and the number of binaries recorded."""
    target = choose_target(static=False, target=None, python=python, host=None, sysroot=sysroot)
    if not (target.system or (target.windows and target.windows.root)):
        raise InputError(say("needs-linux"))
    if os.path.exists(output) and not os.path.isfile(output):
        raise InputError(say("not-a-file", path=output))
    included = [_included(target, path) for path in include]
    try:
        # A failure leaves an earlier snapshot as it was.
        with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.realpath(output))) as staging:
            draft = os.path.join(staging, "snapshot")
            with activity(say("recording")):
                count = write_snapshot(draft, make_plan(), _python(target), sysroot, included)
            os.replace(draft, os.path.realpath(output))
    except OSError as error:
        raise InputError(say_general("cannot-write", path=output, reason=error.strerror)) from None
    with ExitStack() as cleanup:
        case = Case(Inputs(), target, Options(), cleanup)
        case.backends = list(backends().values())
        return conclude([], case), count


def _included(target: Target, path: str) -> str:
    """In a sysroot, it may be spelt from its root or from here. One that is absent is noted so."""
    here = os.path.realpath(path) if target.is_image else ""
    return _on_machine(target, here if target.files.holds(here) else path)


def _python(target: Target) -> dict[str, object] | None:
    if (python := target.python) is None:
        return None
    return {
        "command": _on_machine(target, python.command),
        "executable": _on_machine(target, python.executable),
        "version": python.version,
        "search_path": [_on_machine(target, folder) for folder in python.search_path],
    }


def _on_machine(target: Target, path: str) -> str:
    return os.path.abspath(path).removeprefix(target.files.sysroot) or "/"
