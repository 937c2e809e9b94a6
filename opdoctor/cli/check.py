from __future__ import annotations

from typing import Any

import click

from .output import Output, python_option, timeout_option, with_output


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--backend", metavar="NAME", help="The runtime, if the library does not show it.")
@click.option(
    "--expect-op",
    "expect_ops",
    multiple=True,
    metavar="NAME",
    help="An op that must be registered, as NAME or DOMAIN:NAME.",
)
@click.option("--init", multiple=True, metavar="SYMBOL", help="A function to call after loading.")
@click.option("--static", is_flag=True, help="Run nothing: no plugin, runtime, compiler or Python.")
@python_option
@click.option("--host", metavar="EXE", help="The program that loads the plugin, if not Python.")
@click.option("--sysroot", metavar="DIR", help="Judge statically against this root file system.")
@click.option("--target", metavar="none", help="Judge the files alone, not against this machine.")
@timeout_option
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning"]),
    default="error",
    help="The severity that gives exit status 1.",
)
@click.option("--strict", is_flag=True, help="Also exit 1 if a stage stays undecided.")
@click.option("--ignore", multiple=True, metavar="ID", help="A rule that does not count.")
@click.option("-v", "--verbose", is_flag=True, help="Show the dependency tree and the ops.")
@with_output
def check(output: Output, paths: tuple[str, ...], strict: bool, **options: Any) -> int:
    """Diagnose plugins and the models that need them.

    PATH is a shared library, an ONNX model or a folder of them. Sources, objects and
    archives given beside a library serve as evidence.
    """
    from .. import api

    output.protect(paths)
    report = api.check(paths, **options)
    output.emit_report(report)
    return report.exit_status(strict)
