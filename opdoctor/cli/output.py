"""The options that every command shares, and how a command's result and errors come out."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import click

from ..errors import InputError
from ..progress import show_progress
from ..report.content import Content
from ..report.terminal import Line, print_lines
from ..text import LANGUAGES, Text, say
from .destinations import append_to_file, check_apart, check_destinations, replace_file

if TYPE_CHECKING:
    from ..diagnosis.report import Report
    from ..report.markdown import Post

FORMATS = ("text", "json", "markdown", "sarif", "junit", "github")

python_option = click.option(
    "--python",
    metavar="EXE",
    help="The Python that runs the model. Default: the active environment's, else python3.",
)
timeout_option = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=30.0,
    show_default=True,
    metavar="S",
    help="Seconds that a plugin gets to load.",
)


def verdict_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--fail-on",
            type=click.Choice(["error", "warning"]),
            default="error",
            help="The severity that gives exit status 1.",
        ),
        click.option("--strict/--no-strict", help="Also exit 1 if a stage stays undecided."),
        click.option("--ignore", multiple=True, metavar="ID", help="A rule that does not count."),
        click.option(
            "--try",
            "try_plan",
            is_flag=True,
            help="Try the plan's installs in a temporary copy. Only this uses the network.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


class Output(NamedTuple):
    format: str
    file: str | None
    lang: str
    also: tuple[tuple[str, str], ...] = ()
    """More formats, each with its file."""
    to_stderr: bool = False
    """For `run`, whose command owns the standard output."""
    verbose: bool = False

    def emit(
        self,
        lines: Iterable[Line],
        document: dict[str, Any],
        fill_post: Callable[[Post], Post] | None = None,
        report: Report | None = None,
        rule_ids: Sequence[str] = (),
    ) -> None:
        """Without `fill_post`, the Markdown is the lines, which must be opdoctor's own words."""
        content = Content(list(lines), document, fill_post, report, rule_ids, self.lang)
        if self.to_stderr:  # A command cannot be run again just to see its report.
            self._print(content, sys.stderr)
        for form, file in self._files:
            replace_file(file, content.formatted(form))
        is_for_github = "github" in (self.format, *(form for form, _ in self.also))
        if is_for_github and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            append_to_file(summary, content.job_summary() + "\n")
        if not self.to_stderr:
            self._print(content, sys.stdout)

    def _print(self, content: Content, stream: TextIO) -> None:
        if self.file or self.format == "text":
            print_lines(content.lines, stream)
        else:
            stream.write(content.formatted(self.format))
        stream.flush()

    def emit_report(self, report: Report, facts: Sequence[Line] = (), **more: object) -> None:
        """`facts` take the place of the target and the ladder; `more` is added to the JSON."""
        from ..report.text import report_lines

        self.emit(
            report_lines(report, self.lang, facts, self.verbose),
            report.to_dict(self.lang) | more,
            lambda post: post.add_report(report, facts),
            report,
        )

    def complain(self, message: Text) -> None:
        if self.format == "github":
            from ..report.github import annotation

            click.echo(annotation("error", "", None, message.render(self.lang)), nl=False, err=True)
        else:
            click.echo(f"opdoctor: {message.render(self.lang)}", err=True)

    def complain_of(self, error: Exception) -> None:
        if isinstance(error, InputError):
            self.complain(error.message)
        else:
            from ..formats.limits import shortage_behind

            fault = say("own-fault", error=f"{type(error).__name__}: {error}")
            self.complain(shortage_behind(error) or fault)

    def protect(self, inputs: Iterable[str | int | None]) -> None:
        """An input is a path or a descriptor."""
        check_apart(self.paths, (each for each in inputs if each is not None))

    @property
    def paths(self) -> list[str]:
        return [file for _, file in self._files]

    @property
    def _files(self) -> list[tuple[str, str]]:
        return [*([(self.format, self.file)] if self.file else []), *self.also]


def _format_and_file(value: str) -> tuple[str, str]:
    form, _, file = value.partition("=")
    if form not in FORMATS or not file:
        raise InputError(say("bad-also", value=value, formats=FORMATS))
    return form, file


def with_output(command: Callable[..., int]) -> Callable[..., None]:
    """Give a command the options for its output, and exit with what it returns."""

    @click.option(
        "--format",
        "form",
        type=click.Choice(FORMATS),
        default="text",
        help="Default: text. Markdown is for posting, and hides private names.",
    )
    @click.option("--output", "file", metavar="FILE", help="Write the format here; print text.")
    @click.option("--also", multiple=True, metavar="FORMAT=FILE", help="Write another format too.")
    @click.option("--lang", type=click.Choice(LANGUAGES), help="Default: the locale's.")
    @click.option("-v", "--verbose", is_flag=True, help="Show all evidence, steps and listings.")
    @wraps(command)
    def run(
        form: str,
        file: str | None,
        also: tuple[str, ...],
        lang: str | None,
        verbose: bool,
        **options: object,
    ) -> None:
        output = Output(form, file, lang or _locale_language(), verbose=verbose)
        show_progress(output.lang)
        try:
            output = output._replace(also=tuple(map(_format_and_file, also)))
            check_destinations(output.paths)
            sys.exit(command(output, **options))
        except (BrokenPipeError, click.UsageError):
            raise  # click ends quietly on the one, and explains the other.
        except Exception as error:  # noqa: BLE001
            output.complain_of(error)
        sys.exit(2)

    return run


def _locale_language() -> str:
    settings = (os.environ.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    locale = next(filter(None, settings), None) or _system_locale()
    # As in gettext, LANGUAGE comes first, except in the C locale.
    preferred = os.environ.get("LANGUAGE") if locale not in ("C", "POSIX") else None
    return "zh" if (preferred or locale).startswith("zh") else "en"


def _system_locale() -> str:
    if sys.platform != "win32":
        return "C"
    import ctypes

    return "zh" if ctypes.WinDLL("kernel32").GetUserDefaultUILanguage() & 0x3FF == 4 else "en"
