"""PJRT plugins: the variable that names them, and their API version against jaxlib's."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress

from opdoctor.diagnosis.actions import SetVariable
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching

from ...knowledge.libraries import is_system_library
from ...knowledge.versions import dotted, numbers
from ...stages.load.failures import crash_finding, in_function
from ...stages.model.findings import registration_finding
from . import say
from .backend import BACKEND, PJRT_ENTRY, is_pjrt_plugin
from .listing import plugins, run_listing

VARIABLE = "PJRT_NAMES_AND_LIBRARY_PATHS"


def has_device_plugin(case: Case) -> bool:
    """Whether anything but the CPU could be JAX's default device. Unknown counts as yes."""
    python, environ = case.target.python, case.target.environ
    if environ.get("JAX_PLATFORMS") == "cpu":
        return False
    if python is None or not case.runtime(BACKEND) or environ.get(VARIABLE):
        return True
    declared = (x for folder in python.search_path for x in matching(folder, "*/entry_points.txt"))
    is_declared = any("[jax_plugins]" in case.target.files.text(each) for each in declared)
    return is_declared or any(map(python.find, say.tables["device_plugins"]))


def check_variable(case: Case) -> Iterator[Finding]:
    entries = list(filter(None, case.target.environ.get(VARIABLE, "").split(",")))
    faults = {entry: _fault(case, entry) for entry in entries}
    rest = ",".join(entry for entry in entries if not faults[entry])
    for entry, key in faults.items():
        if key:
            yield Finding(
                "env-var-invalid",
                "dependencies",
                say(key, entry=entry),
                Fix(say("fix-variable"), actions=(SetVariable(VARIABLE, rest or None),)),
                VARIABLE,
                severity="warning" if key == "entry-malformed" else "error",
                backend=BACKEND.name,
            )


def _fault(case: Case, entry: str) -> str | None:
    files, parts = case.target.files, entry.split(";" if case.target.windows else ":")
    if len(parts) != 2:
        return "entry-malformed"
    if (path := parts[1]).endswith(".json") and not case.target.is_image:
        path = ""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            path = str(json.loads(files.text(parts[1]))["library_path"])
        if not path:
            return "entry-bad-settings"
    if "/" not in path or case.target.is_image:
        return None  # The loader searches for it, or the snapshot did not record it.
    if not os.path.isfile(path):
        return "entry-not-found"
    image = files.image(path)
    # A library that it links may have the function.
    may_have = (
        image is None or image.exports(PJRT_ENTRY) or not all(map(is_system_library, image.needed))
    )
    return None if may_have else "entry-not-a-plugin"


def check_plugins(case: Case) -> Iterator[Outcome]:
    for library in filter(is_pjrt_plugin, plugins(case)):
        run = run_listing(case, None)
        if run and (answer := run.result("pjrt", library.location)):
            own = re.search(r"framework PJRT API version (\d+\.\d+)", answer["own"])
            yield _verdict(
                case, library, answer["version"], own[1] if own else "", answer["refusal"]
            )
        elif run and run.failed_at("pjrt", library.location):
            yield crash_finding(case, library, run, in_function(PJRT_ENTRY.decode()))
        else:
            reason = say("pjrt-unasked", name=library.name)
            yield Skip("ops-not-listed", "registration", reason, bool(run), library.path)


def _verdict(case: Case, library: Library, version: list[int], own: str, refusal: str) -> Outcome:
    is_newer = tuple(version) > numbers(own) > ()
    if not refusal and (not is_newer or case.options.call):
        return Passed("registration")
    names = {"name": library.name, "wanted": dotted(version), "own": own or "?"}
    return registration_finding(
        library,
        "plugin-api-too-new" if is_newer else "framework-version-skew",
        library.name,
        say("pjrt-differs", version=case.version_of(BACKEND), **names),
        say("fix-pjrt-newer" if is_newer else "fix-pjrt-older"),
        say("jaxlib-says", message=refusal) if refusal else say("pjrt-may-refuse"),
        severity="error" if refusal else "warning",
        confidence="confirmed" if refusal else "possible",
    )
