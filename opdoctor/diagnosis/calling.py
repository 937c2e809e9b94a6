"""`--call`: what a probe is told, so that it goes on to call the ops that it has loaded."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from .backend import Backend
from .case import Case, fact


def calls_script(backend: Backend) -> Path | None:
    """A backend can call ops if it has a `calls_probe.py` beside its class."""
    module = getattr(sys.modules.get(type(backend).__module__), "__file__", None)
    script = Path(module).with_name("calls_probe.py") if module else None
    return script if script and script.is_file() else None


def calls_request(case: Case, backend: Backend, first: int | None = None) -> dict[str, object]:
    """To add to a probe's request; empty without `--call`.

    With `first` the probe does not fork, and makes the calls from that one on.
    """
    script = calls_script(backend) if case.options.call else None
    if script is None:
        return {}
    calls = {
        "script": str(script),
        "folder": str(case.scratch),
        "first": first,
        "seconds": case.options.timeout,
        "inputs": case.options.call_inputs,
        "arrays": given_arrays(case),
        "expected": case.options.expected_ops,
        "models": [os.path.abspath(each.location) for each in case.inputs.models],
        "artifacts": [os.path.abspath(each.location) for each in case.artifacts_of(backend)],
    }
    return {"calls": calls}


@fact
def given_arrays(case: Case) -> dict[str, list[int]]:
    if case.options.call_inputs is None:
        return {}
    from ..formats.npz import array_names

    return array_names(case.options.call_inputs)
