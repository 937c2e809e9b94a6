from __future__ import annotations

import os
import re
import sys

import click

from ..errors import InputError
from ..progress import activity
from ..report.terminal import Line, Span, line
from ..text import say
from .output import Output, with_output

_NOT_LOGS = ("elf", "macho", "pe", "archive", "onnx", "packed", "folder")


@click.command()
@click.argument("source", metavar="LOG|-|ID")
@with_output
def explain(output: Output, source: str) -> int:
    """Diagnose an error from its log, or explain a rule.

    LOG is a file with the error, or with a whole forum post; - reads it from standard input.
    ID is a rule, such as op-parser-missing.
    """
    from ..diagnosis import logs
    from ..diagnosis.registry import rules

    looks_like_a_rule = re.fullmatch(r"[a-z\d]+(-[a-z\d]+)+", source)
    if looks_like_a_rule and (source in rules() or not os.path.exists(source)):
        _explain_rule(output, source)
    else:
        output.protect([0 if source == "-" else source])
        text = _text_of(source)
        with activity():
            report = logs.explain(text)
        output.emit_report(report)
    return 0


def _text_of(source: str) -> str:
    from ..formats.identify import identify
    from ..formats.log_file import read_log, read_stream

    if source == "-":
        return read_stream(sys.stdin.buffer, source)
    if not os.path.exists(source):
        raise InputError(say("no-such-log", path=source))
    if os.access(source, os.R_OK) and identify(source).kind in _NOT_LOGS:
        raise InputError(say("not-a-log", path=source))
    return read_log(source)


def _explain_rule(output: Output, rule_id: str) -> None:
    from ..diagnosis.registry import rule_named
    from ..report.json import SCHEMA

    rule, lang = rule_named(rule_id), output.lang
    title, explanation, fix = (
        text.render(lang) for text in (rule.title, rule.explanation, rule.fix)
    )
    lines = [
        line(f"{rule.id}: {title}", "bold"),
        line(say("rule-stage", stage=say(f"stage-{rule.stage}")).render(lang), "dim"),
        Line(),
        line(explanation),
        Line(),
        Line((Span(fix),), Span(say("fix").render(lang), "bold green")),
    ]
    document = {"id": rule.id, "stage": rule.stage, "title": title, "explanation": explanation}
    output.emit(lines, {"schema": SCHEMA, **document, "fix": fix}, rule_ids=[rule.id])
