"""`probe --keep`: leave the control kernel as a working example to start from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Remark
from opdoctor.probe.compiler import BuildError, Recipe
from opdoctor.shells import HERE

from . import say


class Example(NamedTuple):
    command: Sequence[str]
    """Runs the built kernel, from within the folder."""
    files: Mapping[str, bytes]
    programs: Sequence[Recipe] = ()
    """What `command` needs built, apart from the kernel."""


def python_example(
    case: Case, beside: str, files: Mapping[str, bytes] | None = None, *arguments: str
) -> Example:
    """From the `example.py.in` beside a backend's module."""
    python = case.target.python
    script = Path(beside).with_name("example.py.in").read_bytes()
    command = [python.command if python else "python3", "example.py", *arguments]
    return Example(command, {"example.py": script, **(files or {})})


def keep_example(
    case: Case, backend: Backend, recipe: Recipe, example: Example
) -> Iterator[Remark]:
    if case.options.keep is None:
        return
    folder = Path(case.options.keep, backend.name if len(case.backends) > 1 else "")
    folder.mkdir(exist_ok=True)
    recipes = (recipe, *example.programs)
    sources = {each.source_name: each.source.encode() for each in recipes}
    for name, content in {**sources, **example.files}.items():
        (folder / name).write_bytes(content)
    builds = [each.command(_compiler(case, each)) for each in recipes]
    build, run = (
        HERE.script(folder / "build", builds),
        HERE.script(folder / "run", [example.command]),
    )
    usage = say("kept-usage", build=build, run=run)
    yield Remark(say("kept", title=backend.title, folder=folder), [(0, usage)])


def _compiler(case: Case, recipe: Recipe) -> list[str]:
    try:
        return recipe.find_compiler(case.target.environ)
    except BuildError:  # The build reports it.
        return ["cc" if recipe.compiler_variable == "CC" else "c++"]
