"""Causes shown by a similar symbol: the symbol is defined, but hidden or spelt another way."""

from __future__ import annotations

import re
from collections.abc import Callable

from opdoctor.diagnosis.actions import Rebuild
from opdoctor.diagnosis.findings import About, Fix
from opdoctor.formats.binary import Binary, Import
from opdoctor.text import Text, sentences, some

from . import say
from .cause import Cause
from .dated import version_skew
from .own_code import defined_at
from .search import SymbolSearch
from .similar import RELEASE_NAMESPACE, Difference, SimilarSymbol

# A standard, the one before it, and the types that it brought.
_CXX20 = ("c++20", "c++17", r"std::source_location|char8_t")
_CXX17 = ("c++17", "c++14", r"std::(basic_)?(string_view|optional|variant|any)|noexcept")
_CHANGE_WITH_RELEASES = ("cxx11-abi-mismatch", "cxx-standard-mismatch", "symbol-hidden")


def from_similar(
    search: SymbolSearch, wanted: Import, similar: list[SimilarSymbol], *differences: Difference
) -> Cause | None:
    chosen = [each for each in similar if each.difference in differences]
    for nearest in sorted(chosen, key=lambda each: _distance(each, chosen)):
        if cause := _EXPLAINERS[nearest.difference](search, nearest):
            return _weighed(search, wanted, nearest, cause)
    return None


def _weighed(search: SymbolSearch, wanted: Import, similar: SimilarSymbol, cause: Cause) -> Cause:
    owner = similar.owner
    pinned = search.importer.pins_imports and wanted.library is not None
    holds = pinned or (cause.holds_anywhere and search.has_all_its_own_libraries)
    if cause.id in _CHANGE_WITH_RELEASES and search.is_prebuilt and search.is_framework(owner):
        # Its user has neither build to change, and with its own release the import did bind.
        cause = version_skew(search, owner.name, (cause.message, *cause.evidence))
    cause = cause._replace(holds_anywhere=holds)
    if owner.role != "unlinked":
        return cause
    # --as-needed drops a library whose symbols do not match; or it is just a neighbour.
    text = sentences(cause.fix.text, say("link-it-too", owner=owner.name))
    return cause._replace(fix=Fix(text, actions=cause.fix.actions), confidence="likely")


def _distance(similar: SimilarSymbol, others: list[SimilarSymbol]) -> tuple[int, int]:
    """Of several overloads, the one with the fewest parameters changed."""
    first = [other.difference for other in others].index(similar.difference)
    ours, theirs = similar.wanted.parameters or (), similar.name.parameters or ()
    changed = sum(a != b for a, b in zip(ours, theirs, strict=False)) + abs(len(ours) - len(theirs))
    return first, changed


def _both(similar: SimilarSymbol) -> tuple[Text, ...]:
    has = say("has", owner=similar.owner.name, symbol=similar.name.text)
    return say("wants", symbol=similar.wanted.text), has


def _is_own(similar: SimilarSymbol) -> bool:
    """A weak or local one may be a framework's inline function, copied from its header."""
    return similar.definition.strong and similar.owner.role != "unlinked"


def _hidden(search: SymbolSearch, similar: SimilarSymbol) -> Cause:
    is_internal = re.match(rb"_Z(N\w*?)?L\d", similar.definition.name)
    is_static = is_internal or similar.owner.role == "importer"
    return Cause(
        "symbol-hidden",
        similar.owner.name,
        say("hidden", symbol=similar.wanted.text, owner=similar.owner.name),
        (say("local-in", path=similar.owner.binary.path),),
        Fix(say("fix-static" if is_static else "fix-hidden", owner=similar.owner.name)),
        holds_anywhere=similar.owner.role == "linked",
    )


def _abi(search: SymbolSearch, similar: SimilarSymbol) -> Cause | None:
    ours, theirs = similar.wanted.text, similar.name.text
    if re.search(r"std::__(1|ndk1)::", ours + theirs):
        flag = "-stdlib=libc++" if re.search(r"std::__(1|ndk1)::", theirs) else "-stdlib=libstdc++"
        message = say("other-standard-library", name=search.name, owner=similar.owner.name)
    else:
        provider_is_new = theirs.count("cxx11") > ours.count("cxx11")
        untagged = search.importer if provider_is_new else similar.owner.binary
        only_the_tag = "__cxx11" not in ours + theirs
        if only_the_tag and similar.owner.role != "importer" and _uses_only_new_strings(untagged):
            return _signature(search, similar)
        flag = f"-D_GLIBCXX_USE_CXX11_ABI={int(provider_is_new)}"
        key = "abi-mixed" if similar.owner.role == "importer" else "abi-differs"
        new = int(provider_is_new)
        message = say(key, name=search.name, owner=similar.owner.name, ours=1 - new, theirs=new)
    return _needs_flag("cxx11-abi-mismatch", search, similar, flag, message)


def _needs_flag(
    rule: str, search: SymbolSearch, similar: SimilarSymbol, flag: str, message: Text, *more: Text
) -> Cause:
    fix = Fix(say("fix-flag", name=search.name, flag=flag), actions=(Rebuild((flag,)),))
    evidence, about = (*_both(similar), *more), About(flag=flag)
    return Cause(rule, flag, message, evidence, fix, holds_anywhere=_is_own(similar), about=about)


def _uses_only_new_strings(binary: Binary) -> bool:
    new, old = (any(binary.exports_containing(mark)) for mark in (b"St7__cxx11", b"_ZNSs"))
    return new and not old


def _standard(search: SymbolSearch, similar: SimilarSymbol) -> Cause:
    ours, theirs = similar.wanted.text, similar.name.text
    newer, older, mark = _CXX20 if re.search(_CXX20[2], ours + theirs) else _CXX17
    flag = f"-std={newer if len(re.findall(mark, theirs)) > len(re.findall(mark, ours)) else older}"
    message = say("standard-differs", name=search.name, owner=similar.owner.name)
    return _needs_flag(
        "cxx-standard-mismatch", search, similar, flag, message, _difference(similar)
    )


def _release(search: SymbolSearch, similar: SimilarSymbol) -> Cause:
    ours, theirs = (
        set(RELEASE_NAMESPACE.findall(name.text)) for name in (similar.wanted, similar.name)
    )
    marks = say(
        "release-marks", ours=some(sorted(ours - theirs)), theirs=some(sorted(theirs - ours))
    )
    skew = version_skew(search, similar.owner.name, (marks, *_both(similar)))
    return skew._replace(holds_anywhere=_is_own(similar))


def _linkage(search: SymbolSearch, similar: SimilarSymbol) -> Cause | None:
    mangled = similar.wanted if similar.wanted.mangled else similar.name
    # `mylib::open` is not libc's `open`, nor is `size` some class's member.
    if mangled.scope and (search.is_framework(similar.owner) or mangled.qualifiers):
        return None
    key = "called-as-cxx" if similar.wanted.mangled else "called-as-c"
    function = mangled.identifiers[-1]
    return Cause(
        "extern-c-mismatch",
        (similar.owner.name, key),
        say(key, function=function, owner=similar.owner.name),
        _both(similar),
        Fix(say(f"fix-{key}", function=function)),
        "likely" if mangled.scope else "confirmed",
        holds_anywhere=_is_own(similar),
    )


def _signature(search: SymbolSearch, similar: SimilarSymbol) -> Cause | None:
    function = similar.wanted.identifiers[-1]
    is_operator = re.match(r"operator\W", function) and function != "operator()"
    if is_operator and not similar.wanted.qualifiers:
        return None  # Everyone overloads these.
    evidence = (*_both(similar), _difference(similar))
    if search.is_framework(similar.owner):
        skew = version_skew(search, similar.owner.name, evidence)
        return skew._replace(holds_anywhere=_is_own(similar))
    lines = defined_at(search, similar.name)
    return Cause(
        "signature-mismatch",
        similar.wanted.qualified,
        say("signature-differs", function=similar.wanted.qualified, owner=similar.owner.name),
        (*evidence, *lines),
        Fix(say("fix-signature")),
        "confirmed" if similar.difference == "signature" and lines else "likely",
        holds_anywhere=_is_own(similar) and similar.difference != "scope",
    )


def _scope(search: SymbolSearch, similar: SimilarSymbol) -> Cause | None:
    """Only a namespace added or lost: methods of unrelated classes share names all the time."""
    ours, theirs = similar.wanted.identifiers, similar.name.identifiers
    shorter, longer = sorted((ours, theirs), key=len)
    related = longer[-len(shorter) :] == shorter or (len(shorter) > 2 and ours[-2] == theirs[-2])
    if not related or search.is_framework(similar.owner) or similar.owner.role == "unlinked":
        return None
    if "(anonymous namespace)" in theirs:
        return _hidden(search, similar)
    return _signature(search, similar)


def _difference(similar: SimilarSymbol) -> Text:
    ours, theirs = similar.wanted, similar.name
    if similar.difference == "scope":
        return say("differs-in-scope", ours=ours.scope or "::", theirs=theirs.scope or "::")
    wanted, defined = ours.parameters or (), theirs.parameters or ()
    if len(wanted) != len(defined):
        return say("differs-in-count", ours=len(wanted), theirs=len(defined))
    for number, (first, second) in enumerate(zip(wanted, defined, strict=True), 1):
        if first != second:
            return say("differs-in-parameter", number=number, ours=first, theirs=second)
    if ours.qualifiers != theirs.qualifiers:
        first, second = (some(name.qualifiers.split()) for name in (ours, theirs))
        return say("differs-in-qualifiers", ours=first, theirs=second)
    return say("differs-unseen" if similar.definition.name[:1] == b"?" else "differs-in-return")


_EXPLAINERS: dict[str, Callable[[SymbolSearch, SimilarSymbol], Cause | None]] = {
    "visibility": _hidden,
    "abi": _abi,
    "standard": _standard,
    "release": _release,
    "linkage": _linkage,
    "signature": _signature,
    "scope": _scope,
}
