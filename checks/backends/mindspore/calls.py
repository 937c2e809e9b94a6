"""`--call`: which functions of an aot library are surely kernels that can run here."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from opdoctor.diagnosis.calling import calls_request
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Skip
from opdoctor.probe.children import Run
from opdoctor.text import Text, shell_word, some

from ...stages.load.attempts import loads
from ...stages.load.entry_points import offers
from ...stages.load.probing import run_probe
from . import say
from .backend import BACKEND
from .kernels import HELPERS, Kernel, kernels

_SCRIPT = Path(__file__).with_name("calls_probe.py")
_DEVICE_CALLS = (b"cuda", b"__cuda", b"cuLaunch", b"aclrt", b"aclnn")


def start_calls(case: Case, first: int | None) -> Run | Text | None:
    reasons = {each: _why_not(case, each) for each in kernels(case)}
    if not (chosen := [each for each, why in reasons.items() if why is None]):
        told = (why for why in reasons.values() if isinstance(why, Text))
        return next(told, None if case.libraries else say("only-aot-is-called"))
    listed = [(each.library.location, each.name, _has_helpers(case, each)) for each in chosen]
    request = {"call_kernels": listed, **calls_request(case, BACKEND, first)}
    libraries = list(dict.fromkeys(each.library for each in chosen))
    return run_probe(case, _SCRIPT, libraries, request, say("calling"))


def check_left_out(case: Case) -> Iterator[Skip]:
    reasons = (_why_not(case, each) for each in kernels(case)) if case.options.call else ()
    yield from (Skip("not-called", "run", x) for x in dict.fromkeys(reasons) if isinstance(x, Text))


def _why_not(case: Case, kernel: Kernel) -> Text | str | None:
    """Empty where another check says why."""
    library, found = kernel.library, kernels(case)
    if not (kernel.name and offers(case, library, kernel.name) and loads(case, library)):
        return ""
    if library.imports_any(*_DEVICE_CALLS) or (
        library.elf and ".nv_fatbin" in library.elf.sections
    ):
        return say("for-a-device", name=library.name)
    guessed = [each.name for each in found if not (each.is_asked or _has_helpers(case, each))]
    if len(found) > 1 and kernel.name in guessed:  # It may be any function that is not static.
        example = shell_word(f"{library.path}:{guessed[0]}")
        return say("not-surely-kernels", names=some(guessed), example=example)
    return None


def _has_helpers(case: Case, kernel: Kernel) -> bool:
    return any(offers(case, kernel.library, kernel.name + helper) for helper in HELPERS)
