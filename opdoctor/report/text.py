"""The report as lines: the cause, its evidence and its fix, and then what was examined."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ..diagnosis.findings import Finding, Remark, Skip
from ..diagnosis.report import CRASHED_CHECK, Plan, Report
from ..text import Text, printable, say
from .brevity import Paths, abridged, paragraphs, respelt
from .listings import detail_lines, inventory_lines, ladder, table_lines
from .redaction import redacted
from .terminal import WIDTH, Line, Span, cells, height, line
from .wording import (
    excuses,
    holds_on,
    hosts,
    own_commands,
    phrase,
    plan_label,
    plan_parts,
    planned_findings,
    shown_skips,
    skip_label,
    skip_reason,
    verdict,
)

if TYPE_CHECKING:
    from ..diagnosis.survey import Section

SCREEN = 20
"""The rows that a report of one fault may take, commands aside."""

_ALL = sys.maxsize
_ALIKE_IN_FULL = 5
_PACKAGES_ON_SCREEN = 7
_SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
_VERDICT_STYLES = {"fail": "bold red", "incomplete": "bold yellow", "pass": "bold green"}


class _Room(NamedTuple):
    """How many of each are shown."""

    evidence: int
    lesser: int
    """Findings beside the faults: warnings under an error, and notes."""
    undecided: int
    remarks: int
    advice: int = _ALL
    """Paragraphs of a fix."""
    hosts: bool = True


_EVERYTHING = _Room(_ALL, _ALL, _ALL, _ALL)
_ROOMS = (
    _Room(5, 6, 6, 12),
    _Room(5, 3, 3, 3),
    _Room(4, 2, 2, 1),
    _Room(4, 1, 1, 0, hosts=False),
    _Room(3, 0, 1, 0, hosts=False),
    _Room(4, 0, 1, 0, advice=4, hosts=False),
    _Room(4, 0, 1, 0, advice=3, hosts=False),
    _Room(2, 0, 1, 0, advice=3, hosts=False),
    _Room(1, 0, 1, 0, advice=2, hosts=False),
)
"""The first that fits the screen is taken."""


def report_lines(
    report: Report, lang: str, facts: Sequence[Line] = (), verbose: bool = False
) -> list[Line]:
    """`facts` take the place of the target and the ladder."""
    report = redacted(report)
    paths, packages = None if verbose else Paths(report), list[Line]()
    if inventory := report.inventory:
        heading = respelt(inventory.heading, paths.from_here) if paths else inventory.heading
        packages = [*inventory_lines(inventory._replace(heading=heading), lang), Line()]
    listing = [*facts] or [*(table_lines(report, lang) if report.targets else ())]
    faults = len(_faults(report))
    # A long list of packages has a screen of its own.
    screen = SCREEN * max(faults, 1) - min(len(packages), _PACKAGES_ON_SCREEN)
    # With no fault, what was examined is the answer.
    for room in [_EVERYTHING] if verbose else _ROOMS if faults else _ROOMS[:2]:
        lines = _Page(_Writer(lang, len(report.targets), room, paths), report).lines(listing)
        if verbose or height(lines) - height(listing) <= screen:
            break
    return packages + lines


def finding_lines(finding: Finding, lang: str) -> list[Line]:
    """In full, for the formats that show each finding alone."""
    writer = _Writer(lang)
    return [*writer.cause(finding), *writer.evidence(finding), *writer.fix(finding)]


def explanation_lines(finding: Finding, lang: str, target_count: int) -> list[Line]:
    writer = _Writer(lang, target_count)
    return [*writer.evidence(finding), *writer.fix(finding)]


def skip_line(skip: Skip, lang: str, target_count: int = 0) -> Line:
    return _Writer(lang, target_count).skip(skip)


def section_lines(sections: Sequence[Section], lang: str) -> Iterator[Line]:
    width = max((cells(section.title.render(lang)) for section in sections), default=0) + 2
    for title, rows, _ in sections:
        for index, row in enumerate(rows or [say("none")]):
            label = "" if index else title.render(lang)
            yield Line(
                (Span(row.render(lang)),), Span(label + " " * (width - cells(label)), "bold")
            )


def _faults(report: Report) -> list[Finding]:
    """What is shown however long the report gets."""
    findings, planned = report.findings, set(report.plan.covers if report.plan else ())
    failing = [each for each in findings if report.fails_for(each)]
    warnings = [each for each in findings if each.severity == "warning"]
    # A note is the answer only where a log was all that there was to examine.
    is_of_a_log = not (report.subjects or report.inventory)
    first = [each for each in findings[:1] if each.severity != "note" or is_of_a_log]
    firm = [each for each in warnings if each.confidence != "possible" or not is_of_a_log]
    chosen = {*first, *(failing or firm), *planned}
    return [each for each in findings if each in chosen]


class _Writer:
    """The lines of a report's parts. With no `paths`, nothing is shortened."""

    def __init__(
        self,
        lang: str,
        target_count: int = 0,
        room: _Room = _EVERYTHING,
        paths: Paths | None = None,
    ) -> None:
        self.lang, self.target_count, self.room, self.paths = lang, target_count, room, paths
        self.has_cut = False
        self._printed: set[str] = set()

    def sentence(self, text: Text, rows: float, spell: Callable[[str], str] | None = None) -> str:
        if self.paths is None:
            return text.render(self.lang)
        whole = respelt(text, spell or self.paths)
        shown = abridged(whole, self.lang, int(rows * (WIDTH - 10)))
        self.has_cut |= shown != whole
        return shown.render(self.lang)

    def headline(self, finding: Finding, rows: float) -> Line:
        severity = say(f"severity-{finding.severity}").render(self.lang)
        return Line((
            Span(f"{severity}[{finding.id}]", _SEVERITY_STYLES[finding.severity]),
            Span(f": {self.sentence(finding.message, rows)}", "bold"),
            Span(f"  ({say(f'confidence-{finding.confidence}').render(self.lang)})", "dim"),
        ))  # fmt: skip

    def cause(self, finding: Finding) -> Iterator[Line]:
        yield (headline := self.headline(finding, 2.5))
        if finding.path:
            path = printable(self.paths(finding.path) if self.paths else finding.path)
            name = re.escape(path.removeprefix("./"))
            if not (self.paths and re.search(rf" {name}(?![\w/-]|\.\w)", headline.text)):
                yield line(path, "dim", "  --> ")

    def evidence(self, finding: Finding) -> Iterator[Line]:
        if finding.targets:
            yield line(self.sentence(holds_on(finding, self.target_count), 2), "bold", "  ")
        evidence, most = finding.evidence, self.room.evidence
        if self.paths:
            evidence = tuple(each for each in evidence if each.templates.get("shown") != "verbose")
        if len(evidence) > most:
            # A check gives its proof first, and what really happened is added last.
            last = min(most // 2, 2)
            evidence = (*evidence[: most - last], *evidence[len(evidence) - last :])
        self.has_cut |= len(evidence) < len(finding.evidence)
        yield from (line(self.sentence(text, 2), label="  - ") for text in evidence)

    def fix(self, finding: Finding, plan: Plan | None = None) -> Iterator[Line]:
        yield from self.advice(finding.fix.text, self.fix_label(finding.fix.verified))
        commands = self._unprinted(own_commands(finding, plan))
        yield from _command_lines(commands)
        if len(commands) < len(finding.fix.commands):
            yield line(phrase("commands-elsewhere").render(self.lang), "dim", "      ")

    def _unprinted(self, commands: Iterable[str]) -> list[str]:
        new = [each for each in commands if each not in self._printed]
        self._printed.update(new)
        return new

    def fix_label(self, verified: bool) -> Span:
        return Span(
            f"  {say('fix-verified' if verified else 'fix').render(self.lang)}", "bold green"
        )

    def advice(self, text: Text, label: Span) -> Iterator[Line]:
        if self.paths is None:
            parts = [text.render(self.lang)]
        else:
            parts = paragraphs(respelt(text, self.paths.in_advice).render(self.lang))
        if len(parts) > self.room.advice:
            lead_in = [part for part in parts[-1:] if part.endswith((":", "："))]
            *start, end = parts[: self.room.advice - len(lead_in)]
            parts, self.has_cut = [*start, f"{end} …", *lead_in], True
        for index, part in enumerate(parts):
            yield Line((Span(part),), Span("    ") if index else label, hangs=4)

    def steps(self, plan: Plan) -> Iterator[Line]:
        yield from _command_lines(plan.commands)
        if plan.trial:
            yield line(self.sentence(plan.trial, 3), label="  ")

    def other_commands(self, finding: Finding, plan: Plan, is_after_fix: bool) -> Iterator[Line]:
        if commands := self._unprinted(own_commands(finding, plan)):
            if plan.commands or not is_after_fix:
                yield line(phrase("other-commands").render(self.lang), "dim", "  ")
            yield from _command_lines(commands)

    def skip(self, skip: Skip) -> Line:
        reason = self.sentence(skip_reason(skip, self.target_count), 2.5)
        label = Span(skip_label(skip).render(self.lang), "dim")
        return Line((Span(reason),), label, "command" not in skip.reason.parameters, hangs=4)


class _Page:
    def __init__(self, writer: _Writer, report: Report) -> None:
        self._writer, self._report, self._planned = writer, report, planned_findings(report.plan)
        self._lang, self._room, self._is_brief = writer.lang, writer.room, bool(writer.paths)

    def lines(self, listing: Sequence[Line]) -> list[Line]:
        report, plan = self._report, self._report.plan
        faults = _faults(report) if self._is_brief else report.findings
        # With one fault, its fix and the plan are one block.
        is_one_block = bool(plan and len(faults) == 1 and list(plan.covers) == faults)
        seen, blocks, repeats = Counter[str](), list[list[Line]](), list[Line]()
        for each in faults:
            seen[each.id] += 1
            if self._is_brief and seen[each.id] > _ALIKE_IN_FULL:
                repeats.append(self._writer.headline(each, 2.5))
                self._writer.has_cut = True
            else:
                blocks.append(list(self._fault(each, is_one_block)))
        blocks += [repeats, [*self._lesser(faults), *self._skips(bool(faults))]]
        context = [*self._context(listing), *(self._remarks() if self._is_brief else ())]
        if listing:  # The verdict is not one of its rows.
            blocks.append(context)
            context = []
        if not self._is_brief and report.details:
            _, *details = detail_lines(report.details, self._lang)  # Blocks bring their own gap.
            blocks += [context, details]
            context = []
        if plan and not is_one_block:
            blocks += [context, list(self._plan(plan))]
            context = []
        if self._writer.has_cut:
            context.append(line(phrase("more-with-verbose").render(self._lang), "dim"))
        last = line(verdict(report).render(self._lang), _VERDICT_STYLES[report.verdict])
        blocks.append([*context, last])
        return [row for block in blocks if block for row in (Line(), *block)][1:]

    def _fault(self, finding: Finding, is_one_block: bool) -> Iterator[Line]:
        writer, plan = self._writer, self._report.plan
        yield from writer.cause(finding)
        yield from writer.evidence(finding)
        if not (plan and finding in self._planned):
            yield from writer.fix(finding, plan)
            return
        if is_one_block:
            yield from writer.advice(plan.text, writer.fix_label(plan.verified))
            yield from writer.steps(plan)
        yield from writer.other_commands(finding, plan, is_one_block)

    def _plan(self, plan: Plan) -> Iterator[Line]:
        label, parts = Span(plan_label(plan).render(self._lang), "bold green"), plan_parts(plan)
        if len(parts) > 1:
            yield line(label.text.rstrip(), label.style)
        for part in parts:
            yield from self._writer.advice(part, Span("  - ") if len(parts) > 1 else label)
        yield from self._writer.steps(plan)

    def _lesser(self, faults: Sequence[Finding]) -> Iterator[Line]:
        shown = set(faults)
        others = [each for each in self._report.findings if each not in shown]
        # Beside a package's tick, a note would read as a fault.
        hides_notes = faults or self._report.inventory
        named = [each for each in others if each.severity != "note" or not hides_notes]
        self._writer.has_cut |= bool(others)
        return (self._writer.headline(each, 1.3) for each in named[: self._room.lesser])

    def _skips(self, has_faults: bool) -> Iterator[Line]:
        skips = [
            each
            for each in shown_skips(self._report)
            if each.undecided or not self._is_brief or (_is_next_step(each) and not has_faults)
        ]
        # Several libraries may be undecided for one reason, and each kind is shown before a repeat.
        kinds = {each.id: each for each in reversed(skips)}
        # After an error, most of it is a consequence.
        is_cut_short = self._is_brief and self._report.verdict == "fail"
        most = min(self._room.undecided, 2) if is_cut_short else self._room.undecided
        if len(skips) > most:
            skips.sort(key=lambda each: (each.id != CRASHED_CHECK, kinds[each.id] is not each))
        rows = list(dict.fromkeys(map(self._writer.skip, skips)))
        yield from rows[:most]
        if more := len(rows[most:]):
            self._writer.has_cut = True
            yield line(phrase("more-undecided", count=more).render(self._lang), "dim")
        yield from (line(self._writer.sentence(each, 2), "dim") for each in excuses(self._report))

    def _remarks(self) -> Iterator[Line]:
        remarks = [each for each in self._report.details if isinstance(each, Remark)]
        most = self._room.remarks
        self._writer.has_cut |= len(remarks) > most + 1
        for title, rows in remarks[: most + 1]:
            yield line(self._writer.sentence(title, 2))
            self._writer.has_cut |= len(rows) > most
            for depth, text in rows[:most]:
                yield line(self._writer.sentence(text, 2), label="  " * (depth + 1))

    def _context(self, listing: Sequence[Line]) -> Iterator[Line]:
        """What was examined, and against what."""
        report, lang = self._report, self._lang
        if report.policy:
            yield line(self._writer.sentence(say("policy-used", path=report.policy), 1), "dim")
        for name, each in () if self._is_brief else report.targets:
            yield line(say("target-named", name=name).render(lang), "bold")
            yield from (row._replace(label=Span("  ")) for row in self._machine(each))
        if listing or report.targets or report.inventory:
            yield from listing
        elif not self._is_brief or report.subjects or "pass" in report.stages.values():
            yield from self._machine(report)

    def _machine(self, report: Report) -> Iterator[Line]:
        paths = self._writer.paths
        for each in hosts(report) if self._room.hosts else ():
            yield line(self._writer.sentence(each, 2, paths.from_here if paths else None), "dim")
        yield ladder(report, self._lang)


def _is_next_step(skip: Skip) -> bool:
    """It offers the command, or the flag, that would examine more."""
    return not {"command", "flag"}.isdisjoint(skip.reason.parameters)


def _command_lines(commands: Iterable[str]) -> Iterator[Line]:
    for command in commands:
        # A here-document would not end if its lines were indented.
        indent = Span("" if "\n" in command else "      ")
        for row in command.split("\n"):
            yield Line((Span(printable(row), "cyan"),), indent, False)
