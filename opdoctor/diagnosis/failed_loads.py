"""What the loader's trace alone says of a library that a command did not load."""

from __future__ import annotations

from ..probe.children import Run
from ..text import Catalogue, say, shell_word
from .findings import Finding, Fix, Skip
from .registry import rule_named
from .traced_libraries import TracedLibrary

_wording = Catalogue(__file__, "messages.toml")


def failed_load(library: TracedLibrary, run: Run, crash: Finding | None) -> Finding | Skip:
    if library.status == "absent":
        return _absent(library, run)
    if library.status == "refused" or (library.is_installed and not run.status):
        reason = say("refusal-not-explained", path=library.path)
        return Skip("failure-not-explained", "load", reason)
    during = say("ended-while-loading", name=library.name, ending=run.ending)
    if not run.status:
        during = _wording("child-ended-while-loading", name=library.name)
    fix, evidence = Fix(rule_named("crash-on-load").fix), crash.evidence if crash else ()
    if crash:
        fix = Fix(Catalogue(__file__, "crash_messages.toml")("fix-crash-on-load"))
    return Finding(
        "crash-on-load",
        "load",
        during,
        fix,
        library.name,
        library.path,
        evidence,
        confidence="likely",
    )


def _absent(library: TracedLibrary, run: Run) -> Finding:
    """One with a bare name is kept only if it lies in the working directory."""
    loader_says = f"{library.path}: cannot open shared object file"
    has_failed = (library.name if run.status else loader_says) in run.output
    is_bare = library.path == library.name
    return Finding(
        "dependency-not-found",
        "dependencies",
        say("opened-by-bare-name" if is_bare else "opened-in-vain", path=library.path),
        Fix(say("fix-bare-name" if is_bare else "fix-opened-path", path=shell_word(library.path))),
        library.name,
        severity="error" if has_failed else "warning" if is_bare else "note",
    )
