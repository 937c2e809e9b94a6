"""Match a saved model against the installed Paddle and the ops that the plugins add."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Doubt, Finding, Fix, Outcome, Scope, Skip
from opdoctor.diagnosis.inputs import Artifact
from opdoctor.formats.files import MalformedError
from opdoctor.text import Text, some

from ...knowledge.versions import numbers
from ...stages.load.probing import run_probe
from ...stages.model.matcher import match_ops
from ...stages.model.required_ops import RequiredOp, node_of
from ...stages.model.unresolved import Registered
from ...stages.registration.listing import listing_of
from ...stages.registration.matching import FrameworkOps, damaged_model, onnx_models_not_matched
from . import say
from .backend import BACKEND
from .installation import has_operator, pir_operators
from .programs import Op, Program, check_weights, read_program
from .tables import custom_ops, paddle_says

_TOO_NEW = "runtime-older-than-model"


def check_model_files(case: Case) -> Iterator[Finding]:
    weights: dict[str, Artifact] = {}
    for artifact in case.artifacts_of(BACKEND):
        if isinstance(error := _program(case, artifact), MalformedError):
            yield damaged_model(artifact, artifact.location, error)
        path, location = (
            os.path.splitext(x)[0] + ".pdiparams" for x in (artifact.path, artifact.location)
        )
        weights[location] = Artifact(path, location, artifact.identity, BACKEND)
    for artifact in (each for each in weights.values() if os.access(each.location, os.R_OK)):
        try:
            if os.path.isfile(artifact.location):
                check_weights(artifact.location)
        except MalformedError as error:
            yield damaged_model(artifact, artifact.location, error)


class _Registry(FrameworkOps):
    def __init__(self, case: Case, required_ops: list[RequiredOp]) -> None:
        super().__init__(case, BACKEND, required_ops)
        listing, self.added = listing_of(case, BACKEND), custom_ops(case)
        self.is_complete, self.how_to_load = (
            bool(listing and listing.is_complete),
            say("how-to-load"),
        )
        self.registered = [
            Registered("", x.name, x.library) for x in self.added.values() if x.library
        ]

    def compare(self, required: RequiredOp) -> Iterable[Outcome] | None:
        is_pir = (required.path or "").endswith(".json")
        op = Op("custom_op" if is_pir else "", required.label)
        return () if op.type in self.added or _is_built_in(self.case, op) else None


def check_models(case: Case) -> Iterator[Outcome]:
    yield from onnx_models_not_matched(case, BACKEND)
    runtime, programs = case.runtime(BACKEND), list(programs_of(case))
    required = [RequiredOp([node_of(name)], None) for name in case.options.expected_ops]
    if not (programs or required):
        return
    for artifact, program in programs:
        yield from _against_release(case, artifact, program)
    if not (runtime and runtime.is_python_package):
        for artifact, program in programs:
            custom = dict.fromkeys(op.type for op in program.ops if op.dialect == "custom_op")
            needs = say("needs-custom-ops", name=artifact.name, ops=some(custom))
            yield from [Skip("ops-not-listed", "model", needs)] * bool(custom)
        yield Skip("runtime-not-found", "model", say("built-ins-unknown"))
        return
    for artifact, program in programs:
        for op, count in Counter(program.ops).items():
            is_known = _is_built_in(case, op)
            if op.dialect != "pd_op" and is_known is False:
                required.append(RequiredOp([node_of(op.type)] * count, None, file=artifact.path))
        if any(_is_built_in(case, op) is None for op in set(program.ops)):
            yield Skip("ops-not-listed", "model", say("built-ins-unread", name=artifact.name))
    yield from match_ops(_Registry(case, required))


def custom_ops_in(case: Case, artifact: Artifact) -> list[str]:
    ops = {op for each, program in programs_of(case) if each is artifact for op in program.ops}
    return sorted(
        op.type for op in ops if op.dialect != "pd_op" and _is_built_in(case, op) is False
    )


def programs_of(case: Case) -> Iterator[tuple[Artifact, Program]]:
    is_before_pir = (0, 0) < numbers(case.version_of(BACKEND))[:2] < (3, 0)
    for artifact in case.artifacts_of(BACKEND):
        has_twin = Path(artifact.location).with_suffix(".pdmodel").is_file()
        if isinstance(program := _program(case, artifact), Program):
            # A folder may hold both formats, for each release to take its own.
            is_spare = program.pir_version and has_twin and is_before_pir and not artifact.was_named
            yield from [(artifact, program)] * (not is_spare)


@fact
def _program(case: Case, artifact: Artifact) -> Program | MalformedError | None:
    try:
        return None if artifact.name.endswith(".pdiparams") else read_program(artifact.location)
    except MalformedError as error:
        return error


@fact
def _is_built_in(case: Case, op: Op) -> bool | None:
    runtime = case.runtime(BACKEND)
    if op.dialect == "custom_op" or not (runtime and runtime.is_python_package):
        return False if op.dialect == "custom_op" else None
    if op.dialect:
        known = pir_operators(case, runtime.libraries[0])
        return op.type in known if known else None
    if (is_exported := has_operator(case, runtime, op.type)) is not None:
        return is_exported
    listing = listing_of(case, BACKEND)
    started = listing.run.result("runtime") if listing else None
    return op.type in started["ops"] if started else None


def _against_release(case: Case, artifact: Artifact, program: Program) -> Iterator[Outcome]:
    runtime, version = case.runtime(BACKEND), case.version_of(BACKEND)
    installed, releases = numbers(version)[:2], say.tables["pir_versions"]
    missing = Scope([artifact.path], ["op-library-not-loaded", "op-not-registered"])
    words = {"name": artifact.name, "installed": version}
    if program.pir_version is None:
        if (0, 0) < installed < numbers(program.saved_by)[:2]:  # A build from source is 0.0.0.
            yield Doubt(
                missing, say("saved-by-newer", saved=program.saved_by, **words), "error", "likely"
            )
        return
    yield Doubt(missing, say("pir-symptom"), "error", "confirmed")
    writer = releases.get(str(program.pir_version))
    # What a release after the table's last one reads is not known.
    own = next((int(key) for key, each in releases.items() if installed <= numbers(each)), None)
    is_newer = installed > (0, 0) and (installed < (3, 0) or program.pir_version > (own or inf))
    # PyPI has no GPU build of Paddle 3.
    can_pin = writer and is_newer and runtime and runtime.distribution == "paddlepaddle"
    advice = say("fix-upgrade", release=writer) if writer and is_newer else say("fix-upgrade-any")
    fix = Fix(advice, actions=(Install("paddlepaddle", f">={writer}"),) if can_pin else ())

    def too_new(message: Text, *evidence: Text) -> Finding:
        return Finding(_TOO_NEW, "model", message, fix, artifact.name, artifact.path, evidence)

    saved = say("saved-as", version=program.pir_version, **words)
    lacking = [
        x.type for x in set(program.ops) if x.dialect == "pd_op" and _is_built_in(case, x) is False
    ]
    if (0, 0) < installed < (3, 0):
        yield too_new(say("pir-needs-3", **words), say("pir-on-2"))
    elif lacking:
        yield too_new(say("lacks-ops", ops=some(sorted(lacking)), **words), say("pir-symptom"))
    elif is_newer:
        assert BACKEND.listing_script
        request, doing = {"verify": artifact.location}, say("verifying", name=artifact.name)
        run = (
            run_probe(case, BACKEND.listing_script, [], request, doing)
            if case.target.runs_code and runtime and runtime.is_python_package
            else None
        )
        if run and run.error and run.failed_at("verify", artifact.location):
            yield too_new(say("saved-too-new", **words), saved, paddle_says(run.error))
        elif not (run and run.succeeded):
            yield Skip(
                "ops-not-listed", "model", say("may-be-too-new", saved=saved), path=artifact.path
            )
