"""Causes in the plugin's own build: an object, a source or a member that was left out."""

from __future__ import annotations

import os
from itertools import islice

from opdoctor.diagnosis.findings import Confidence, Fix
from opdoctor.formats.archive import Archive
from opdoctor.formats.binary import Import
from opdoctor.formats.cxx_names import CxxName, Part, length_prefixed, parse_symbol
from opdoctor.formats.elf import ElfImage
from opdoctor.text import Text, some

from ..linking.missing import is_system_library
from . import say
from .cause import Cause
from .scene import Scene, Suspect
from .twins import Twin, definitions_with

_MOST_RELATIVES = 200


def from_object(scene: Scene, wanted: Import, name: CxxName) -> Cause | None:
    for suspect in scene.suspects:
        if suspect.role == "object" and suspect.binary.exports(wanted.name):
            key = "fix-add-archive" if isinstance(suspect.binary, Archive) else "fix-add-object"
            lines = (
                say("defined-at", place=found.place) for found in scene.sources.definitions(name)
            )
            return Cause(
                "source-left-out",
                suspect.binary.path,
                say("left-out", symbol=name.text, file=suspect.name, name=scene.name),
                (say("object-defines-it", path=suspect.binary.path), *islice(lines, 1)),
                Fix(say(key, file=suspect.name)),
                holds_anywhere=True,
            )
    return None


def from_sources(scene: Scene, name: CxxName, twins: list[Twin]) -> Cause | None:
    if name.is_template or name.special:
        return None
    has_twin = any(twin.difference in ("signature", "linkage") for twin in twins)
    for found in scene.sources.definitions(name):
        compiled = scene.sources.was_compiled(found.path)
        if has_twin and not (compiled is False and found.has_parameters_of(name)):
            continue
        evidence: list[Text] = [say("defined-at", place=found.place)]
        if found.is_inline:
            fix = say("fix-not-inline", place=found.place)
            message = say("never-emitted", symbol=name.text, file=found.file)
        elif compiled and found.condition:
            evidence.append(say("under-condition", condition=found.condition))
            fix = say("fix-condition", file=found.file, condition=found.condition)
            message = say("compiled-out", symbol=name.text, file=found.file)
        elif not compiled:
            evidence += sources_compiled(scene)
            fix = say("fix-add-source", file=found.path)
            message = say("left-out", symbol=name.text, file=found.file, name=scene.name)
        else:
            continue
        # A source that lies nearby may also belong to a library that the host has.
        settled = scene.all_read or bool(compiled) or not _has_unread_dependency(scene)
        confidence: Confidence = "likely" if compiled is None else "confirmed"
        return Cause(
            "source-left-out", found.path, message, tuple(evidence), Fix(fix), confidence, settled
        )
    return None


def missing_vtable(scene: Scene, name: CxxName) -> Cause | None:
    if name.special not in ("vtable", "typeinfo", "VTT"):
        return None
    member = name._replace(parts=(*name.parts, Part("")), special="")
    for suspect in scene.suspects:
        if suspect.role == "linked" and relatives(scene, suspect, member):
            if name.special == "typeinfo":
                message = say("no-rtti", cls=name.qualified, owner=suspect.name)
                return Cause(
                    "undefined-symbol", suspect.name, message, (), Fix(say("fix-no-rtti")), "likely"
                )
            if scene.is_framework(suspect):
                return None
    if name.identifiers[0] in say.tables["library_namespaces"]:
        return None
    evidence = [say("key-function")]
    if declared := scene.sources.key_function(name.identifiers[-1]):
        evidence.append(say("key-function-is", function=declared[0], place=declared[1]))
        function = member._replace(parts=(*name.parts, Part(declared[0])))
        evidence += [
            say("defined-at", place=found.place) for found in scene.sources.definitions(function)
        ][:1]
    return Cause(
        "source-left-out",
        name.qualified,
        say("no-vtable", cls=name.qualified, what=name.special),
        tuple(evidence),
        Fix(say("fix-key-function", cls=name.qualified)),
        "likely",
        holds_anywhere=bool(relatives(scene, scene.suspects[0], member, strong=True)),
    )


def missing_member(scene: Scene, name: CxxName) -> Cause | None:
    members = relatives(scene, scene.suspects[0], name, strong=True, namespaces=scene.all_read)
    if not members:
        return None
    return Cause(
        "source-left-out",
        name.scope,
        say("never-defined", symbol=name.text, name=scene.name),
        (
            say("defines-relatives", name=scene.name, scope=name.scope, other=members[0]),
            *sources_compiled(scene),
        ),
        Fix(say("fix-define")),
        "likely",
        holds_anywhere=True,
    )


def sources_compiled(scene: Scene) -> tuple[Text, ...]:
    files = sorted(scene.sources.compiled)
    return (say("sources-compiled", files=some(files, 8)),) if files else ()


def relatives(
    scene: Scene, suspect: Suspect, name: CxxName, strong: bool = False, namespaces: bool = False
) -> list[str]:
    """Other members of the name's class that a file defines; of its namespace only on request."""
    if len(name.parts) < 2 or not name.identifiers[-2].isidentifier():
        return []
    scope, found, is_class = name.identifiers[:-1], [], name.parts[-2].arguments is not None
    candidates = definitions_with(scene, suspect, length_prefixed(scope[-1]))
    prefix = b"".join(map(length_prefixed, scope[-2:] if not name.is_template else scope[-1:]))
    for entry in islice(
        (each for each in candidates if prefix in each.name[:200]), _MOST_RELATIVES
    ):
        other = parse_symbol(entry.name)
        own = other.identifiers if other.special else other.identifiers[:-1]
        if own == scope and (not entry.exported or suspect.binary.exports(entry.name)):
            is_class |= (
                bool(other.special or other.qualifiers)
                or other.identifiers[-1].lstrip("~") == scope[-1]
            )
            if not strong or entry.strong or _is_strong_export(suspect, entry.name):
                found.append(other.text)
    is_class |= bool(name.qualifiers) or name.identifiers[-1].lstrip("~") in (scope[-1], "")
    return found if is_class or namespaces else []


def _is_strong_export(suspect: Suspect, symbol: bytes) -> bool:
    return isinstance(suspect.binary, ElfImage) and suspect.binary.symbols.is_strong(symbol)


def _has_unread_dependency(scene: Scene) -> bool:
    backend = scene.case.backend_of(scene.library)
    names = (
        [os.path.basename(miss.name) for miss in scene.link.repaired.misses] if scene.link else []
    )
    return any(
        not is_system_library(name) and not (backend and backend.provides(name)) for name in names
    )
