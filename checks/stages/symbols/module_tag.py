"""An extension module whose file name is for another Python."""

from __future__ import annotations

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix
from opdoctor.target.python import Python

from ...knowledge.marks import python_in_name
from ..dependencies.link import DllLink, Link
from . import say

_FIRST_WITH_ABI3T = (3, 15)
_ONLY_FREE_THREADED = (b"_Py_DecRefShared", b"_Py_MergeZeroLocalRefcount")
_ONLY_IN_DEBUG_BUILDS = b"_Py_NegativeRefcount"


def other_python_module(case: Case, link: Link | DllLink) -> Finding | None:
    """Such a file may pass dlopen, but `import` never looks at it."""
    library, python = link.library, case.target.python
    if not (link.on_target and python and python.version) or case.target.named_host:
        return None
    if not library.is_python_module:
        return None
    confidence: Confidence = "confirmed"
    if built := _other_python(link, python):
        message = say("other-python", name=library.name, built=built, version=python.flavour)
        evidence = say("import-skips-it")
    elif _needs_gil(link, python):
        message = say("needs-gil", name=library.name, version=python.flavour)
        evidence, confidence = say("layout-differs"), "likely"
    else:
        return None
    backend = case.recognised_backend(library)
    marks = backend.registration_marks if backend else ()
    is_plugin = bool(backend and (not marks or library.imports_any(*marks)))
    return Finding(
        "python-version-mismatch",
        "load",
        message,
        Fix(say("fix-python", python=case.target.python_command)),
        library.name,
        library.path,
        (evidence,),
        # A runtime loads its plugins by path, whatever they are called.
        severity="warning" if is_plugin else "error",
        confidence=confidence,
    )


def _other_python(link: Link | DllLink, python: Python) -> str | None:
    if ".abi3t." in link.library.name and python.version < _FIRST_WITH_ABI3T:
        return "3.15+"
    built = python_in_name(link.library.name)
    if built == f"{python.flavour}d":
        # A debug build imports the ordinary modules too, and its file name need not show it.
        images = (each.image for each in link.opening.process.objects)
        return None if any(each.exports(_ONLY_IN_DEBUG_BUILDS) for each in images) else built
    return None if built == python.flavour else built


def _needs_gil(link: Link | DllLink, python: Python) -> bool:
    library = link.library
    is_abi3 = ".abi3." in library.name and not library.imports_any(*_ONLY_FREE_THREADED)
    return is_abi3 and python.is_free_threaded
