from __future__ import annotations

import click

from ..progress import activity
from ..report.terminal import Line, line
from ..text import say
from .output import Output, with_output


@click.command()
@with_output
def demo(output: Output) -> int:
    """Build a broken plugin, diagnose it, apply the fix and check again."""
    from opdoctor_gallery.demo import run_demo

    from ..report.markdown import Post
    from ..report.text import report_lines

    with activity():
        result, lang = run_demo(), output.lang
    acts = [
        (line(result.title.render(lang), "bold"), result.first_command, result.before),
        (line(say("demo-fixed").render(lang), "bold"), result.second_command, result.after),
    ]
    lines: list[Line] = []
    for title, command, report in acts:
        lines += [Line(), title, line(f"$ {command}", "cyan")]
        lines += report_lines(report, lang, verbose=output.verbose)

    def fill_post(post: Post) -> Post:
        for title, command, report in acts:
            post.add_prose([title]).add_commands([command]).add_report(report)
        return post

    document = {**result.before.to_dict(lang), "after_fix": result.after.to_dict(lang)}
    output.emit(lines[1:], document, fill_post, result.before)
    return 0
