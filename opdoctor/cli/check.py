from __future__ import annotations

from typing import Any

import click
from click.core import ParameterSource

from ..progress import activity
from .output import Output, python_option, timeout_option, verdict_options, with_output


@click.command()
@click.argument("paths", nargs=-1, metavar="PATH...")
@click.option("--backend", metavar="NAME", help="The runtime, if the library does not show it.")
@click.option(
    "--expect-op",
    "expect_ops",
    multiple=True,
    metavar="NAME",
    help="An op that must be registered, as NAME or DOMAIN:NAME.",
)
@click.option("--init", multiple=True, metavar="SYMBOL", help="A function to call after loading.")
@click.option("--static/--no-static", help="Run nothing: no plugin, runtime, compiler or Python.")
@python_option
@click.option("--host", metavar="EXE", help="The program that loads the plugin, if not Python.")
@click.option("--pid", type=int, metavar="PID", help="A running process that is the host.")
@click.option("--sysroot", metavar="DIR", help="Judge statically against this root file system.")
@click.option(
    "--target",
    multiple=True,
    metavar="SNAPSHOT|NAME==VERSION|none",
    help="Judge statically against another machine, a release, or none. Several give a table.",
)
@click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="MODULE",
    help="A module that the host imports first.",
)
@click.option(
    "--preload", multiple=True, metavar="LIB", help="A library that the host loads first."
)
@click.option(
    "--gpu-arch",
    "gpu_archs",
    multiple=True,
    metavar="ARCH",
    help="The GPU to run on, such as sm_90 or gfx906.",
)
@click.option("--soc", metavar="NAME", help="The chip to run on, such as Ascend910B1 or rk3588.")
@click.option("--call", is_flag=True, help="Run the plugin's own ops, or the model, once.")
@click.option("--inputs", metavar="FILE.npz", help="Real arrays for those calls. Implies --call.")
@timeout_option
@verdict_options
@click.option(
    "--config",
    metavar="FILE",
    help="The policy. Default: the nearest opdoctor.toml, or [tool.opdoctor] in pyproject.toml.",
)
@click.option("--no-config", is_flag=True, help="Look for no policy.")
@with_output
def check(output: Output, config: str | None, no_config: bool, **options: Any) -> int:
    """Diagnose plugins and the models that need them.

    PATH is a shared library, a model, a wheel, an op package, a Python script or a folder,
    or the name of an installed distribution or module.
    Sources, objects, build files and error logs given beside them serve as evidence.
    With no PATH, the policy's paths are checked.
    """
    if no_config and config is not None:
        raise click.UsageError("--config cannot go with --no-config.")
    from .. import api

    # A default must not override the policy.
    source = click.get_current_context().get_parameter_source
    flags = {
        name: each for name, each in options.items() if source(name) != ParameterSource.DEFAULT
    }
    output.protect((*options["paths"], *options["target"], *options["preload"]))
    output.protect((config, options["python"], options["host"], options["inputs"]))
    with activity():
        policy = not no_config if config is None else config
        report = api.check(**flags, verbose=output.verbose, config=policy)
    output.protect((*report.given, *report.libraries, *(each.path for each in report.subjects)))
    output.emit_report(report)
    return report.exit_status()
