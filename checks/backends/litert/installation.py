"""Which of the three interpreters is meant, and what the release tables know of it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice, Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import installed_wheels
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.formats.files import matching
from opdoctor.target.system import libc_of
from opdoctor.text import sentences

from ...knowledge.versions import numbers
from ...stages.dependencies.setup import setup_of
from . import say
from .backend import BACKEND

if TYPE_CHECKING:
    from ...knowledge.releases.records import Release
    from .model_file import Op

_OLDEST_NUMPY = (1, 23, 2)  # That ai-edge-litert accepts.


def describe(case: Case) -> Runtime | None:
    python, wheels = case.target.python, installed_wheels(case)
    if case.target.named_host:  # It has the interpreter inside, or links it.
        return Runtime(None, case.target.named_host) if _is_needed(case) else None
    # No Python's interpreter speaks for an Android application's.
    if python is None or any(x.elf and libc_of(x.elf) == "bionic" for x in case.libraries):
        return None
    for package in _candidates(case):
        names = (name for name in say.tables["interpreters"][package]["wheels"] if name in wheels)
        if (name := next(names, None)) and (found := python.find(f"{package}/__init__.py")):
            folder, version = os.path.dirname(found[0]), wheels[name].version
            libraries = () if package == "tensorflow" else tuple(matching(folder, "*.so"))
            shared = tuple(each for each in libraries if each.endswith("/libLiteRt.so"))
            loaded = tuple(each for each in libraries if each.endswith("interpreter_wrapper.so"))
            return Runtime(version, folder, libraries, loaded, name, shared=shared)
    return None


def _candidates(case: Case) -> list[str]:
    """A script's own. Otherwise TensorFlow counts only for inputs that need an interpreter."""
    packages = list(say.tables["interpreters"])
    if case.inputs.scripts:
        from .plugins import interpreter_calls

        used = {call.name.partition(".")[0] for call in interpreter_calls(case)}
        if used:
            return [each for each in packages if each in used]
    return packages if _is_needed(case) else packages[:-1]


def _is_needed(case: Case) -> bool:
    has_plugin = any(map(BACKEND.recognises, case.libraries))
    return has_plugin or bool(case.artifacts_of(BACKEND)) or case.options.backend is BACKEND


def module_of(runtime: Runtime) -> str:
    return str(say.tables["interpreters"][os.path.basename(runtime.location)]["module"])


def release_of(case: Case) -> tuple[str, str]:
    """The distribution and its version; empty where they are not known."""
    if runtime := case.runtime(BACKEND):
        return runtime.distribution or "", runtime.version or ""
    described = case.target.description
    name, _, version = ((described and described.release) or "").partition("==")
    return (name, version) if name in (BACKEND.package_name, *BACKEND.predecessors) else ("", "")


def recorded(case: Case) -> Release | None:
    """tflite-runtime was TensorFlow's own interpreter, packed alone."""
    from ...knowledge.releases.records import release

    name, version = release_of(case)
    found = release("tflite-runtime" if name.startswith("tensorflow") else name, version)
    return found if found and found.op_versions else None


def first_release(case: Case, ops: Sequence[Op]) -> Release | None:
    """The oldest that has these built-in ops and can be installed, without going back."""
    from ...knowledge.releases.records import releases

    (name, version), setup = release_of(case), setup_of(case, BACKEND)
    for distribution in dict.fromkeys((name or "tflite-runtime", BACKEND.package_name)):
        for each in releases(distribution):
            is_later = distribution != name or numbers(each.version) > numbers(version)
            is_offered = setup is None or each.has_wheel(setup.python, setup.platform)
            has_all = all(0 < op.version <= op.highest_in(each.op_versions) for op in ops)
            if is_later and is_offered and has_all:
                return each
    return None


def upgrade(case: Case, ops: Sequence[Op]) -> Fix:
    if (first := first_release(case, ops)) is None:
        return Fix(say("fix-older"))
    text = sentences(
        say("first-enough", name=first.name, version=first.version),
        say("fix-import") if first.name != release_of(case)[0] else None,
    )
    if (setup := setup_of(case, BACKEND)) is None:
        return Fix(text)
    # pip would raise NumPy for a dependency, and tflite-runtime then no longer imports.
    numpy = setup.others.get("numpy", "")
    kept = ("numpy<2",) if _OLDEST_NUMPY <= numbers(numpy) < (2,) else ()
    return Fix(text, actions=(Install(first.name, f">={first.version}", keeps=kept),))


def advise_linking(case: Case, finding: Finding) -> Advice | None:
    is_own = any(each.startswith(("_ZN6tflite", "TfLite")) for each in finding.about.symbols)
    is_unprovided = finding.id == "undefined-symbol" and not case.target.named_host
    return Advice(Fix(say("fix-link"))) if is_own and is_unprovided else None
