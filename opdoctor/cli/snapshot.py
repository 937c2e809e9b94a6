from __future__ import annotations

import os
from pathlib import Path

import click

from ..errors import InputError
from ..progress import activity
from ..shells import HERE
from ..snapshot import say
from .destinations import check_replaceable, replace_file
from .output import Output, python_option, with_output


@click.command()
@python_option
@click.option("--sysroot", metavar="DIR", help="Record this root file system instead.")
@click.option("--include", multiple=True, metavar="PATH", help="One more folder or program.")
@click.option("--collector", is_flag=True, help="Write a script that records another machine.")
@with_output
def snapshot(
    output: Output,
    python: str | None,
    sysroot: str | None,
    include: tuple[str, ...],
    collector: bool,
) -> int:
    """Record this machine in the --output file, for `check --target`.

    A snapshot holds the names and versions of libraries and their symbols: no code, no secrets.
    """
    if collector:
        if python or sysroot or include:
            raise InputError(say("collector-alone"))
        _write_collector(output)
        return 0
    if output.file is None:
        raise InputError(say("needs-output"))
    from ..report.terminal import line
    from ..report.wording import machine, runtime_title
    from ..snapshot.taking import take_snapshot

    output.protect(include)
    check_replaceable(output.file)  # Also behind /dev/stdout, since it is replaced whole.
    with activity():
        report, count = take_snapshot(output.file, python, sysroot, include)
    size = f"{os.path.getsize(output.file) / 1e6:.1f}"
    plugin = "my_op.dll" if os.name == "nt" and not sysroot else "libmy_op.so"
    command = HERE.line(["opdoctor", "check", plugin, "--target", output.file])
    rows = [
        *map(runtime_title, report.target.runtimes),
        machine(report),
        say("written", path=output.file, count=count, size=size),
        say("how-to-use", command=command),
    ]
    lines = [line(row.render(output.lang)) for row in rows]
    output._replace(file=None).emit(
        lines, report.to_dict(output.lang), lambda post: post.add_report(report, lines), report
    )
    return 0


def _write_collector(output: Output) -> None:
    from ..snapshot.collector import collector_script

    script = collector_script(output.lang)
    if output.file is None:
        click.echo(script, nl=False)
        return
    replace_file(output.file, script)
    command = HERE.line(["python3", Path(output.file).name, "--output", "board.snapshot"])
    click.echo(say("collector-written", path=output.file, command=command).render(output.lang))
