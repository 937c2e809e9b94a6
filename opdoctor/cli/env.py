from __future__ import annotations

import click

from ..progress import activity
from .output import Output, python_option, with_output


@click.command()
@python_option
@with_output
def env(output: Output, python: str | None) -> int:
    """Describe the environment and its faults, for a forum post.

    No framework is imported, and only variables that are known to matter are shown.
    """
    from ..doctor import describe_environment
    from ..policy.request import Request
    from ..report.text import section_lines

    with activity():
        report, sections = describe_environment(Request(python=python))
    environment = {key: value for section in sections for key, value in section.data.items()}
    output.emit_report(report, list(section_lines(sections, output.lang)), environment=environment)
    return 0
