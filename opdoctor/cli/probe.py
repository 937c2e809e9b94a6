from __future__ import annotations

import click

from ..progress import activity
from .output import Output, python_option, timeout_option, with_output


@click.command()
@click.argument("backend", required=False)
@python_option
@timeout_option
@click.option("--keep", metavar="DIR", help="Leave the source, build command and run script here.")
@click.option("--strict", is_flag=True, help="Also exit 1 if a stage stays undecided.")
@with_output
def probe(
    output: Output,
    backend: str | None,
    python: str | None,
    timeout: float,
    keep: str | None,
    strict: bool,
) -> int:
    """Compile, load and run a minimal kernel, to test the installation.

    With no BACKEND, every runtime that is found is probed.
    """
    from dataclasses import replace

    from ..diagnosis import controls

    with activity():
        report = replace(controls.probe(backend, python, timeout, keep), strict=strict)
    output.emit_report(report)
    return report.exit_status()
