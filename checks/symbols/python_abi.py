"""Extension modules that were built for another Python."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.formats.binary import Import
from opdoctor.formats.files import decoded

from ..linking.link import Link
from . import say
from .cause import Cause
from .scene import Scene

_MODULE_TAG = re.compile(r"\.cpython-(\d)(\d+)")


def is_python_symbol(name: bytes) -> bool:
    return re.match(rb"_?Py[A-Z_]", name) is not None


def from_python(scene: Scene, imports: list[Import]) -> Cause | None:
    target, symbol = scene.case.target, decoded(imports[0].name)
    hosts_python = any(binary.exports(b"Py_Initialize") for binary in scene.linked)
    if target.named_host and not hosts_python:
        message, fix = (
            say("needs-python", name=scene.name, symbol=symbol),
            Fix(say("fix-needs-python")),
        )
        return Cause("missing-link-library", None, message, (), fix)
    if not hosts_python or target.python is None:
        return None
    version = ".".join(map(str, target.python.version[:2]))
    tag = _MODULE_TAG.search(scene.name)
    return Cause(
        "python-version-mismatch",
        None,
        say("python-lacks", name=scene.name, symbol=symbol, version=version),
        (say("module-tag", built=f"{tag[1]}.{tag[2]}"),) if tag else (),
        Fix(say("fix-python", python=target.python.command)),
    )


def check_module_tag(case: Case, link: Link) -> Iterator[Finding]:
    """Such a file may pass dlopen, but `import` never looks at it."""
    library, python = link.library, case.target.python
    tag = _MODULE_TAG.search(library.name)
    if not (tag and link.on_target and python and python.version) or case.target.named_host:
        return
    is_module = any(link.opening.root.image.exports_containing(b"PyInit_"))
    if is_module and (int(tag[1]), int(tag[2])) != python.version[:2]:
        version = ".".join(map(str, python.version[:2]))
        yield Finding(
            "python-version-mismatch",
            "load",
            say("other-python", name=library.name, built=f"{tag[1]}.{tag[2]}", version=version),
            Fix(say("fix-python", python=python.command)),
            library.name,
            library.path,
            (say("import-skips-it"),),
            # A runtime loads its plugins by path, whatever they are called.
            severity="warning" if case.recognised_backend(library) else "error",
        )
