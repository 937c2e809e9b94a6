"""Fold the imports that do not bind into one finding for each cause."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.findings import Finding, Outcome, Skip
from opdoctor.diagnosis.report import NOT_REACHED
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import decoded
from opdoctor.text import Text, some

from ..dependencies.dating import is_only_a_release
from . import say
from .cause import Cause
from .causes import explain_imports
from .search import SymbolSearch


def judge(search: SymbolSearch, imports: list[Import], deferred: set[Import]) -> Iterator[Outcome]:
    lacks_a_library = search.link and search.link.on_target and search.link.repaired.misses
    # A released wheel did bind once, and the tables hold only the framework's own namespaces.
    did_bind = is_only_a_release(search.case) and search.is_prebuilt
    unexplained: list[Import] = []
    for cause, members in explain_imports(search, imports):
        if cause and (search.all_read or cause.holds_anywhere):
            yield _finding(search, cause, members, is_lazy=deferred.issuperset(members))
        else:
            unexplained += members
            if cause and cause.is_worth_a_warning and not (lacks_a_library or did_bind):
                yield _finding(search, cause._replace(confidence="possible"), members)
    if unexplained:
        names = some((demangle(wanted.name) for wanted in unexplained[:200]), 3)
        reason = say("left-to-the-host", name=search.name, count=len(unexplained), symbols=names)
        skip = NOT_REACHED if lacks_a_library else "provider-not-read"
        yield Skip(skip, "symbols", reason, path=search.library.path)


def _finding(
    search: SymbolSearch, cause: Cause, members: list[Import], is_lazy: bool = False
) -> Finding:
    first, *others = members
    evidence = [*_where_used(search, first), *cause.evidence]
    if others:
        shown = [demangle(wanted.name) for wanted in others[:3]]
        evidence.append(say("same-cause", count=len(others), symbols=shown))
    if cause.assumed:
        evidence.append(say("not-compared", count=cause.assumed))
    if search.importer.pins_imports and first.library is None:
        evidence.append(say("dynamic-lookup"))
    evidence += [say("binds-lazily")] * is_lazy
    evidence += [say("error-127")] * bool(search.library.pe)
    symbols = tuple(decoded(wanted.name) for wanted in members)
    return Finding(
        cause.id,
        "dependencies" if cause.id == "shadowed-library" and search.library.elf else "symbols",
        cause.message,
        cause.fix,
        demangle(first.name),
        search.library.path,
        tuple(evidence),
        "warning" if is_lazy else "error",
        cause.confidence,
        about=cause.about._replace(symbols=symbols, needed_by=search.name),
    )


def _where_used(search: SymbolSearch, wanted: Import) -> Iterator[Text]:
    symbol = decoded(wanted.name) + (f", version {wanted.version}" if wanted.version else "")
    if search.library.pe:
        yield say(
            "imports-from", name=search.name, symbol=demangle(wanted.name), dll=wanted.library
        )
        yield from [say("decorated", symbol=symbol)] * (symbol != demangle(wanted.name))
    else:
        yield say("imports", name=search.name, symbol=symbol)
    if isinstance(search.importer, ElfImage):
        from opdoctor.formats.elf.references import referring_line

        if found := referring_line(search.importer, wanted):
            yield say("referred-to-at", file=found[0], line=found[1])
