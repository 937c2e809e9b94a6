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
from opdoctor.formats.files import matching
from opdoctor.privacy import excerpt
from opdoctor.probe.children import Run, Step

from ...knowledge.libraries import is_system_library
from ...knowledge.versions import dotted, numbers
from ...stages.load.failures import crash_finding, in_function
from . import say
from .backend import BACKEND, PJRT_ENTRY, is_pjrt_plugin
from .listing import is_released_with_jaxlib, plugins, run_listing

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
    """Those that were given, and those that JAX finds by itself: any of them can stop its start."""
    run, given = (
        run_listing(case, None),
        {x.location: x for x in plugins(case) if is_pjrt_plugin(x)},
    )
    for step in run.steps if run else ():
        library = given.pop(step.subject, None) if step.name == "pjrt" else None
        if run and step.name == "pjrt" and run.result("pjrt", step.subject):
            yield _verdict(case, run, step, library.path if library else step.subject)
        elif run and library:
            yield crash_finding(case, library, run, in_function(PJRT_ENTRY.decode()))
        elif step.name == "client":
            yield from _not_discovered(case, step.output)
    for library in given.values():
        reason, is_open = (
            say("pjrt-unasked", name=library.name),
            not is_released_with_jaxlib(case, library),
        )
        yield Skip("ops-not-listed", "registration", reason, is_open, library.path)


def _not_discovered(case: Case, output: str) -> Iterator[Finding]:
    """JAX logs it and goes on without the device. A machine that has no GPU is no fault."""
    for report in output.split("Jax plugin configuration error: ")[1:]:
        module = re.search(r"(?:module|calling) ([\w.]+?)(?:\.initialize\(| )", report)
        said = (
            re.findall(r"(?m)^\w*(?:Error|Exception): .*", report)[-1:] or report.splitlines()[:1]
        )
        folder = module[1].replace(".", os.sep) if module else ""
        matters = case.inputs.scripts or any(folder in each.location for each in case.libraries)
        if module and matters and not re.search(say.tables["no_device"], report):
            lacks_cuda = re.search("Unable to load (cu|CUDA)|Outdated cu", report)
            yield Finding(
                "dependency-not-found" if lacks_cuda else "registration-missing",
                "registration",
                say("not-discovered", module=module[1]),
                Fix(say("fix-cuda" if lacks_cuda else "fix-not-discovered")),
                module[1],
                evidence=tuple(say("jaxlib-says", message=excerpt(each, 300)) for each in said),
                severity="warning",
            )


def _verdict(case: Case, run: Run, step: Step, path: str) -> Outcome:
    answer, start = step.result or {}, run.step("start", step.subject)
    own = re.search(
        r"framework PJRT API version (?:is )?(\d+\.\d+)", step.output + answer["refusal"]
    )
    name, is_newer = (
        os.path.basename(path),
        bool(own and tuple(answer["version"]) > numbers(own[1])),
    )
    names = {"name": name, "wanted": dotted(answer["version"]), "own": own[1] if own else "?"}
    message = say("pjrt-differs", version=case.version_of(BACKEND), **names)
    said = (start.result or {}).get("refusal", start.output) if start else ""
    too_new = re.search(r"Unexpected PJRT_\w+ size.*later version than the framework", said)
    if refusal := answer["refusal"] or (too_new and too_new[0]):
        is_newer = is_newer or bool(too_new)
        rule = "plugin-api-too-new" if is_newer else "framework-version-skew"
        fix = Fix(say("fix-pjrt-newer" if is_newer else "fix-pjrt-older"))
        evidence = (say("jaxlib-says", message=refusal),)
        return Finding(rule, "registration", message, fix, name, path, evidence)
    if start and start.result != {}:  # As where its device is absent.
        why = excerpt(said, 300) if start.result else run.ending
        return Skip("not-called", "run", say("pjrt-not-started", name=name, why=why), path=path)
    if is_newer and not start:
        return Skip("not-called", "run", say("pjrt-may-refuse", versions=message), path=path)
    return Passed("registration")
