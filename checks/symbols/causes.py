"""Name the cause behind each import that does not bind."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from opdoctor.diagnosis.findings import Fix
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import parse_symbol

from . import say
from .cause import Cause
from .mismatches import from_twin
from .own_code import from_object, from_sources, missing_member, missing_vtable
from .providers import dropped_by_provider, known_provider, other_c_library, shadowed, unlinked
from .python_abi import from_python, is_python_symbol
from .scene import Scene
from .templates import missing_instantiation
from .twins import find_twins

# Comparing names costs a pass over every provider, so a sample stands for the rest.
MOST_COMPARED = 60

Explained = tuple[Cause | None, list[Import]]


def explain_imports(scene: Scene, imports: list[Import]) -> Iterator[Explained]:
    """Each cause with its imports; None for those that only the host could explain."""
    if python := [wanted for wanted in imports if is_python_symbol(wanted.name)]:
        yield from_python(scene, python), python
    pending = [wanted for wanted in imports if not is_python_symbol(wanted.name)]
    # These go by exact names, which is cheap enough for any number of imports.
    for find in (other_c_library, shadowed, unlinked) if scene.all_read else ():
        for cause, members in find(scene, pending):
            yield cause, members
            explained = set(members)
            pending = [wanted for wanted in pending if wanted not in explained]

    step = -(-len(pending) // MOST_COMPARED) or 1
    sample = pending[::step]
    groups: dict[tuple[str, Hashable], tuple[Cause, list[Import]]] = {}
    for wanted in sample:
        cause = _cause_of(scene, wanted)
        groups.setdefault((cause.id, (cause.group, cause.holds_anywhere)), (cause, []))[1].append(
            wanted
        )
    rest = [wanted for index, wanted in enumerate(pending) if index % step]
    for cause, members in sorted(groups.values(), key=lambda group: -len(group[1])):
        if scene.all_read:
            yield cause._replace(assumed=len(rest)), members + rest
            rest = []
        else:
            yield cause, members
    if rest:
        yield None, rest


def _cause_of(scene: Scene, wanted: Import) -> Cause:
    name, twins = parse_symbol(wanted.name), find_twins(scene, wanted.name)
    certain = [
        twin for twin in twins if twin.difference in ("visibility", "abi", "standard", "release")
    ]
    return (
        from_object(scene, wanted, name)
        or from_twin(scene, wanted, certain)
        or from_sources(scene, name, twins)
        or from_twin(scene, wanted, [t for t in twins if t.difference in ("linkage", "signature")])
        or missing_vtable(scene, name)
        or dropped_by_provider(scene, wanted, name)
        or missing_instantiation(scene, name, twins)
        or from_twin(scene, wanted, [twin for twin in twins if twin.difference == "scope"])
        or missing_member(scene, name)
        or known_provider(scene, wanted, name)
        or Cause(
            "undefined-symbol",
            None,
            say("undefined", name=scene.name, symbol=name.text),
            (say("nothing-like-it"),),
            Fix(say("fix-undefined")),
        )
    )
