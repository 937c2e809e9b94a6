"""Look up a model's custom ops: in the resolver, the registerers' additions and the delegates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Doubt, Finding, Outcome, Skip, Stage, doubt_of
from opdoctor.diagnosis.inputs import Artifact
from opdoctor.diagnosis.report import NOT_REACHED
from opdoctor.text import sentences, some

from ...knowledge.ops import OP_PACKAGES
from ...stages.model.findings import model_finding
from ...stages.model.matcher import OpTable, match_ops
from ...stages.model.required_ops import RequiredOp, node_of
from ...stages.model.unresolved import Registered
from . import say
from .backend import BACKEND
from .installation import recorded, release_of
from .interpreter import answer, quote, usable
from .model_file import Op, Uses
from .plugins import applies_delegates, delegates, may_add_more, plugins, registerers

_FLEX = "Flex"


class CustomOps(OpTable):
    has_domains = False

    def __init__(self, case: Case, model: Artifact | None, uses: Uses) -> None:
        # The interpreter minds a custom op only if a node has it.
        used = [_required(model, op, nodes) for op, nodes in uses.items() if op.is_custom and nodes]
        super().__init__(case, BACKEND, used)
        self.how_to_load = say("how-to-load")
        tried = (answer(case, "model", model.location) if model else None) or {}
        self.is_opened, self.refusal = "opened" in tried, tried.get("refusal", "")
        stock, known = answer(case, "stock"), recorded(case)
        names = known.custom_ops if known else say.tables["stock_ops"]
        self.versions = dict(stock["custom"]) if stock else {name: [1] for name in names}
        added = {each: answer(case, "added", each.name) for each in registerers(case)}
        ops = {each: result["ops"] for each, result in added.items() if result}
        self.versions |= {name: found for each in ops.values() for name, found in each.items()}
        self.registered = [Registered("", name, each.library) for each in ops for name in ops[each]]
        made = (answer(case, "register", each.location) == {} for each in delegates(case))
        is_tried = all(added.values()) and (all(made) or not applies_delegates(case))
        self.is_complete = is_tried and not may_add_more(case)
        self.is_certain = bool(stock or known)
        self.doubts: list[Doubt] = []

    def match(self) -> list[Outcome]:
        outcomes = list(match_ops(self))
        return [*outcomes, *self.doubts]

    @property
    def has_plugins(self) -> bool:
        return bool(registerers(self.case))

    def compare(self, required: RequiredOp) -> list[Outcome] | None:
        is_prepared = (
            self.is_opened and not self.refusal and not all(x.inside for x in required.nodes)
        )
        versions, wanted = self.versions.get(required.label, ()), required.node.version
        return [] if is_prepared or wanted in versions or (versions and wanted is None) else None

    def may_yet_have(self, required: RequiredOp) -> bool:
        """A delegate takes nodes, which shows only when the model is prepared."""
        if not self.is_complete or self._is_refused(required):
            return not self.is_complete
        is_flex = required.label.startswith(_FLEX)
        has_flex = release_of(self.case)[0].startswith(("tensorflow", "tf-"))
        return bool(
            (delegates(self.case) and applies_delegates(self.case))
            or (is_flex and has_flex)
            or required.label in say.tables["xnnpack_ops"]
        )

    def explain(self, required: RequiredOp) -> Outcome | None:
        op, given, package = required.label, delegates(self.case), _provider(required.label)
        is_flex, group = op.startswith(_FLEX), [required]
        if versions := self.versions.get(op):
            message = say("version-differs", op=op, wanted=required.node.version, has=versions)
            fix = say("fix-version", op=op, wanted=required.node.version)
            finding = model_finding(required, "op-version-mismatch", message, fix)
        elif given and not (is_flex or self.near(required)):
            key = "not-taken" if self.is_opened else "not-reached"
            key = key if applies_delegates(self.case) else "not-passed"
            message = say(key, op=op, names=some(each.name for each in given))
            finding = model_finding(required, "delegate-not-applied", message, say(f"fix-{key}"))
        elif package and not self.near(required):
            group = self._missing_by_provider[package["name"]]
            if required is not group[0]:
                return None
            finding = _provided(package, group)
        elif isinstance(general := super().explain(required), Finding):
            finding = general
        else:
            return general
        return self._weighed(group, finding)

    def unsettled(self, required_ops: Sequence[RequiredOp]) -> Iterator[Outcome]:
        labels = some(dict.fromkeys(each.label for each in required_ops))
        key = "delegate-may-take" if self.is_complete else "may-be-added"
        is_blocked = self.case.target.runs_code and usable(self.case) != plugins(self.case)
        yield Skip(NOT_REACHED if is_blocked else "ops-not-listed", "model", say(key, ops=labels))

    @cached_property
    def _missing_by_provider(self) -> dict[str, list[RequiredOp]]:
        groups: dict[str, list[RequiredOp]] = {}
        for each in self.required_ops:
            is_absent = each.label not in self.versions and self.compare(each) is None
            package = _provider(each.label) if is_absent and not self.may_yet_have(each) else None
            if package and not self.near(each):
                groups.setdefault(package["name"], []).append(each)
        return groups

    def _is_refused(self, required: RequiredOp) -> bool:
        names = f"custom op: {required.label}." in self.refusal
        return names or (required.label.startswith(_FLEX) and "Flex delegate" in self.refusal)

    def _weighed(self, group: Sequence[RequiredOp], finding: Finding) -> Finding:
        if any(map(self._is_refused, group)):
            return finding.with_evidence(quote(self.refusal))
        # A subgraph is prepared only if it is called.
        if all(node.inside for each in group for node in each.nodes):
            self.doubts.append(doubt_of(finding, say("in-subgraph")))
        elif not self.is_certain:
            self.doubts.append(doubt_of(finding, None, "error", "likely"))
        return finding


def _required(model: Artifact | None, op: Op, nodes: Sequence[tuple[int, int]]) -> RequiredOp:
    version = op.version if model else None
    places = ((str(node), (f"subgraph {graph}",) * bool(graph)) for graph, node in nodes)
    found = [node_of(op.name, *each)._replace(version=version) for each in places]
    return RequiredOp(found, None, file=model.path if model else None)


def _provider(op: str) -> dict[str, str] | None:
    """Of a well-known op."""
    known = (each for each in OP_PACKAGES.tables["package"] if BACKEND.title in each["runtimes"])
    return next((each for each in known if re.fullmatch(each["ops"], op)), None)


def _provided(package: dict[str, str], required_ops: Sequence[RequiredOp]) -> Finding:
    kind, ops = package["kind"], some(dict.fromkeys(each.label for each in required_ops))
    words = {"ops": ops, "package": package["name"], "load": package["load"]}
    message, fix = say(f"op-{kind}", **words), say(f"fix-op-{kind}", **words)
    if all(each.label in say.tables["xnnpack_ops"] for each in required_ops):
        fix = sentences(fix, say("fix-xnnpack"))
    stage: Stage = "model" if kind == "left" else "registration"
    rule = say.tables["rule_for_provider"][kind]
    return model_finding(required_ops[0], rule, message, fix, stage=stage)
