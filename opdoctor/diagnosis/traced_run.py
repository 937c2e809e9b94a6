"""`opdoctor run`: diagnose a command that has ended, from what its programs loaded.

Nothing is run here: a constructor that has run once, and opened its log, must not run again.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple, TypeVar

from ..decide import decide
from ..decide.command_result import CommandResult
from ..decide.state import Decided
from ..errors import HinderedError, InputError
from ..fixes.planner import plan_fixes
from ..formats.files import slashed
from ..loader.residents import preloads_for
from ..probe.children import Run
from ..probe.scratch import temporary_folder
from ..probe.tracing import Program, Traced
from ..shells import HERE
from ..target.ownership import is_installed_file
from ..target.process import Residents, started_as
from ..target.python import is_python
from ..target.target import Target, choose_target
from ..text import Catalogue, Text, say
from .case import Case, Options
from .collecting import collect
from .concluding import describe_target
from .failed_loads import failed_load
from .findings import Finding, Fix, Outcome, Passed, Remark, Skip
from .inputs import Inputs
from .logs import explain, log_readers
from .reading import read_inputs
from .report import Report, make_report
from .rewriting import rewritten
from .traced_libraries import (
    TRACEBACK,
    TracedLibrary,
    backend_that_asked,
    files_named,
    models_in_error,
    never_started,
    traced_libraries,
)

NOT_LOADED_AGAIN = "not-loaded-again"

_wording = Catalogue(__file__, "messages.toml")
_Placed = TypeVar("_Placed", Finding, Skip)
_MOST_HOSTS = 4
_MOST_LIBRARIES = 50
_ROOM_FOR_PATHS = 600
_LOADING_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH")


class _Host(NamedTuple):
    program: Program
    met: list[TracedLibrary]
    files: list[str]


class _Scratch:
    """Files for what the checks read only from files. A report calls them by what they hold."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self.names: dict[str, Text] = {}

    def file(self, name: str, content: bytes, stands_for: Text) -> str | None:
        """None if there is no room for it."""
        with suppress(OSError, HinderedError):
            path = Path(self._cleanup.enter_context(temporary_folder()), name)
            path.write_bytes(content)
            self.names[str(path)] = stands_for
            return str(path)
        return None

    def left_out_of(self, decided: Decided) -> Decided:
        def placeless(item: _Placed) -> _Placed:
            return replace(item, path=None) if item.path in self.names else item

        decided.findings = list(map(placeless, decided.findings))
        decided.skipped = list(map(placeless, decided.skipped))
        return rewritten(decided, self._renamed)

    def _renamed(self, value: object) -> object:
        for path, name in self.names.items():
            if isinstance(value, str) and path in value:
                before, _, after = value.partition(path)
                value = _wording("in-between", before=before, name=name, after=self._renamed(after))
                break
        return value


def diagnose(traced: Traced, timeout: float | None) -> tuple[Report, list[TracedLibrary]]:
    """`timeout` is for the `check` that would go further."""
    run, programs = traced.run, traced.programs
    machine = choose_target(static=True, target=None, python=None, host=None, sysroot=None)
    with ExitStack() as cleanup:
        scratch = _Scratch(cleanup)
        hosts = _hosts(run, programs, machine, scratch)
        hosts[0].files.extend(models_in_error(hosts[0].program, run))
        met = list({each.path: each for host in hosts for each in host.met}.values())

        home = os.getcwd()
        cleanup.callback(os.chdir, home)
        cases: list[Case] = []
        outcomes: list[Outcome] = []
        further: list[Skip] = []
        for host in hosts[:_MOST_HOSTS]:
            with suppress(OSError):
                os.chdir(host.program.folders[0])
            case = _case(host, machine, scratch, cleanup, home)
            prepared, found = collect(case)
            cases += prepared
            outcomes += found
            further += _going_further(case, host, scratch, home, timeout)
        name = say("the-output")
        faults = [each for reader in log_readers() for each in reader.faults_in(run.output, name)]
        decided = decide([*outcomes, *faults], command=_result(traced, hosts, met, home))
        plan_fixes(decided, cases)
        _add_remarks(decided, traced, hosts, met)
        decided = scratch.left_out_of(decided)
        decided.skipped += further
        return make_report(decided, describe_target(cases[0])), met


def _result(
    traced: Traced, hosts: Sequence[_Host], met: Sequence[TracedLibrary], home: str
) -> CommandResult:
    run, stillborn = traced.run, dict.fromkeys(never_started(traced.programs))
    reasons = (_wording("program-not-started", name=name) for name in stillborn)
    open_ends = [Skip("failure-not-explained", "load", reason) for reason in reasons]
    is_traced = hosts[0].program.trace is not None and not traced.hindrance
    if is_traced and all(each.status == "absent" for each in met):
        open_ends.insert(0, Skip("not-traced", "load", _wording("no-plugin-seen")))
    crash = _crash(traced, met, home) if run.status and traced.crashes else None
    return CommandResult(
        failed=bool(run.status),
        has_traceback=TRACEBACK in run.output,
        all_started=not stillborn,
        folder=home,
        libraries=met,
        failed_loads=[
            (each, failed_load(each, run, crash)) for each in met if each.status != "loaded"
        ],
        output_says=explain(run.output).findings if run.status or stillborn else [],
        without_error=open_ends,
        crash=crash,
    )


def _crash(traced: Traced, met: Sequence[TracedLibrary], home: str) -> Finding | None:
    """The command's own, or else the first among the programs that it started."""
    from .crash_sites import say as words
    from .crash_sites import site_of

    crash = max(traced.crashes, key=lambda each: each.is_command)
    own = [each.path for each in met if each.status != "absent"]
    own += [] if is_python(crash.program) or is_installed_file(crash.program) else [crash.program]
    if (site := site_of([crash.dump], own)) is None:
        return None
    ending, name = Run([], -crash.dump["signal"], 0, "").ending, os.path.basename(crash.program)
    key = "command-crashed" if crash.is_command else "child-crashed"
    fix = "fix-own-crash" if site.is_users else "fix-plugin-crash"
    return Finding(
        "command-crashed",
        "run",
        words(key, program=name, ending=ending, place=site.place),
        Fix(words(fix if site.is_in_plugin else "fix-other-crash")),
        os.path.basename(site.path),
        site.path.removeprefix(f"{home}/") if site.is_in_plugin else None,
        site.evidence,
        # A script may go on after one of its programs has died, and fail for another reason.
        confidence="confirmed" if crash.is_command else "likely",
    )


def _hosts(
    run: Run, programs: Sequence[Program], machine: Target, scratch: _Scratch
) -> list[_Host]:
    """The programs that loaded or were given something, those with a failed load first."""
    found: dict[object, _Host] = {}
    for program in programs:
        met = traced_libraries(program, run, machine.files)
        files = files_named(program) or (_inline_code(program, scratch) if not found else [])
        if met or (files and is_python(program.executable or "")):
            # Workers and ranks do the same thing many times.
            statuses = frozenset((each.path, each.status) for each in met)
            key = (program.executable, statuses, tuple(files))
            found.setdefault(key, _Host(program, met, files))
    latest_first = list(found.values())[::-1] or [_Host(programs[0], [], files_named(programs[0]))]
    return sorted(
        latest_first,
        key=lambda host: (all(each.status == "loaded" for each in host.met), not host.met),
    )


def _inline_code(program: Program, scratch: _Scratch) -> list[str]:
    arguments = program.arguments
    flags = takewhile(lambda word: word.startswith("-"), arguments[1:-1])
    if not (is_python(program.executable or "") and "-c" in flags):
        return []
    code = os.fsencode(arguments[arguments.index("-c") + 1])
    path = scratch.file("command.py", code, say("the-code"))
    return [path] if path else []


def _case(host: _Host, machine: Target, scratch: _Scratch, cleanup: ExitStack, home: str) -> Case:
    program, target = host.program, machine
    image = machine.files.image(program.executable) if program.executable else None
    is_dynamic = bool(image and (image.interpreter or is_python(image.path)))
    if program.executable and (is_dynamic or (machine.windows and is_python(program.executable))):
        executable = os.path.abspath(program.executable)
        target = started_as(machine, executable, program.arguments[0], program.environ, os.getcwd())
    present = [each for each in host.met if each.status != "absent"]
    present.sort(key=lambda each: each.status == "loaded" and len(present) > _MOST_LIBRARIES)
    paths = [*(each.path for each in present[:_MOST_LIBRARIES]), *host.files]
    if os.getcwd() == home:
        paths = [
            path if path in scratch.names else path.removeprefix(f"{slashed(home)}/")
            for path in paths
        ]
    inputs = Inputs()
    with suppress(InputError):  # Nothing to check: the output is all that there is.
        inputs = read_inputs([path for path in paths if os.path.exists(path)], target.files)
    if askers := list(dict.fromkeys(filter(None, map(backend_that_asked, present)))):
        inputs.named_backends = askers
    plugins = [library.elf for library in inputs.libraries if library.elf]
    preloads = preloads_for(target, _residents(program, present), plugins).paths
    ops = tuple(dict.fromkeys(inputs.named_ops))
    return Case(inputs, target, Options(expected_ops=ops, preloads=preloads), cleanup)


def _residents(program: Program, met: Sequence[TracedLibrary]) -> Residents:
    """What the process held when a library failed to load, or else in the end."""
    if (trace := program.trace) is None:
        return Residents()
    failed = next((each.request for each in met if each.status != "loaded"), None)
    held = trace.held[: failed.held] if failed else trace.held
    shared = trace.shared[: failed.shared] if failed else trace.shared
    return Residents(*(list(filter(None, map(program.locate, paths))) for paths in (held, shared)))


def _going_further(
    case: Case, host: _Host, scratch: _Scratch, home: str, timeout: float | None
) -> Iterator[Skip]:
    """The `check` that loads these plugins as this program did."""
    inputs, target = case.inputs, case.target
    installed = {each.path for each in host.met if each.is_installed and each.status == "loaded"}
    groups = (inputs.libraries, inputs.models, inputs.artifacts)
    paths = [each.path for group in groups for each in group] + inputs.scripts
    paths = sorted(
        (each for each in paths if each not in scratch.names), key=installed.__contains__
    )
    if not paths:
        return
    while len(paths) > 1 and len(HERE.line(paths)) > _ROOM_FOR_PATHS:
        paths.pop()  # A longer command would be cut.
    words = ["opdoctor", "check", *(f"./{path}" if path[0] == "-" else path for path in paths)]
    words += ["--python", target.named_python] if target.named_python else []
    words += ["--host", target.named_host] if target.named_host else []
    words += [word for path in case.options.preloads for word in ("--preload", path)]
    words += ["--timeout", f"{timeout:g}"] if timeout else []
    settings = [
        (name, host.program.environ.get(name, ""))
        for name in _LOADING_VARIABLES
        if host.program.environ.get(name) != os.environ.get(name)
    ]
    command = HERE.line(words, settings)
    if os.getcwd() != home:
        command = HERE.in_folder(os.getcwd(), command)
    reason = _wording("not-loaded-again", command=command)
    yield Skip(NOT_LOADED_AGAIN, "registration", reason, undecided=False)


def _add_remarks(
    decided: Decided, traced: Traced, hosts: Sequence[_Host], met: Sequence[TracedLibrary]
) -> None:
    listed = sorted(met, key=lambda each: each.status == "loaded")[:_MOST_LIBRARIES]
    rows = [(0, say(f"status-{each.status}", path=each.path)) for each in listed]
    decided.details.append(Remark(say("command-ended", ending=traced.run.ending), rows))
    if traced.hindrance:
        reason = _wording("no-room-for-trace", reason=traced.hindrance)
        decided.add([Skip("not-traced", "load", reason)])
    elif hosts[0].program.trace is None:
        reason = _wording("windows-not-traced") if os.name == "nt" else say("not-traced")
        decided.add([Skip("not-traced", "load", reason)])
    elif met and all(each.status == "loaded" for each in met):
        decided.passed.append(Passed("load"))
    if len(hosts) > _MOST_HOSTS or any(len(each.met) > _MOST_LIBRARIES for each in hosts):
        reason = say("too-much-loaded", programs=_MOST_HOSTS, libraries=_MOST_LIBRARIES)
        decided.add([Skip("too-much-loaded", "file", reason)])
