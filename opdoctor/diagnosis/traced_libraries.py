"""Of all that a program loaded or was given, what is worth a diagnosis."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..formats.identify import LIBRARY_NAME, identify
from ..formats.loader_trace import Request
from ..probe.children import Run
from ..probe.tracing import Program
from ..target.files import Files
from ..target.python import is_python
from .backend import Backend
from .inputs import Library
from .registry import backends

LoadStatus = Literal["loaded", "refused", "unfinished", "absent"]

_WINDOWS_PATH = (
    r"""(?:\b[A-Za-z]:\\[^'"\n:*?<>|]{0,400}?|[\w.-]{1,200}\\[\w.\\+-]{0,400})"""
    r"\.\w{2,5}(?![\w.\\-])"
)
TRACEBACK = "Traceback (most recent call last)"
_INSTALLED = re.compile(
    r"/(site-packages|dist-packages|lib-dynload|libexec|lib/gcc)/|^(/usr(/local)?)?/lib(64)?/"
)


class TracedLibrary(NamedTuple):
    path: str
    """Absolute, or as it was asked for if it is absent."""
    status: LoadStatus
    """`unfinished`: the process ended inside its constructors."""
    is_installed: bool
    """It came with a package or the system, and is not one of the user's own files."""
    request: Request | None = None

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def traced_libraries(program: Program, run: Run, files: Files) -> list[TracedLibrary]:
    """The user's own libraries, any runtime's plugins, and whatever the output complains of."""

    def is_wanted(each: TracedLibrary) -> bool:
        if each.status != "loaded" and _is_blamed(each, run):
            return True
        if belongs_to_a_runtime(each.path):
            return False
        if each.request and not each.is_installed:
            return each.status != "absent" or _was_missed(each, program, run)
        image = files.image(each.path) if each.status != "absent" else None
        library = Library(each.path, each.path, image)
        return bool(image) and any(backend.recognises(library) for backend in backends().values())

    met = {each.path: each for each in _libraries_met(program)}
    loaded = {each.name for each in met.values() if each.status == "loaded"}
    return [
        each
        for each in met.values()
        if not (each.status == "absent" and each.name in loaded) and is_wanted(each)
    ]


def files_named(program: Program) -> list[str]:
    """The scripts and models among its arguments, and the libraries if it left no trace."""
    words = (word.partition("=")[2] if word[:1] == "-" else word for word in program.arguments[1:])
    paths = filter(None, map(program.locate, filter(None, words)))
    return [path for path in paths if _is_an_input(path, program)]


def models_in_error(program: Program, run: Run) -> list[str]:
    """Those that the last traceback, or a failed command's last lines, name.

    Without a trace, also the libraries that they name.
    """
    _, found, traceback = run.output.rpartition(TRACEBACK)
    error = traceback if found else "\n".join(run.output.strip().splitlines()[-5:])
    suffixes = (".onnx", *(suffix for each in backends().values() for suffix in each.suffixes))
    suffixes += (".dll", ".pyd") * (program.trace is None)
    spelt = [*re.findall(r"[\w./+-]+", error), *re.findall(_WINDOWS_PATH, error)]
    words = dict.fromkeys(spelt if run.status or found else ())
    paths = dict.fromkeys(program.locate(word) for word in words if word.lower().endswith(suffixes))
    return [path for path in paths if path and _is_an_input(path, program)]


def never_started(programs: Iterable[Program]) -> list[str]:
    """The programs for which the loader looked for a library in vain."""
    traces = (each.trace for each in programs if each.trace)
    return [each.program for each in traces if each.lacks_a_library]


def backend_that_asked(library: TracedLibrary) -> Backend | None:
    """The runtime whose own code opened the library, which shows what it is meant for."""
    caller = library.request.requester if library.request else ""
    return next((each for each in backends().values() if _is_part_of(each, caller)), None)


def _is_an_input(path: str, program: Program) -> bool:
    try:
        identity = identify(path)
    except OSError:
        return False
    if path.endswith(".py"):
        return identity.kind == "text" and is_python(program.executable or "")
    if LIBRARY_NAME.search(path) or path.lower().endswith((".dll", ".pyd")):
        return program.trace is None
    is_claimed = any(each.claims(path, identity) for each in backends().values())
    return is_claimed or identity.kind == "onnx"


def _libraries_met(program: Program) -> Iterator[TracedLibrary]:
    if (trace := program.trace) is None:
        return
    held, opened = (
        {os.path.realpath(path) for path in map(program.locate, paths) if path}
        for paths in (trace.held, trace.opened)
    )
    executable = program.executable or ""
    beside_python = f"{os.path.dirname(os.path.dirname(executable))}/lib/"

    def is_installed(path: str) -> bool:
        is_pythons = is_python(executable) and path.startswith(beside_python)
        return is_pythons or bool(_INSTALLED.search(path))

    for path in filter(None, map(program.locate, trace.linked if trace.started else ())):
        if not is_installed(path):
            yield TracedLibrary(path, "loaded", is_installed=False)
    for request in trace.dlopens:
        spellings = [request.mapped] if request.mapped else request.tried[::-1] or [request.name]
        if (found := next(filter(None, map(program.locate, spellings)), None)) is None:
            if not request.mapped:  # Else it was there, and has been removed since.
                yield TracedLibrary(request.name, "absent", is_installed(request.name), request)
            continue
        real = os.path.realpath(found)
        status: LoadStatus = (
            "loaded" if real in opened else "unfinished" if real in held else "refused"
        )
        if not request.mapped and real in held:
            status = "loaded"  # Another name for one that it had already.
        yield TracedLibrary(found, status, is_installed(found), request)


def _was_missed(absent: TracedLibrary, program: Program, run: Run) -> bool:
    """Programs try many optional libraries, though seldom in the working directory."""
    if absent.path == absent.name:
        return bool(program.locate(absent.name))
    is_local = not os.path.isabs(absent.path) or os.path.dirname(absent.path) in program.folders
    return is_local or absent.path in run.output


def _is_blamed(library: TracedLibrary, run: Run) -> bool:
    return library.status == "unfinished" or (
        library.status == "refused" and library.name in run.output
    )


def belongs_to_a_runtime(path: str) -> bool:
    return any(_is_part_of(backend, path) for backend in backends().values())


def _is_part_of(backend: Backend, path: str) -> bool:
    package = re.search(r"-packages/(\w+)/", path)
    if package and package[1] in (backend.name, *backend.distributions):
        return True
    return backend.provides(os.path.basename(path))
