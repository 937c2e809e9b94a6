"""Find the defined symbols that are nearly a missing one, and the one part that differs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple, get_args

from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.binary import Binary, Definition
from opdoctor.formats.cxx_names import (
    CxxName,
    length_prefixed,
    parse_name,
    parse_pair,
    parse_symbol,
)
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import encoded

from .scene import Scene, Suspect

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


class Twin(NamedTuple):
    difference: Difference
    wanted: CxxName
    name: CxxName
    definition: Definition
    owner: Suspect


def find_twins(scene: Scene, symbol: bytes) -> list[Twin]:
    wanted, twins = parse_symbol(symbol), []
    for suspect in filter(_is_worth_searching, scene.suspects):
        is_framework = scene.is_framework(suspect)
        searches = _shared_searches(scene.case) if is_framework or suspect.role == "linked" else {}
        if (key := (suspect.binary, is_framework, symbol)) not in searches:
            searches[key] = _candidates(scene, suspect, symbol, wanted)
        for definition in searches[key]:
            ours, theirs = parse_pair(symbol, definition.name)
            difference = compare(ours, theirs)
            if difference and not (difference == "visibility" and definition.exported):
                twins.append(Twin(difference, ours, theirs, definition, suspect))
    order = get_args(Difference)
    return sorted(twins, key=lambda twin: order.index(twin.difference))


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


def definitions_with(scene: Scene, suspect: Suspect, fragment: bytes) -> Iterator[Definition]:
    """Candidates for `confirmed`: the dynamic string table also holds the names of imports."""
    binary = suspect.binary
    for name in islice(binary.exports_containing(fragment), _MOST_HITS):
        yield Definition(name, exported=True, strong=False)
    # A framework's full table is huge, and what it hides is of no use to a plugin.
    if not scene.is_framework(suspect):
        yield from islice(binary.definitions_containing(fragment), _MOST_HITS)


def confirmed(suspect: Suspect, candidates: Iterable[Definition]) -> Iterator[Definition]:
    binary = suspect.binary
    for entry in candidates:
        if not entry.exported:
            yield entry
        elif binary.exports(entry.name):
            is_strong = isinstance(binary, ElfImage) and binary.symbols.is_strong(entry.name)
            yield entry._replace(strong=entry.strong or is_strong)


@fact
def _shared_searches(case: Case) -> dict[tuple[Binary, bool, bytes], list[Definition]]:
    """The libraries of one build lack the same names, and each search is a pass over a table."""
    return {}


def _is_worth_searching(suspect: Suspect) -> bool:
    """A near miss in a giant that is not even linked takes seconds to find, and says little."""
    binary = suspect.binary
    return suspect.role != "unlinked" or not (
        isinstance(binary, ElfImage) and len(binary.data) > _GIANT
    )


def _shared_length(first: bytes, second: bytes) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (ours, theirs) in pairs if ours != theirs), len(first))


def _without_standard(text: str) -> str:
    for pattern, plain in _STAND_INS:
        text = re.sub(pattern, plain, text)
    return text


def _candidates(scene: Scene, suspect: Suspect, symbol: bytes, wanted: CxxName) -> list[Definition]:
    binary = suspect.binary
    plain = [name for name in wanted.identifiers if name.isidentifier()]
    if not plain:
        return []
    member, owner = length_prefixed(plain[-1]), length_prefixed(plain[-2:][0])
    found = {entry.name: entry for entry in definitions_with(scene, suspect, member)}
    nearest = sorted(
        found.values(),
        key=lambda entry: (
            owner not in entry.name,
            -_shared_length(symbol, entry.name),
        ),
    )
    chosen = list(islice(confirmed(suspect, nearest), _MOST_COMPARED))
    # A C name has no length prefix to find it by.
    exact = (Definition(name, True, False) for name in (symbol, encoded(wanted.identifiers[-1])))
    chosen += confirmed(suspect, exact)
    if (suspect.role == "linked" and not scene.is_system(suspect)) or not scene.is_framework(
        suspect
    ):
        chosen += [entry for entry in binary.definitions_containing(symbol) if entry.name == symbol]
    return list(dict.fromkeys(chosen))
