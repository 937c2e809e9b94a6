from __future__ import annotations

from typing import Any

import click

from ..progress import activity
from .output import Output, python_option, timeout_option, verdict_options, with_output


@click.command()
@python_option
@click.option("--static", is_flag=True, help="Run nothing, and so import no package.")
@timeout_option
@verdict_options
@with_output
def doctor(output: Output, ignore: tuple[str, ...], try_plan: bool, **options: Any) -> int:
    """What `opdoctor` does when it is given no command."""
    from ..diagnosis.registry import rule_named
    from ..doctor import examine_environment
    from ..policy.ignores import Ignore
    from ..policy.request import Request

    ignores = tuple(Ignore(rule_named(each).id) for each in ignore)
    request = Request(**options, ignore=ignores, tries_plan=try_plan, verbose=output.verbose)
    output.protect([request.python])
    with activity():
        report = examine_environment(request)
    output.emit_report(report)
    return report.exit_status()
