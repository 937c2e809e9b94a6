"""Start a child in the target's Python or host program, prepared as that host would be."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import cast

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.registry import backends
from opdoctor.formats.files import encoded
from opdoctor.probe.children import Run, not_started, run_child, run_script
from opdoctor.probe.compiler import BuildError, Recipe, build
from opdoctor.text import Text

from ..dependencies.binding import is_lazy
from ..dependencies.link import DllLink, plugin_link
from . import say

_HERE = Path(__file__).parent


def run_probe(
    case: Case,
    script: Path,
    plugins: Sequence[Library],
    request: Mapping[str, object],
    doing: Text,
    changes: Mapping[str, str] | None = None,
    without: Collection[str] = (),
) -> Run:
    """Run a script in the target's Python, telling it how the host prepares for these plugins."""
    found = [link for each in plugins if (link := plugin_link(case, each))]
    runtimes = list(filter(None, map(case.runtime_of, plugins)))
    dlls = [link for link in found if isinstance(link, DllLink)]
    added = [each for link in dlls for each in link.dll_folders]
    added += cast("Sequence[str]", request.get("dll_folders", ()))
    windows = {
        "dll_folders": [os.path.abspath(x) for x in dict.fromkeys(added) if os.path.isdir(x)],
        "altered": [link.library.location for link in dlls if link.is_altered],
    }
    host = {
        "import": [
            *sorted({name for link in found for name in link.imported_first.values()}),
            *(name for name in case.options.imports if name not in without),
        ],
        "path": _import_path(case),
        "preload_globally": [
            *dict.fromkeys(path for runtime in runtimes for path in runtime.shared),
            *case.options.preloads,
        ],
        "preload": list(dict.fromkeys(path for runtime in runtimes for path in runtime.preloaded)),
        "lazy": any(is_lazy(case, each) for each in plugins),
        "plugins": [library.location for library in plugins],
        "init": {library.location: init_symbols(case, library) for library in plugins},
    }
    return run_in_python(case, script, {**host, **request, **windows}, doing, changes)


def run_in_python(
    case: Case,
    script: Path,
    request: Mapping[str, object],
    doing: Text,
    changes: Mapping[str, str] | None = None,
) -> Run:
    """Any script that may import a runtime."""
    if (python := case.target.python) is None:
        return not_started(say("no-python"))
    _leave_home_as_found(case.environment or case)
    environ = {**case.target.environ, **(changes or {})}
    return run_script(python.command, script, request, environ, case.options.timeout, doing)


@fact
def _leave_home_as_found(case: Case) -> None:
    """Any probe may import a runtime, through a package. Only a new and empty folder goes."""

    def remove(folder: Path) -> None:
        with suppress(OSError):
            folder.rmdir()

    home = os.path.expanduser("~")
    for name in (name for each in backends().values() for name in each.made_in_home):
        for part in (*reversed(Path(name).parents[:-1]), Path(name)):
            if not os.path.lexists(folder := Path(home, part)):
                case.cleanup.callback(remove, folder)


def _import_path(case: Case) -> list[str]:
    """What comes before Python's own path: the packages given, then as with `python -c`."""
    roots = [
        package.root
        for package in case.inputs.packages
        if not package.is_installed_in(case.target.python)
    ]
    return [*roots, *([os.getcwd()] if case.options.imports else [])]


def init_symbols(case: Case, library: Library) -> list[str]:
    image = library.elf
    return [
        name
        for name in case.options.init_symbols
        if (image and image.symbols.is_function(encoded(name)))
        or (library.pe and library.pe.exports(encoded(name)))
    ]


def load_in_host(
    case: Case, library: Library, path: str, environ: Mapping[str, str], doing: Text
) -> Run | Text:
    host, system = case.target.host, case.target.system
    assert host and system and system.loader
    source = (_HERE / "host_probe.c").read_text(encoding="utf-8")
    try:
        helper = build(
            Recipe("host_probe.c", source, "host_probe.so", (), ("-ldl",)), environ, case.scratch
        )
    except BuildError as error:
        return say("host-needs-compiler", reason=error.reason)
    with tempfile.TemporaryDirectory(dir=case.scratch) as folder:
        events, preloaded = Path(folder, "events"), os.path.join(folder, "probe.so")
        os.symlink(helper, preloaded)
        environ = {
            **environ,
            "LD_PRELOAD": ":".join(
                (preloaded, environ.get("LD_PRELOAD", ""), *case.options.preloads)
            ),
            "OPDOCTOR_EVENTS": str(events),
            "OPDOCTOR_PLUGIN": path,
            "OPDOCTOR_INIT": " ".join(init_symbols(case, library)),
        }
        if is_lazy(case, library):
            environ["OPDOCTOR_LAZY"] = "1"
        # If the helper did not load, the host's own main would run: list its libraries first.
        listing = run_child([system.loader, "--list", host.path], environ, doing)
        if listing.status != 0 or f"{preloaded} (0x" not in listing.output:
            return say("host-not-entered", reason=listing.failure)
        return run_child([system.loader, host.path], environ, doing, case.options.timeout, events)
