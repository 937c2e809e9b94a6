"""Find the defined symbols that are nearly a missing one, and the one part that differs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple, get_args

from opdoctor.formats.binary import Definition
from opdoctor.formats.cxx_names import (
    CxxName,
    marks_of,
    parse_name,
    parse_pair,
    parse_symbol,
)
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import encoded

from .search import Candidate, SymbolSearch

# The nearest first.
Difference = Literal[
    "visibility", "abi", "standard", "release", "linkage", "signature", "arguments", "scope"
]  # fmt: skip

_MOST_HITS = 50_000
_MOST_COMPARED = 40
_GIANT = 600 << 20
_LONG_STRING = re.compile(r"std::basic_string<char, std::char_traits<char>, std::allocator<char>>")
_ABI_MARKS = re.compile(r"\[abi:cxx11\]|(?<=std::)(__cxx11|__1|__ndk1)::")
RELEASE_NAMESPACE = re.compile(r"(?<=::)(version_[\d_]+|lts_[\d_]+|_?v\d[\d_]*)::")
# What libraries put in a standard type's place, when they are compiled below its standard.
_STAND_INS = (
    (r"(?:\w+::)+(?:basic_)?string_view(?:<char, std::char_traits<char>>)?", "string_view"),
    (r"(?:\w+::)+(?:source_location|SourceLocation)", "source_location"),
    (r"(?:\w+::)+(?=(?:optional|variant|any)\b)", ""),
    (r"\bchar8_t\b", "char"),
    (r"(?<=\)) noexcept", ""),
)


class SimilarSymbol(NamedTuple):
    difference: Difference
    wanted: CxxName
    name: CxxName
    definition: Definition
    owner: Candidate


def find_similar(search: SymbolSearch, symbol: bytes) -> list[SimilarSymbol]:
    wanted, similar = parse_symbol(symbol), []
    for candidate in filter(_is_worth_searching, search.candidates):
        known = search.remembered(candidate)
        if (key := (candidate.binary, search.is_framework(candidate), symbol)) not in known:
            known[key] = _named_alike(search, candidate, symbol, wanted)
        for definition in known[key]:
            ours, theirs = parse_pair(symbol, definition.name)
            difference = compare(ours, theirs)
            if difference == "visibility" and symbol.startswith(b"?") and definition.name != symbol:
                difference = "signature"  # MSVC's names also hold the result's type and the access.
            if difference and not (difference == "visibility" and definition.exported):
                similar.append(SimilarSymbol(difference, ours, theirs, definition, candidate))
    order = get_args(Difference)
    return sorted(similar, key=lambda each: order.index(each.difference))


def compare(wanted: CxxName, other: CxxName) -> Difference | None:
    if wanted.text == other.text:
        return "visibility"
    if wanted.special != other.special:
        return None
    if wanted.mangled != other.mangled:
        mangled = wanted if wanted.mangled else other
        same = wanted.identifiers[-1] == other.identifiers[-1] and not mangled.is_template
        return "linkage" if same else None
    ours, theirs = without_abi(wanted.text), without_abi(other.text)
    if ours == theirs:
        return "abi"
    if RELEASE_NAMESPACE.sub("", ours) == RELEASE_NAMESPACE.sub("", theirs):
        return "release"
    if _without_standard(ours) == _without_standard(theirs):
        return "standard"
    first, second = (parse_name(RELEASE_NAMESPACE.sub("", text)) for text in (ours, theirs))
    if first.identifiers == second.identifiers:
        return "signature" if first.parts == second.parts else "arguments"
    same_call = first.parts[-1] == second.parts[-1] and first.parameters == second.parameters
    return "scope" if same_call else None


def without_abi(text: str) -> str:
    return _LONG_STRING.sub("std::string", _ABI_MARKS.sub("", text))


def definitions_with(
    search: SymbolSearch, candidate: Candidate, fragment: bytes
) -> Iterator[Definition]:
    """Candidates for `confirmed`: the dynamic string table also holds the names of imports."""
    binary = candidate.binary
    for name in islice(binary.exports_containing(fragment), _MOST_HITS):
        yield Definition(name, exported=True, strong=False)
    # A framework's full table is huge, and what it hides is of no use to a plugin.
    if not search.is_framework(candidate):
        yield from islice(binary.definitions_containing(fragment), _MOST_HITS)


def confirmed(candidate: Candidate, entries: Iterable[Definition]) -> Iterator[Definition]:
    binary = candidate.binary
    for entry in entries:
        if not entry.exported:
            yield entry
        elif binary.exports(entry.name):
            is_strong = isinstance(binary, ElfImage) and binary.symbols.is_strong(entry.name)
            yield entry._replace(strong=entry.strong or is_strong)


def _is_worth_searching(candidate: Candidate) -> bool:
    """A near miss in a giant that is not even linked takes seconds to find, and says little."""
    return candidate.role != "unlinked" or len(candidate.binary.data) <= _GIANT


def _shared_length(first: bytes, second: bytes) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), len(first))


def _without_standard(text: str) -> str:
    for pattern, plain in _STAND_INS:
        text = re.sub(pattern, plain, text)
    return text


def _named_alike(
    search: SymbolSearch, candidate: Candidate, symbol: bytes, wanted: CxxName
) -> list[Definition]:
    binary = candidate.binary
    plain = [name for name in wanted.identifiers if name.isidentifier()]
    if not plain:
        return []
    members, owners = (marks_of(x, search.importer.platform) for x in (plain[-1], plain[-2:][0]))
    found = {each.name: each for x in members for each in definitions_with(search, candidate, x)}
    owner = owners[-1 if symbol.startswith(b"?") else 0]
    names = sorted(found, key=lambda name: (owner not in name, -_shared_length(symbol, name)))
    nearest = (found[name] for name in names)
    chosen = list(islice(confirmed(candidate, nearest), _MOST_COMPARED))
    # A C name has no length prefix to find it by.
    exact = (Definition(name, True, False) for name in (symbol, encoded(wanted.identifiers[-1])))
    chosen += confirmed(candidate, exact)
    is_linked = candidate.role == "linked" and not search.is_system(candidate)
    if is_linked or not search.is_framework(candidate):
        chosen += [entry for entry in binary.definitions_containing(symbol) if entry.name == symbol]
    return list(dict.fromkeys(chosen))
