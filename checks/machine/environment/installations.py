"""For `opdoctor env`: Pythons, runtimes and packages, and a runtime that is installed twice."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import islice

from opdoctor.diagnosis.backend import Backend, Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.survey import Section
from opdoctor.formats.files import matching
from opdoctor.target.distributions import distribution_holding, installed
from opdoctor.target.python import Python, read_python
from opdoctor.text import Text, some

from ...knowledge.versions import dotted
from . import say
from .machine import located


def describe_pythons(case: Case) -> Iterator[Section]:
    target = case.target
    pythons = [target.python] if target.python else []
    for folder in filter(None, target.environ.get("PATH", "").split(os.pathsep)):
        for command in filter(os.path.isfile, [os.path.join(folder, "python3")]):
            python = read_python(command, target.environ, target.files)
            if python.version and _identity(python) not in map(_identity, pythons):
                pythons.append(python)
    rows = [located("Python", dotted(each.version), each.command) for each in pythons]
    yield Section(
        say("title-pythons"),
        [say("examined", python=row) for row in rows[:1]] + rows[1:],
        {"pythons": [{"version": dotted(each.version), "path": each.command} for each in pythons]},
    )


def describe_runtimes(case: Case) -> Iterator[Section]:
    rows = []
    for backend, runtime in _runtimes(case):
        build = runtime.distribution or (" ".join(runtime.toolkit) if runtime.toolkit else None)
        version = f"{runtime.version or ''} ({build.strip()})" if build else runtime.version
        rows.append(located(backend.title, version, runtime.location))
    yield Section(say("title-runtimes"), rows, {})  # The JSON's `target` has them.


def describe_packages(case: Case) -> Iterator[Section]:
    python, wanted = case.target.python, re.compile("|".join(say.tables["packages"].split()))
    versions = {
        name: each.version
        for name, each in sorted(installed(python).items() if python else ())
        if wanted.fullmatch(name)
    }
    names = [f"{name} {version}" for name, version in versions.items()]
    rows = [say("items", items=names)] if names else []
    yield Section(say("title-packages"), rows, {"packages": versions})


def check_copies(case: Case) -> Iterator[Finding]:
    python = case.target.python
    for backend, runtime in _runtimes(case):
        faults = [*_rival_libraries(case, backend)]
        if python and runtime.is_python_package:
            faults += _hidden_packages(python, runtime)
        for evidence, fix in faults:
            yield Finding(
                "shadowed-library",
                "dependencies",
                say("installed-twice", title=backend.title),
                fix,
                backend.name,
                evidence=(evidence,),
                severity="warning",
                backend=backend.name,
            )


def _runtimes(case: Case) -> list[tuple[Backend, Runtime]]:
    return [(each, runtime) for each in case.backends if (runtime := case.runtime(each))]


def _identity(python: Python) -> tuple[str, str | None]:
    """Virtual environments share their executable."""
    prefix = os.path.dirname(os.path.dirname(python.command))
    is_virtual = os.path.isfile(f"{prefix}/pyvenv.cfg")
    return python.executable, os.path.realpath(prefix) if is_virtual else None


def _hidden_packages(python: Python, runtime: Runtime) -> Iterator[tuple[Text, Fix]]:
    folders = (f"{site}/{os.path.basename(runtime.location)}" for site in python.search_path)
    copies = _distinct([each for each in folders if os.path.isfile(f"{each}/__init__.py")])
    # Between installed distributions, the checks of each package know more.
    if len(copies) > 1 and not all(distribution_holding(f"{each}/__init__.py") for each in copies):
        yield (
            say("first-wins", used=copies[0], hidden=some(copies[1:])),
            Fix(say("fix-one-package")),
        )


def _rival_libraries(case: Case, backend: Backend) -> Iterator[tuple[Text, Fix]]:
    by_name: dict[str, list[str]] = {}
    for folder in filter(None, case.target.environ.get("LD_LIBRARY_PATH", "").split(":")):
        for path in matching(folder, "lib*.so*"):
            name = os.path.basename(path)
            image = case.target.files.image(path) if backend.provides(name) else None
            if image and image.soname == name:
                by_name.setdefault(name, []).append(path)
    rivals = (copies for paths in by_name.values() if len(copies := _distinct(paths)) > 1)
    for copies in islice(rivals, 1):
        yield say("first-wins", used=copies[0], hidden=some(copies[1:])), Fix(say("fix-one-folder"))


def _distinct(paths: list[str]) -> list[str]:
    return list(dict.fromkeys(map(os.path.realpath, paths)))
