"""Name the cause behind each import that does not bind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from opdoctor.diagnosis.findings import Fix
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import parse_symbol

from . import say
from .cause import Cause
from .dated import from_its_date
from .mismatches import from_similar
from .own_code import from_object, from_sources, missing_member, missing_vtable
from .providers import (
    Found,
    dropped_by_provider,
    known_provider,
    other_c_library,
    served_nearby,
    shadowed,
    unlinked,
)
from .python_abi import from_python, is_python_symbol
from .releases import of_a_gpu_build, other_release_mark, under_one_release
from .sampling import families
from .search import SymbolSearch
from .similar import find_similar
from .templates import framework_template, missing_instantiation

Explained = tuple[Cause | None, list[Import]]


def explain_imports(search: SymbolSearch, imports: list[Import]) -> Iterator[Explained]:
    """Each cause with its imports; None for those that only the host could explain."""
    if python := [wanted for wanted in imports if is_python_symbol(wanted.name)]:
        yield from_python(search, python), python
    pending = [wanted for wanted in imports if not is_python_symbol(wanted.name)]
    # These go by exact names, which is cheap enough for any number of imports.
    for find in _by_exact_name(search):
        for cause, members in find(search, pending):
            yield cause, members
            explained = set(members)
            pending = [wanted for wanted in pending if wanted not in explained]
    if not (search.all_read or search.library.pe):
        # A released wheel did bind once, so its missing library is taken to have the rest.
        is_settled = search.is_prebuilt and not search.has_all_its_own_libraries
        left = set(pending) if is_settled else served_nearby(search, pending)
        yield None, [wanted for wanted in pending if wanted in left]
        pending = [wanted for wanted in pending if wanted not in left]
    yield from _by_comparison(search, pending)


def _by_exact_name(search: SymbolSearch) -> list[Callable[[SymbolSearch, list[Import]], Found]]:
    if search.library.pe:
        from .dll_functions import by_provider

        return [by_provider] * search.all_read
    return [other_c_library, shadowed, unlinked] * search.all_read


def _by_comparison(search: SymbolSearch, imports: list[Import]) -> Iterator[Explained]:
    sampled = families(imports)
    compared = (wanted for sample, _ in sampled for wanted in sample)
    own = {wanted: _cause_of(search, wanted) for wanted in compared}
    causes = under_one_release(search, _reconciled(own))
    groups: dict[Hashable, tuple[Cause, list[Import]]] = {}
    for sample, rest in sampled:
        keys = []
        for wanted in sample:
            cause = causes[wanted] or _unexplained(search, wanted)
            keys.append((cause.id, cause.group, cause.holds_anywhere))
            members = groups.setdefault(keys[-1], (cause, []))[1]
            # The finding shows its first import, which must be the one that the evidence is about.
            members.insert(0 if own[wanted] is groups[keys[-1]][0] else len(members), wanted)
        if rest and not (search.all_read or search.library.pe):
            yield None, rest
        elif rest:
            cause, members = groups[key := Counter(keys).most_common(1)[0][0]]
            groups[key] = cause._replace(assumed=cause.assumed + len(rest)), members + rest
    for cause, members in groups.values():
        yield of_a_gpu_build(search, cause, parse_symbol(members[0].name)) or cause, members


def _cause_of(search: SymbolSearch, wanted: Import) -> Cause | None:
    name = parse_symbol(wanted.name)
    if marked := other_release_mark(search, name):
        return marked
    similar = find_similar(search, wanted.name)
    if search.library.pe:
        # Its linker saw the function in that DLL, so nothing was left out of the plugin's build.
        theirs = [x for x in similar if x.owner.name.lower() == (wanted.library or "").lower()]
        return (
            from_its_date(search, wanted, surely=True)
            or from_similar(search, wanted, theirs, "abi", "release", "linkage", "signature")
            or from_its_date(search, wanted, surely=False)
            or dropped_by_provider(search, wanted, name)
        )
    return (
        from_object(search, wanted, name)
        or from_its_date(search, wanted, surely=True)
        or from_similar(search, wanted, similar, "visibility", "abi", "standard", "release")
        or from_sources(search, name, similar)
        or from_similar(search, wanted, similar, "linkage", "signature")
        or from_its_date(search, wanted, surely=False)
        or missing_vtable(search, name)
        or framework_template(search, name, similar)
        or dropped_by_provider(search, wanted, name)
        or missing_instantiation(search, name, similar)
        or from_similar(search, wanted, similar, "scope")
        or missing_member(search, name)
        or known_provider(search, name)
    )


def _reconciled(causes: dict[Import, Cause | None]) -> dict[Import, Cause | None]:
    """Weigh the causes that rest on one name against the other missing names."""
    names = {wanted: parse_symbol(wanted.name) for wanted in causes}
    unexplained = {names[wanted].identifiers[:2] for wanted, cause in causes.items() if not cause}
    per_namespace = Counter(scope[0] for scope in unexplained if len(scope) == 2)
    # Where much of a namespace is missing, so is a library, and not its vtables and templates.
    kept = {
        wanted: None
        if cause and cause.is_guess and per_namespace[names[wanted].identifiers[0]] > 1
        else cause
        for wanted, cause in causes.items()
    }
    # The members of a class without a vtable went missing with its key function.
    vtables = {
        names[each].qualified: kept[each] for each in kept if names[each].special == "vtable"
    }
    return {wanted: cause or vtables.get(names[wanted].scope) for wanted, cause in kept.items()}


def _unexplained(search: SymbolSearch, wanted: Import) -> Cause:
    message = say("undefined", name=search.name, symbol=parse_symbol(wanted.name).text)
    return Cause(
        "undefined-symbol", None, message, (say("nothing-like-it"),), Fix(say("fix-undefined"))
    )
