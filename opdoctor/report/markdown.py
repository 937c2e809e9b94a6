"""The report to post: the verdict first, the detail folded, and nothing private.

Whatever came from a file or the environment goes into a code span or block. Escaping would not
do, since forums make links of escaped addresses, @names and #numbers.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from string import Formatter

from .. import __version__
from ..diagnosis.findings import Finding
from ..diagnosis.report import Inventory, Plan, Report
from ..text import Text, printable, say
from .anonymity import Anonymiser
from .listings import MARKS, detail_lines, ladder, table_cells
from .redaction import redacted
from .terminal import Line, plain_text
from .wording import (
    excuses,
    holds_on,
    hosts,
    own_commands,
    package_title,
    phrase,
    plan_label,
    plan_parts,
    planned_findings,
    shown_skips,
    skip_label,
    skip_reason,
    verdict,
)

_MARKUP = re.compile(r"[\\`*_\[\]<>&~|$#!]")
_PLAIN_WORDS = re.compile(r"[A-Za-z0-9 ]*|\d+(\.\d+)+")


class Post:
    """Collects Markdown blocks; `str()` joins them."""

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._redact = Anonymiser()
        self._blocks: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self._blocks) + "\n"

    def add_report(self, report: Report, facts: Iterable[Line] = ()) -> Post:
        """`facts` take the place of the ladder."""
        report = redacted(report)
        self.add_verdict(report)
        if report.inventory:
            self._add_inventory(report.inventory)
        planned = planned_findings(report.plan)
        for finding in report.findings:
            self._add_finding(finding, report, finding in planned)
        if facts := list(facts):
            self._fold(say("post-environment"), self._code(plain_text(facts)))
        elif report.targets:
            self._add_table(report)
        elif not report.inventory:
            self._blocks.append(plain_text([ladder(report, self._lang)]).strip())
            self._blocks.append(self._list(hosts(report)))
        if report.policy:
            self.add_sentence(say("policy-used", path=report.policy))
        reasons = [
            say("labelled", label=skip_label(each), text=skip_reason(each, len(report.targets)))
            for each in shown_skips(report)
        ]
        if reasons := reasons + excuses(report):
            self._fold(say("post-skipped"), self._list(dict.fromkeys(reasons)))
        if report.details:
            details = plain_text(detail_lines(report.details, self._lang))
            self._fold(say("post-details"), self._code(details.strip("\n")))
        if report.plan:
            self._add_plan(report.plan)
        return self

    def add_verdict(self, report: Report) -> Post:
        self._blocks.append(f"**opdoctor {__version__} · {self._inline(verdict(report))}**")
        return self

    def add_sentence(self, text: Text) -> Post:
        self._blocks.append(self._inline(text))
        return self

    def add_prose(self, lines: Iterable[Line]) -> Post:
        """For opdoctor's own words."""
        self._blocks += map(_escaped, filter(None, plain_text(lines).splitlines()))
        return self

    def add_commands(self, commands: Iterable[str]) -> Post:
        self._blocks.append(self._code("\n".join(commands), "sh"))
        return self

    def _add_table(self, report: Report) -> None:
        # A bar ends a cell even inside a code span.
        heading, *body = (
            [
                f"{mark.text} {self._inline(words)}".strip().replace("|", r"\|")
                for mark, words in row
            ]
            for row in table_cells(report)
        )
        rows = (heading, ["---"] * len(heading), *body)
        self._blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        named = (say("target-is", name=name, hosts=hosts(each)) for name, each in report.targets)
        self._blocks.append(self._list(named))

    def _add_inventory(self, inventory: Inventory) -> None:
        self.add_sentence(inventory.heading)
        if rows := [
            f"- {MARKS[each.status].text} {self._inline(package_title(each))}"
            for each in inventory.packages
        ]:
            self._blocks.append("\n".join(rows))

    def _add_plan(self, plan: Plan) -> None:
        label, parts = f"**{self._inline(plan_label(plan))}**", plan_parts(plan)
        if len(parts) > 1:
            self._blocks += [label, self._list(parts)]
        else:
            self._blocks.append(f"{label} {self._inline(plan.text)}")
        if plan.commands:
            self._blocks.append(self._code("\n".join(plan.commands), plan.shell))
        if plan.trial:
            self.add_sentence(plan.trial)

    def _add_finding(self, finding: Finding, report: Report, planned: bool) -> None:
        plan, target_count = report.plan, len(report.targets)
        severity, confidence = (
            say(key).render(self._lang)
            for key in (f"severity-{finding.severity}", f"confidence-{finding.confidence}")
        )
        message = self._inline(finding.message)
        where = f" · {self._inline(holds_on(finding, target_count))}" if finding.targets else ""
        self._blocks.append(f"**{severity}** `{finding.id}`: {message} ({confidence}){where}")
        fix, label = finding.fix, say("fix-verified" if finding.fix.verified else "fix")
        place = [say("verbatim", text=finding.path)] if finding.path else []
        commands, advice = own_commands(finding, plan), say("labelled", label=label, text=fix.text)
        if planned:
            advice = phrase("other-commands")
        self._fold(
            phrase("post-evidence-alone") if planned else say("post-evidence"),
            self._list([*place, *finding.evidence]),
            self._inline(advice) if commands or not planned else "",
            self._code("\n".join(commands), plan.shell if plan else "sh") if commands else "",
        )

    def _fold(self, summary: Text, *blocks: str) -> None:
        opening = f"<details>\n<summary>{summary.render(self._lang)}</summary>"
        self._blocks += [opening, *filter(None, blocks), "</details>"]

    def _list(self, items: Iterable[Text]) -> str:
        return "\n".join(f"- {self._inline(item)}" for item in items)

    def _code(self, text: str, language: str = "text") -> str:
        hide = self._redact if language == "text" else self._redact.command
        body = "\n".join(printable(hide(row)) for row in text.rstrip("\n").split("\n"))
        fence, language = _fence(body, 3), "sh" if language == "posix" else language
        return f"{fence}{language}\n{body}\n{fence}"

    def _inline(self, text: Text) -> str:
        parts = []
        pieces = (piece for piece in self._pieces(text) if piece[0])
        for is_foreign, run in groupby(pieces, key=lambda piece: piece[1]):
            joined = "".join(words for words, _ in run)
            parts.append(_span(joined) if is_foreign else _escaped(joined))
        return "".join(parts).strip()

    def _pieces(self, value: object) -> Iterator[tuple[str, bool]]:
        """The rendered text, cut into the catalogue's words (False) and foreign ones (True)."""
        if isinstance(value, Text):
            quoted = False
            for words, name, _, _ in Formatter().parse(value.templates[self._lang]):
                for index, part in enumerate(words.split("`")):
                    quoted ^= index > 0
                    yield part, quoted
                for part, foreign in self._pieces(value.parameters[name]) if name else ():
                    yield part, foreign or quoted
        elif isinstance(value, list | tuple) and not hasattr(value, "_fields"):
            for index, item in enumerate(value):
                yield say("all-of", items=["", ""]).render(self._lang) if index else "", False
                yield from self._pieces(item)
        else:
            shown = say("verbatim", text=self._redact(str(value)))
            yield shown, not _PLAIN_WORDS.fullmatch(shown)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def _span(text: str) -> str:
    fence, padding = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{padding}{text}{padding}{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
