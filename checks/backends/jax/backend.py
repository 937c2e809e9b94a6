"""How to recognise FFI handlers and PJRT plugins, and where jaxlib is."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Backend, Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import Text

from . import say

if TYPE_CHECKING:
    from opdoctor.formats.binary import Import
    from opdoctor.probe.children import Run

FFI_MARK, PJRT_ENTRY = b"XLA_FFI_CallFrame\0", b"GetPjrtApi"
_GET_API = b"XLA_FFI_GetApi"
_IN_XLA_ITSELF = b"must provide an execute implementation"
_MOST_SEARCHED = 32 << 20


def holds(library: Library, text: bytes) -> bool:
    """Among its constants. Those of a whole framework are too many to search on every run."""
    if library.binary is None:
        return False
    data = library.binary.data
    span = library.elf.sections.get(".rodata") if library.elf else None
    span = span or range(len(data))
    return len(span) <= _MOST_SEARCHED and data.find(text, span.start, span.stop) >= 0


def is_pjrt_plugin(library: Library) -> bool:
    return bool(library.binary and library.binary.exports(PJRT_ENTRY))


class Jax(Backend):
    name = "jax"
    title = "JAX"
    distributions = ("jaxlib",)
    front_ends = ("jax",)
    has_model_files = False
    registration_marks = (PJRT_ENTRY, b"N3xla3ffi7Handler")

    def recognises(self, library: Library) -> bool:
        names = (library.name, *(library.binary.needed if library.binary else ()))
        if any(name.startswith(("libtensorflow", "libtorch", "_pywrap")) for name in names):
            return False  # Those frameworks use XLA too.
        has_handlers = holds(library, FFI_MARK) and not holds(library, _IN_XLA_ITSELF)
        return has_handlers or is_pjrt_plugin(library)

    def find_runtime(self, case: Case) -> Runtime | None:
        from opdoctor.target.distributions import distributions_in

        python = None if case.target.named_host else case.target.python
        if not (found := python.find("jaxlib/__init__.py") if python else []):
            return None
        folder = os.path.dirname(found[0])
        wheels = distributions_in(os.path.dirname(folder))
        return Runtime(
            next((each.version for each in wheels if each.name == "jaxlib"), None), folder
        )

    def release_suffices(self, case: Case) -> bool:
        from .versions import are_comparable

        return are_comparable(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def explain_imports(
        self, case: Case, library: Library, unbound: Sequence[Import]
    ) -> tuple[Finding, Collection[Import]] | None:
        if not (wanted := [each for each in unbound if each.name == _GET_API]):
            return None
        message, fix = say("registers-itself", name=library.name), Fix(say("fix-registers-itself"))
        symbol = _GET_API.decode()
        finding = Finding(
            "api-does-not-exist",
            "symbols",
            message,
            fix,
            symbol,
            library.path,
            about=About((symbol,)),
        )
        return finding, wanted

    def fix_for_failed_start(self, run: Run) -> Text | None:
        is_skew = "jaxlib" in (run.error or "") and "version" in (run.error or "")
        return say("fix-one-release") if is_skew else None

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        assert runtime is not None
        return run_control(case, runtime)


BACKEND = Jax()
