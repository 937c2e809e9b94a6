"""The functions that a runtime, or `--init`, looks up by name."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Confidence, Finding, Fix
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Definition, Image
from opdoctor.formats.cxx_names import demangle, marks_of, parse_symbol
from opdoctor.formats.files import decoded, encoded
from opdoctor.text import Text, some

from ..dependencies.link import openings
from . import say
from .attempts import plugins_of

_MOST_EXPORTS_LISTED = 5000
# Larger files are frameworks, whose string tables are too long to search on every run.
_LARGEST_SEARCHED = 256 << 20
_SUGGESTIVE = re.compile("init|regist|entry|load|setup", re.IGNORECASE)


def check_entry_points(case: Case) -> Iterator[Finding]:
    for backend in case.backends:
        plugins = plugins_of(case, backend)
        # Beside a real plugin, a library with no trace of the entry point is just a library.
        for library in [each for each in plugins if backend.recognises(each)] or plugins:
            for name in backend.entry_points:
                if not offers(case, library, name):
                    assumed = not (case.options.backend or backend.recognises(library))
                    own = backend.explain_missing_entry_point(case, library)
                    yield own or _absent(
                        library, name, say("called-by", title=backend.title), assumed
                    )
    for name in case.options.init_symbols:
        if case.libraries and not any(offers(case, library, name) for library in case.libraries):
            library = next(
                (each for each in case.libraries if trace_of(each, name)), case.libraries[0]
            )
            yield _absent(library, name, say("called-by-init"), assumed=False)


def offers(case: Case, library: Library, name: str) -> bool:
    if opened := openings(case, library):
        return opened[0].offers(encoded(name))
    return bool(library.binary and library.binary.exports(encoded(name)))


def trace_of(library: Library, name: str) -> Definition | None:
    """The entry point in any form: exported, mangled or hidden."""
    binary, plain = library.binary, encoded(name)
    if binary is None:
        return None
    if binary.exports(plain):
        return Definition(plain, exported=True, strong=True)
    is_huge = len(binary.data) > _LARGEST_SEARCHED
    return None if is_huge else next(_mangled_or_hidden(binary, name), None)


def why_not_offered(name: str, trace: Definition | None) -> str:
    """The rule for a function that dlsym does not find, given its `trace_of`."""
    if trace is None:
        return "entry-point-missing"
    if trace.name != encoded(name):
        return "extern-c-mismatch"
    return "entry-point-signature" if trace.exported else "symbol-hidden"


def found_as(name: str, trace: Definition | None) -> list[Text]:
    """The evidence for a mangled one."""
    if trace is None or trace.name == encoded(name):
        return []
    return [say("entry-found-as", symbol=decoded(trace.name), name=demangle(trace.name))]


def not_offered(
    library: Library, name: str, fix: Text, *evidence: Text, confidence: Confidence = "confirmed"
) -> Finding:
    trace = trace_of(library, name)
    rule = why_not_offered(name, trace)
    message = say(f"function-{rule}", library=library.name, name=name)
    shown = (*evidence, *found_as(name, trace))
    return Finding(
        rule, "load", message, Fix(fix), name, library.path, shown, confidence=confidence
    )


def likely_init_functions(library: Library) -> list[str]:
    """Exports that look as if the user must call them. They are named, never called."""
    if library.pe:
        exported = islice(library.pe.exported_names(), _MOST_EXPORTS_LISTED)
        names = [decoded(name) for name in exported if not name.startswith((b"_", b"?"))]
        return sorted(names, key=lambda name: (not _SUGGESTIVE.search(name), name))
    if library.elf is None:
        return []
    symbols = library.elf.symbols
    names = [
        decoded(name)
        for name in islice(symbols.exported_names(), _MOST_EXPORTS_LISTED)
        if (not name.startswith(b"_") or re.fullmatch(rb"_Z\d+\w+v", name))
        and symbols.is_function(name)
        and symbols.is_strong(name)
    ]
    return sorted(names, key=lambda name: (not _SUGGESTIVE.search(name), name))


def _mangled_or_hidden(binary: Image, name: str) -> Iterator[Definition]:
    marks = marks_of(name, binary.platform)
    for symbol in (each for mark in marks for each in binary.exports_containing(mark)):
        if _is_free_function(symbol, name) and binary.exports(symbol):
            yield Definition(symbol, exported=True, strong=True)
    for found in binary.definitions_containing(encoded(name)):
        if found.name == encoded(name) or _is_free_function(found.name, name):
            yield found


def _is_free_function(symbol: bytes, name: str) -> bool:
    """A method of that name is not an entry point, and only a class has `const` members."""
    parsed = parse_symbol(symbol)
    in_namespace = len(parsed.parts) == 2 and not parsed.qualifiers and not parsed.is_template
    return parsed.identifiers[-1] == name and (len(parsed.parts) == 1 or in_namespace)


def _absent(library: Library, name: str, caller: Text, assumed: bool) -> Finding:
    evidence = [caller]
    if trace_of(library, name) is None:
        evidence.append(say("c-exports", names=some(likely_init_functions(library))))
        evidence += [say("not-dllexport")] * bool(library.pe)
        evidence += [say("backend-assumed")] * assumed
    fix = say("fix-entry-dll" if library.pe else "fix-entry", name=name)
    return not_offered(
        library, name, fix, *evidence, confidence="likely" if assumed else "confirmed"
    )
