"""Many loads for one start of the host, which forks for each."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.inputs import Library
from opdoctor.probe.children import Run, Step
from opdoctor.text import Text

from ..dependencies.binding import binds, is_lazy
from .probing import run_probe

LOAD_PROBE = Path(__file__).with_name("load_probe.py")
_OF_THE_HOST = ("import", "preload")
# After one that hangs, the rest of its batch get a process each.
_MOST_FORKS = 100


def in_batches(case: Case, libraries: list[Library]) -> list[list[Library]]:
    """Of libraries for one host. Where that starts quickly, there are enough to fill the cores."""
    if len(libraries) < 2:
        return []
    from opdoctor.probe.capacity import parallel_probes

    is_slow = case.options.imports or case.runtime_of(libraries[0])
    size = min(_MOST_FORKS, len(libraries) // (1 if is_slow else 2 * parallel_probes()))
    starts = range(0, len(libraries), size) if size > 1 else ()
    return [libraries[start : start + size] for start in starts]


def load_apart(
    case: Case, libraries: Sequence[Library], doing: Text, without: Collection[str], **more: object
) -> Run:
    """`without` names the modules of `--import` that the host is to leave out."""
    if case.target.windows:
        # It cannot fork. A load that fails leaves nothing behind, so those come first.
        libraries = sorted(libraries, key=lambda each: binds(case, each))
    lazily = [each.location for each in libraries if is_lazy(case, each)]
    request = {"apart": True, "lazily": lazily, **more}
    return run_probe(case, LOAD_PROBE, libraries, request, doing, without=without)


def each_load(case: Case, whole: Run, libraries: Sequence[Library]) -> dict[Library, Run]:
    """As if each had a process of its own.

    A fork lacks the host's threads, so only a success or a foreseen refusal is believed.
    """
    by_location = {each.location: each for each in libraries}
    host: list[Step] = []
    own: list[Step] = []
    runs = {}
    for step in whole.steps:
        if step.name in _OF_THE_HOST and "error" not in (step.result or {}):
            host.append(step)
        elif step.name in ("load", "init"):
            own.append(step)
        elif step.name == "ended":
            if own and (step.result or {}).get("status") == 0:
                run = replace(whole, steps=[*host, *own], status=0, output=own[-1].output)
                library = by_location[step.subject]
                if run.succeeded or (run.error and not binds(case, library)):
                    runs[library] = run
            own = []
    return runs


def the_import(whole: Run) -> Run:
    """The part of a package's probe that an application's `import` would have been."""
    seen = whole.step("imported")
    if seen is None or whole.result("imported") is None:
        return whole
    *earlier, last = whole.steps[: whole.steps.index(seen)]
    steps = [*earlier, seen, last] if "error" in (last.result or {}) else [*earlier, last, seen]
    return replace(whole, steps=steps, status=0, output=last.output)
