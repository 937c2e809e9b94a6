"""A process as the host: its program, its environment and the libraries that it holds."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import psutil

from ..errors import InputError
from ..privacy import remember
from ..text import Catalogue, say
from .link_map import global_scope
from .python import is_python
from .target import Target

_SEARCH_PATHS = ("LD_LIBRARY_PATH", "PYTHONPATH", "PATH")


class Residents(NamedTuple):
    """The libraries in a process, by path."""

    loaded: Sequence[str] = ()
    shared: Sequence[str] | None = ()
    """Those in the global scope, in its order. None if that could not be seen."""


def as_hosted_by(pid: int, machine: Target) -> tuple[Target, Residents]:
    if machine.named_python or machine.named_host or machine.files.sysroot or not machine.exists:
        raise InputError(say("pid-conflict"))
    if machine.windows:
        raise InputError(Catalogue(__file__, "messages.toml")("pid-needs-linux"))
    if pid <= 0:
        raise InputError(say("bad-value", name="--pid", value=pid))
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.ZombieProcess(pid)
        # A probe would run that user's program and LD_PRELOAD with this user's rights.
        if machine.runs_code and process.uids().effective != os.geteuid():
            raise InputError(say("pid-foreign", pid=pid, user=process.username()))
        if not os.path.samefile(f"/proc/{pid}/root", "/"):
            raise InputError(say("pid-elsewhere", pid=pid))
        executable, name = process.exe(), next(iter(process.cmdline()), "")
        environ, folder = process.environ(), process.cwd()
        remember(environ, process.cmdline())
        mapped = [region.path for region in process.memory_maps()]
    except psutil.ZombieProcess:
        raise InputError(say("pid-zombie", pid=pid)) from None
    except (psutil.AccessDenied, PermissionError):
        raise InputError(say("pid-denied", pid=pid)) from None
    except (psutil.NoSuchProcess, FileNotFoundError, OverflowError):
        raise InputError(say("pid-missing", pid=pid)) from None
    program = machine.files.image(executable)
    if not (program and program.interpreter):
        raise InputError(say("pid-not-dynamic", pid=pid, path=executable))
    loaded = [
        path
        for path in mapped
        if path != executable and not path.startswith("/dev/") and machine.files.image(path)
    ]
    target = started_as(machine, executable, name, environ, folder)
    return target, Residents(loaded, global_scope(pid, program, folder))


def started_as(
    machine: Target, executable: str, name: str, environ: Mapping[str, str], folder: str
) -> Target:
    """The target for a program that was started under `name`, its argv[0], in `folder`."""
    if machine.windows:
        python, host = (executable, None) if is_python(executable) else (None, executable)
        return replace(machine, environ=environ, named_python=python, named_host=host)
    environ = _anchored(environ, folder)
    if not is_python(executable):
        return replace(machine, environ=environ, named_host=executable)
    # Only the name shows a virtual environment, unless the program has rewritten its title.
    spellings = (
        os.path.join(folder, name) if os.sep in name else None,
        shutil.which(name, path=environ.get("PATH")),
        f"{environ.get('VIRTUAL_ENV')}/bin/python",
    )
    real = os.path.realpath(executable)
    python = next((path for path in spellings if path and os.path.realpath(path) == real), real)
    return replace(machine, environ=environ, named_python=python)


def _anchored(environ: Mapping[str, str], folder: str) -> dict[str, str]:
    """Probes run in another working directory, so relative paths are made absolute."""

    def absolute(entry: str) -> str:
        return entry if entry.startswith(("/", "$")) else os.path.normpath(f"{folder}/{entry}")

    anchored = dict(environ)
    for name in filter(environ.get, _SEARCH_PATHS):
        anchored[name] = ":".join(map(absolute, environ[name].split(":")))
    if preloads := environ.get("LD_PRELOAD"):
        anchored["LD_PRELOAD"] = re.sub(
            r"[^:\s]*/[^:\s]*", lambda path: absolute(path[0]), preloads
        )
    return anchored
