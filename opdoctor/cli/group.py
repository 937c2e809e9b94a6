"""The commands as one group, and how the process ends."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
from typing import Any

import click
from click.core import ParameterSource

from .. import __version__
from .check import check
from .completion import with_completion
from .demo import demo
from .doctor import doctor
from .env import env
from .explain import explain
from .probe import probe
from .run import run
from .snapshot import snapshot

_INTERRUPTED, _PIPE_CLOSED = 130, 141


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """click would exit with 1, which says that a plugin has failed."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise SystemExit(_INTERRUPTED) from None
        except BrokenPipeError:
            # Python flushes once more as it exits.
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            raise SystemExit(_PIPE_CLOSED) from None


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    invoke_without_command=True,
    params=list(with_completion(doctor).params),
    subcommand_metavar="[COMMAND [ARGS]...]",
)
@click.version_option(__version__, prog_name="opdoctor")
@click.pass_context
def cli(context: click.Context, /, **options: Any) -> None:
    """Find out why a custom operator does not load, and how to fix it.

    \b
    With no command, examine the whole environment:  opdoctor
    For one plugin or package:  opdoctor check libmy_op.so model.onnx
    """
    if (command := context.invoked_subcommand) is None:
        context.invoke(doctor, **options)
    for each in doctor.params:
        if context.get_parameter_source(each.name or "") == ParameterSource.COMMANDLINE:
            raise click.UsageError(f"Put {each.opts[-1]} after the command: opdoctor {command} ...")


for _command in (check, demo, env, explain, probe, run, snapshot):
    cli.add_command(with_completion(_command))


def _stop(number: int, _: object) -> None:
    """Unwind, so that probes are killed and temporary folders removed."""
    raise SystemExit(128 + number)


def run_cli() -> None:
    # Python leaves a stream that the caller has closed as None.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    for name in ("SIGTERM", "SIGHUP"):
        # One that is ignored, as under nohup, stays so. Windows has no SIGHUP.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    gc.set_threshold(50_000)  # Start-up makes many objects and next to no garbage.
    try:
        cli(prog_name="opdoctor")
    finally:
        gc.freeze()  # Spares the last collection, a tenth of a static check's time.
