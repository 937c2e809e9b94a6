from __future__ import annotations

import click

from ..report.terminal import Line, Span, line
from ..text import say
from .output import Output, with_output


@click.command()
@click.argument("rule_id", metavar="ID")
@with_output
def explain(output: Output, rule_id: str) -> int:
    """Explain a rule, such as op-parser-missing."""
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
    output.emit(lines, {"schema": SCHEMA, **document, "fix": fix})
    return 0
