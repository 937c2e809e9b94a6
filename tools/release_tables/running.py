"""Runs a probe on a release, for the facts that only running it shows."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

from .describing import Facts
from .index import File, linux_wheel
from .remote import members, opened

_installing = Lock()


def probed(files: list[File], wanted: str, probe: Path, *arguments: Path) -> Facts:
    """What the probe prints, with the wheel's members that match `wanted` on its path."""
    wheel, python = _runnable(files)
    with _installing:
        numpy = _numpy(python).name
    with TemporaryDirectory() as folder, opened(wheel) as archive:
        archive.extractall(folder, members(archive, wanted))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join((folder, numpy))}
        facts: Facts = json.loads(_run(python, probe, *arguments, environment=environment))
    return facts


def _runnable(files: list[File]) -> tuple[File, str]:
    for minor in (sys.version_info.minor, *range(8, 20)):
        wheel = linux_wheel([e for e in files if (f"cp3{minor}",) * 2 in e.interpreters])
        if wheel and (python := shutil.which(f"python3.{minor}")):
            return wheel, python
    raise OSError("no python3.N on PATH fits one of its wheels")


@cache
def _numpy(python: str) -> TemporaryDirectory[str]:
    """The older releases do not import beside NumPy 2."""
    folder = TemporaryDirectory()
    wanted = "numpy<2; python_version < '3.13'", "numpy; python_version >= '3.13'"
    _run(python, "-m", "pip", "install", "--no-compile", "--target", folder.name, *wanted)
    return folder


def _run(*command: str | Path, environment: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(done.stderr.strip().rpartition("\n")[2] or f"status {done.returncode}")
    return done.stdout
