from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import click

from ..progress import activity
from ..text import Catalogue, say
from .output import Output, with_output

if TYPE_CHECKING:
    from ..probe.tracing import Traced

_wording = Catalogue(__file__, "messages.toml")


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, metavar="-- CMD...")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="S",
    help="For the `check` command that the report suggests.",
)
@with_output
def run(output: Output, command: tuple[str, ...], timeout: float | None) -> int:
    """Run the failing command, and diagnose what it really loaded.

    The command keeps its input, its output and its exit status. The report goes to stderr.
    No plugin is loaded a second time.
    """
    from ..probe.tracing import run_traced

    if not command[0]:
        raise click.UsageError("CMD is empty.")
    output.protect((0, *command, *(word.partition("=")[2] or None for word in command)))
    try:
        traced = run_traced(command)
    except OSError as error:
        output.complain(say("cannot-start", name=command[0], reason=error.strerror))
        return 127 if isinstance(error, FileNotFoundError) else 126
    assert traced.run.status is not None
    status = traced.run.status if traced.run.status >= 0 else 128 - traced.run.status
    if code := traced.run.exception:
        status = code - (1 << 32)  # Python hands Windows a signed number.
    # What cannot be said must not change the command's status.
    with suppress(KeyboardInterrupt, OSError):
        try:
            _report(output._replace(to_stderr=True), traced, status, timeout)
        except Exception as error:  # noqa: BLE001
            output.complain_of(error)
        if traced.lost_output:
            output.complain(_wording("output-lost", reason=traced.lost_output.strerror))
    return status or int(traced.lost_output is not None)


def _report(output: Output, traced: Traced, status: int, timeout: float | None) -> None:
    from ..diagnosis.traced_run import diagnose

    with activity():
        report, met = diagnose(traced, timeout)
    libraries = [{"path": each.path, "fate": each.status} for each in met]
    output.emit_report(report, command={"status": status, "libraries": libraries})
