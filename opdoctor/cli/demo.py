from __future__ import annotations

import click

from ..report.terminal import Line, line
from ..text import say
from .output import Output, with_output


@click.command()
@with_output
def demo(output: Output) -> int:
    """Build a broken plugin, diagnose it, apply the fix and check again."""
    from opdoctor_gallery.demo import run_demo

    from ..report.text import report_lines

    result, lang = run_demo(), output.lang
    lines = [
        line(say("demo-broken").render(lang), "bold"),
        line(f"$ {result.first_command}", "cyan"),
        *report_lines(result.before, lang),
        Line(),
        line(say("demo-fixed").render(lang), "bold"),
        line(f"$ {result.second_command}", "cyan"),
        *report_lines(result.after, lang),
    ]
    output.emit(lines, {**result.before.to_dict(lang), "after_fix": result.after.to_dict(lang)})
    return 0
