"""Custom-device plugins: whether `import paddle` finds them, and what it makes of them."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from functools import partial

from opdoctor.diagnosis.actions import SetVariable
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import (
    Detail,
    Finding,
    Fix,
    Outcome,
    Passed,
    SameFault,
    Scope,
    Severity,
    Skip,
)
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import matching
from opdoctor.probe.children import Run
from opdoctor.text import Text, some

from ...knowledge.versions import numbers
from ...stages.load.attempts import loads, plugins_of
from ...stages.load.entry_points import not_offered, offers, trace_of
from ...stages.load.failures import whereabouts
from ...stages.load.probing import run_probe
from ...stages.model.findings import registration_finding
from . import say
from .backend import BACKEND, DEVICE_ENTRY, DEVICE_ROOT, DEVICE_WHEELS, KERNEL_MARKS
from .installation import default_device_root
from .tables import paddle_says

# What Paddle logs as it passes a plugin over. It then goes on, on the CPU.
_REFUSALS = (
    (r"version: \d+ < \w+ \d+", "framework-version-skew", "device-version"),
    (r"InitPlugin failed", "framework-version-skew", "device-unfilled"),
    (r"pointer: (\w+) is not set", "entry-point-signature", "device-incomplete"),
    (r"Register failed", "duplicate-registration", "device-twice"),
)


def is_for_a_device(library: Library) -> bool:
    return library.imports_any(*KERNEL_MARKS) or bool(
        library.elf and trace_of(library, DEVICE_ENTRY)
    )


def is_loaded_on_import(case: Case, library: Library) -> bool:
    # A snapshot has the machine's own copy, at another path.
    identity = os.path.basename if case.target.snapshot else os.path.realpath
    return identity(library.location) in map(identity, _found_in(_root(case)))


def check_devices(case: Case) -> Iterator[Outcome]:
    runtime = case.runtime(BACKEND)
    yield SameFault(Scope(names=[DEVICE_ROOT], backends=[BACKEND.name], at_least="warning"), True)
    for library in filter(is_for_a_device, plugins_of(case, BACKEND)):
        has_entry = offers(case, library, DEVICE_ENTRY)
        if not has_entry and trace_of(library, DEVICE_ENTRY):
            yield not_offered(library, DEVICE_ENTRY, say("fix-device-entry"), say("passed-over"))
        elif runtime and runtime.is_python_package:
            yield from _placement(case, library)
            yield from _other_release(case, library, runtime.version)
            if has_entry and loads(case, library):
                yield from _verdict(case, library)


def _root(case: Case) -> str:
    """Paddle sets the variable itself, unless it is set, even to nothing."""
    runtime, given = case.runtime(BACKEND), case.target.environ.get(DEVICE_ROOT)
    if given is not None:
        return given and case.target.files.at(given)
    return default_device_root(runtime.location) if runtime else ""


def _found_in(root: str) -> list[str]:
    return matching(root, "*.so") if root else []


def _placement(case: Case, library: Library) -> Iterator[Finding]:
    package, given = case.given_package_of(library), case.target.environ.get(DEVICE_ROOT)
    if case.target.is_image or (package and package.is_wheel) or is_loaded_on_import(case, library):
        return
    folder, root = os.path.dirname(os.path.abspath(library.location)), _root(case)
    words = {"name": library.name, "folder": folder, "root": given or root}
    rule, key = "plugin-misplaced", "root-empty" if given == "" else "not-in-root"
    if given and not os.path.isdir(root):
        rule, key = "env-var-invalid", "root-no-folder"
    if not library.name.endswith(".so"):
        key, fix = "not-named-so", Fix(say("fix-not-named-so", **words))
    elif case.target.snapshot:
        fix = Fix(say("fix-own-folder", **words))
    elif (given is None and _found_in(root)) or not _holds_only_inputs(case, folder):
        fix = Fix(
            say("fix-own-folder", **words)
        )  # Setting it would lose plugins, or load strangers.
    else:
        fix = Fix(say("fix-root"), actions=(SetVariable(DEVICE_ROOT, folder),))
    # The program may yet set the variable before it imports Paddle.
    is_meant = given and os.path.realpath(root) in map(os.path.realpath, (folder, library.location))
    severity: Severity = "error" if is_meant or rule == "env-var-invalid" else "warning"
    evidence: tuple[Text, ...] = (say("how-devices-load"),)
    if case.target.snapshot and os.path.basename(root) != library.name:
        severity, evidence = "warning", (*evidence, say("not-deployed", name=library.name))
    yield Finding(
        rule, "registration", say(key, **words), fix, DEVICE_ROOT, library.path, evidence, severity
    )


def _other_release(case: Case, library: Library, installed: str | None) -> Iterator[Finding]:
    """Paddle's own device wheels have its version numbers. A build from source is 0.0.0."""
    if (wheel := case.distribution_of(library)) and wheel.name.startswith(DEVICE_WHEELS):
        theirs, ours = numbers(wheel.version)[:2], numbers(installed)[:2]
        if theirs != ours and min(theirs, ours) >= (2, 3):
            message = say("device-release", wheel=wheel.label, installed=installed)
            yield registration_finding(
                library,
                "framework-version-skew",
                wheel.name,
                message,
                say("fix-device-release"),
                say("layout-unchecked"),
                severity="warning",
                confidence="likely",
            )


def _holds_only_inputs(case: Case, folder: str) -> bool:
    given = {os.path.realpath(each.location) for each in case.inputs.libraries}
    return given.issuperset(map(os.path.realpath, _found_in(folder)))


@fact
def _import_with(case: Case, root: str) -> Run:
    assert BACKEND.listing_script
    changes, request = {DEVICE_ROOT: root, "GLOG_minloglevel": "0"}, {"devices": True, "import": []}
    return run_probe(case, BACKEND.listing_script, [], request, say("starting-devices"), changes)


def _folder_for(case: Case, library: Library) -> tuple[str, str]:
    """And its name there. A folder of links keeps Paddle from loading what nobody asked about."""
    folder, real = os.path.dirname(library.location), os.path.realpath(library.location)
    if found := [each for each in _found_in(_root(case)) if os.path.realpath(each) == real]:
        return os.path.split(found[0])
    if library.name.endswith(".so") and _holds_only_inputs(case, folder):
        return folder, library.name
    folder = tempfile.mkdtemp(dir=case.scratch)
    os.symlink(library.location, f"{folder}/plugin.so")
    return folder, "plugin.so"


def _verdict(case: Case, library: Library) -> Iterator[Outcome]:
    folder, name = _folder_for(case, library)
    run = _import_with(case, folder)
    if (started := run.result("runtime")) is None:
        yield _stopped(case, library, run, len(_found_in(folder)) == 1)
        return
    # The reason is on the line that names the library, or on the one before it.
    skipped = rf"Skipped lib \[.*/{re.escape(name)}\](?!: no custom engine).*"
    said = re.search(rf"(?m)^(.*\] CustomRuntime .*\n)?.*{skipped}", run.steps[0].output)
    for pattern, rule, key in _REFUSALS if said else ():
        if said and (found := re.search(pattern, said[0])):
            quote = paddle_says(re.sub(r"(?m)^W\d+ .*?\] | ?\[/.*?\]", "", said[0]).splitlines()[0])
            words = partial(say, name=library.name, function=found[found.re.groups])
            yield registration_finding(
                library,
                rule,
                library.name,
                words(key),
                words(f"fix-{key}"),
                quote,
                say("passed-over"),
            )
            return
    if said or not started["device_types"]:
        yield Skip(
            "ops-not-listed", "registration", say("no-device", name=library.name), path=library.path
        )
        return
    yield Passed("registration")
    counts = re.findall(r"CustomDevice: (\S+), visible devices count: (\d+)", run.steps[0].output)
    rows = [(0, say("device-line", type=kind, count=count)) for kind, count in counts]
    yield Detail(say("devices-title", types=some(started["device_types"])), rows)


def _stopped(case: Case, library: Library, run: Run, is_alone: bool) -> Outcome:
    """A build machine has no such device, and a vendor's runtime may end the process over that."""
    is_opened = run.steps and "Fail to open library" not in (run.error or "")
    if not (is_opened and is_alone and _import_with(case, "").succeeded):
        reason = say("device-not-tried", name=library.name, reason=run.failure)
        return Skip("ops-not-listed", "registration", reason, path=library.path)
    evidence = (*whereabouts(run, case.libraries), say("import-ends", reason=run.failure))
    message, fix = say("device-stops-import", name=library.name), say("fix-device-crash")
    return registration_finding(library, "crash-on-load", library.name, message, fix, *evidence)
