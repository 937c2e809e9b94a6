"""`--call`: have a backend's probe call the user's ops, and collect what became of each."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from opdoctor.diagnosis.backend import Backend, Check
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome
from opdoctor.probe.children import Run
from opdoctor.text import Catalogue, Text

from ..load.attempts import loads, plugins_of, run_listing

Event = dict[str, Any]
Start = Callable[[Case, "int | None"], "Run | Text | None"]
"""Runs a probe with `calls_request(case, backend, first)`. Otherwise why not, if that is news."""


class Called(NamedTuple):
    op: str
    path: str | None
    """Where its library or the model is."""
    events: list[Event]
    end: Run | None
    """How its process ended, if that was before the calls were made."""


def calls_check(backend: Backend, wording: Catalogue, start: Start | None = None) -> Check:
    """For a topic's checks. By default the calls follow the backend's listing probe."""

    def check_calls(case: Case) -> Iterator[Outcome]:
        if case.options.call:
            from .call_results import weigh

            run = partial(start, case) if start else partial(_listing, case, backend)
            yield from weigh(case, backend, wording, _all_calls(run, case.options.timeout))

    return Check("run", check_calls)


def model_label(path: str, ops: Iterable[str]) -> str:
    """What the report calls a model's run: its name, and its first custom ops."""
    names, name = list(dict.fromkeys(ops)), os.path.basename(os.path.normpath(path))
    return f"{name} ({', '.join(names[:3] + ['...'] * (len(names) > 3))})" if names else name


def _listing(case: Case, backend: Backend, first: int | None) -> Run | None:
    plugins = plugins_of(case, backend)
    loaded = tuple(library for library in plugins if loads(case, library))
    if plugins and not loaded:
        return None
    if first is None:  # Spelt as the other checks do, so that the fact is shared.
        return run_listing(case, backend, loaded)
    return run_listing(case, backend, loaded, first)


def _all_calls(
    start: Callable[[int | None], Run | Text | None], seconds: float
) -> list[Called] | Run | Text | None:
    """Or what kept them from being listed. Where a probe cannot fork, each death takes another."""
    called: list[Called] = []
    first = None
    while True:
        run = start(first)
        step = run.result("calls") if isinstance(run, Run) else None
        if step is None or not isinstance(run, Run):
            return run
        head, *events = _journal(step["journal"]) or [{}]
        if "ops" not in head:
            return replace(run, output=head.get("not_listed", run.output))
        for at, own in _by_op(events):
            if any("finished" in event for event in own):
                end = None
            elif own and "status" in (last := own[-1]):
                end = Run([], last["status"], seconds, last["output"], dumps=last["dumps"])
            elif at == (first or 0) and run.sequel:
                end = run.sequel
            else:
                break  # An earlier op may have damaged the process.
            op, path = head["ops"][at]
            called.append(Called(op, path, own, end))
        if len(called) >= len(head["ops"]):
            return called
        if len(called) == first:
            return run
        first = len(called)


def _journal(path: str) -> list[Event]:
    return [json.loads(line) for line in Path(path).read_bytes().split(b"\n")[:-1]]


def _by_op(events: list[Event]) -> list[tuple[int, list[Event]]]:
    groups: list[tuple[int, list[Event]]] = []
    for event in events:
        if "begin" in event:
            groups.append((event["begin"], []))
        else:
            groups[-1][1].append(event)
    return groups
