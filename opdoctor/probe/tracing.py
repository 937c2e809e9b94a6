"""See what a command's processes load, and in what surroundings.

The loader's own trace needs no compiler and adds no code to the program, as LD_AUDIT would. It
lacks the environment and the working directory, which are read from each process while it runs.
"""

from __future__ import annotations

import errno
import os
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import psutil

from ..errors import HinderedError
from ..formats.files import slashed
from ..formats.loader_trace import CATEGORIES, Trace, read_traces
from ..privacy import remember
from .children import Run
from .scratch import temporary_root
from .suspects import Crash, Suspects

if sys.platform == "win32":
    from .windows_command import run_command
else:
    import resource

    from .command import run_command

_SECONDS_BETWEEN_LOOKS = 0.005
_ROOM_TO_START, _ROOM_LEFT = 8 << 20, 1 << 16
_TRACING = {"LD_DEBUG", "LD_DEBUG_OUTPUT"}


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    executable: str | None
    environ: Mapping[str, str]
    folders: Sequence[str]
    """The working directories that it may have had, the latest first."""
    trace: Trace | None = None

    def locate(self, path: str) -> str | None:
        """The absolute path, if anything is there."""
        places = (os.path.join(folder, path.removeprefix("./")) for folder in self.folders)
        return next(map(slashed, filter(os.path.lexists, places)), None)


class Traced(NamedTuple):
    run: Run
    programs: list[Program]
    """In the order of their start, or the command alone if none left a trace."""
    lost_output: OSError | None = None
    hindrance: str | None = None
    """Why no trace could be kept."""
    crashes: Sequence[Crash] = ()


def run_traced(command: Sequence[str]) -> Traced:
    """Raises `OSError` if the command cannot be started."""
    environ = psutil.Process().environ()  # As it was before Python added LC_CTYPE.
    remember(environ, command)
    folders = []
    with suppress(FileNotFoundError):  # A command may do without a working directory.
        folders.append(os.getcwd())
    first = Program(command, shutil.which(command[0]), environ, folders)
    if sys.platform == "win32":  # Its loader writes a trace only for a debugger.
        run, lost = run_command(command, environ)
        return Traced(run, [first], lost)
    try:
        observer = _Observer(_trace_folder(), suspects := Suspects(first.executable, environ))
    except (OSError, HinderedError) as error:
        run, lost = run_command(command, environ)
        reason = error.message if isinstance(error, HinderedError) else error.strerror
        return Traced(run, [first], lost, reason)
    # A loader that cannot create its file writes to stdout, so every user must be able to.
    with suppress(OSError):
        observer.folder.chmod(0o1733)
    tracing = {"LD_DEBUG": CATEGORIES, "LD_DEBUG_OUTPUT": observer.prefix}
    observer.start()
    try:
        try:
            with suspects.stopping_last():
                run, lost = run_command(command, environ | tracing, suspects.spawn)
        finally:
            observer.stop()
        try:
            # A trace that is cut short would read as a load that never finished.
            _require_room(str(observer.folder), _ROOM_LEFT)
            return Traced(
                run, list(observer.programs(first)) or [first], lost, None, suspects.crashes
            )
        except OSError as error:
            return Traced(run, [first], lost, error.strerror)
    finally:
        observer.clean_up()


def _trace_folder() -> Path:
    # The loader's write past this limit would kill the command.
    if 0 <= resource.getrlimit(resource.RLIMIT_FSIZE)[0] < _ROOM_TO_START:
        raise OSError(errno.EFBIG, "ulimit -f")
    _require_room(root := temporary_root(), _ROOM_TO_START)
    return Path(tempfile.mkdtemp(prefix="opdoctor-run-", dir=root))


def _require_room(folder: str, size: int) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < size:  # Some file systems have no size.
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class _Observer(threading.Thread):
    def __init__(self, folder: Path, suspects: Suspects) -> None:
        super().__init__(daemon=True)
        self.folder, self.prefix = folder, str(folder / "trace")
        self._suspects = suspects
        self._stopping = threading.Event()
        self._seen: dict[tuple[int, str], Program] = {}

    def run(self) -> None:
        sizes: dict[int, int] = {}
        pause = 0.0
        while not self._stopping.wait(max(_SECONDS_BETWEEN_LOOKS, pause)):
            start = time.thread_time()
            with suppress(OSError):
                for pid, status in self._files():
                    if sizes.get(pid) != status.st_size:
                        sizes[pid] = status.st_size
                        self._look_at(pid)
            pause = 20 * (time.thread_time() - start)  # A build leaves thousands of files.

    def stop(self) -> None:
        self._stopping.set()
        self.join()
        for program in self._seen.values():
            remember(program.environ, program.arguments)

    def programs(self, first: Program) -> Iterator[Program]:
        for pid, _ in self._files():
            with open(f"{self.prefix}.{pid}", errors="surrogateescape") as lines:
                traces = read_traces(lines)
            for trace in traces:
                seen = self._seen.get((pid, trace.program)) or _too_brief_to_see(trace, first)
                folders = list(dict.fromkeys((*seen.folders, *first.folders)))
                yield replace(seen, folders=folders, trace=trace)

    def clean_up(self) -> None:
        """The empty folder stays for what still runs in the background."""
        environs = (each.info["environ"] or {} for each in psutil.process_iter(["environ"]))
        if any(each.get("LD_DEBUG_OUTPUT") == self.prefix for each in environs):
            with suppress(OSError):
                for file in self.folder.iterdir():
                    file.unlink(missing_ok=True)
        else:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _files(self) -> list[tuple[int, os.stat_result]]:
        """Only this user's: another's trace must not choose what is read."""
        with suppress(FileNotFoundError), os.scandir(self.folder) as entries:
            found = (
                (each.name.removeprefix("trace."), each.stat(follow_symlinks=False))
                for each in entries
            )
            return sorted(
                (int(pid), status)
                for pid, status in found
                if pid.isdecimal() and status.st_uid == os.geteuid()
            )
        return []

    def _look_at(self, pid: int) -> None:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            arguments, environ, folder = process.cmdline(), process.environ(), process.cwd()
            executable = process.exe()
            # Otherwise it ended, or executed another program, between two of these questions.
            if arguments and "LD_DEBUG" in environ and process.cmdline() == arguments:
                environ = {name: environ[name] for name in environ.keys() - _TRACING}
                before = self._seen.get((pid, arguments[0]))
                folders = list(dict.fromkeys((folder, *(before.folders if before else ()))))
                self._seen[pid, arguments[0]] = Program(arguments, executable, environ, folders)
                self._suspects.seen(pid, executable, environ)


def _too_brief_to_see(trace: Trace, first: Program) -> Program:
    """Taken to be like the command, but for what its trace shows."""
    environ = {name: value for name, value in first.environ.items() if name != "LD_LIBRARY_PATH"}
    if folders := list(filter(os.path.isdir, trace.library_path)):
        environ["LD_LIBRARY_PATH"] = ":".join(folders)
    arguments = first.arguments if trace.program == first.arguments[0] else [trace.program]
    return Program(arguments, shutil.which(trace.program), environ, first.folders)
