"""Imports from Python's C interface that the host does not have."""

from __future__ import annotations

import re

from opdoctor.diagnosis.findings import Fix
from opdoctor.formats.binary import Import
from opdoctor.formats.files import decoded

from ...knowledge.marks import python_in_name
from . import say
from .cause import Cause
from .search import SymbolSearch


def is_python_symbol(name: bytes) -> bool:
    return re.match(rb"_?Py[A-Z_]", name) is not None


def from_python(search: SymbolSearch, imports: list[Import]) -> Cause | None:
    target, symbol = search.case.target, decoded(imports[0].name)
    hosts_python = any(binary.exports(b"Py_Initialize") for binary in search.linked)
    if target.named_host and not hosts_python:
        message = say("needs-python", name=search.name, symbol=symbol)
        return Cause("missing-link-library", None, message, (), Fix(say("fix-needs-python")))
    if not hosts_python or target.python is None:
        return None
    built = python_in_name(search.name)
    return Cause(
        "python-version-mismatch",
        None,
        say("python-lacks", name=search.name, symbol=symbol, version=target.python.flavour),
        (say("module-tag", built=built),) if built else (),
        Fix(say("fix-python", python=target.python_command)),
    )
