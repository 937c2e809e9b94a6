"""A handler's FFI API version against jaxlib's."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.actions import Install, Rebuild
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Skip, doubt_of
from opdoctor.diagnosis.inputs import Library
from opdoctor.text import Text

from ...knowledge.versions import numbers
from . import say
from .backend import BACKEND, FFI_MARK, holds, is_pjrt_plugin
from .handlers import compiled_api
from .listing import is_released_with_jaxlib, listed, plugins
from .pjrt import has_device_plugin

_REFUSAL = re.compile(r"handler's API version \(0\.(\d+)\).*framework's API version \(0\.(\d+)\)")


def first_release_with(minor: int) -> str | None:
    known: list[str] = say.tables["ffi_api"]["first_in"]
    return known[minor - 1] if 0 < minor <= len(known) else None


def installed_api(case: Case) -> int | None:
    """By its own header, or else by its release."""
    runtime, table = case.runtime(BACKEND), say.tables["ffi_api"]
    header = case.target.files.text(f"{runtime.location}/{table['header']}") if runtime else ""
    if found := re.search(r"define XLA_FFI_API_MINOR (\d{1,4})", header):
        return int(found[1])
    version = numbers(case.version_of(BACKEND))
    is_known = () < version <= numbers(table["known_to"])
    return sum(numbers(each) <= version for each in table["first_in"]) if is_known else None


def are_comparable(case: Case) -> bool:
    """A handler imports nothing from jaxlib, so its API version is all that ties it to one."""
    handlers = [x for x in plugins(case) if holds(x, FFI_MARK) and not is_pjrt_plugin(x)]
    if handlers != plugins(case) or case.inputs.scripts:
        return False
    return bool(handlers and installed_api(case)) and all(compiled_api(case, x) for x in handlers)


def check_versions(case: Case) -> Iterator[Outcome]:
    # A PJRT plugin's handlers are for the XLA inside it.
    for library in (x for x in plugins(case) if BACKEND.recognises(x) and not is_pjrt_plugin(x)):
        answers = [
            (x, said) for x, said in listed(case) or () if x.library is library and x.is_typed
        ]
        if refused := next(filter(None, (_REFUSAL.search(said) for _, said in answers)), None):
            quote = say("jaxlib-says", message=refused[0])
            finding = _mismatch(case, library, int(refused[1]), int(refused[2]), quote)
            is_used = has_device_plugin(case) or any(
                x.platform in ("Host", None) for x, said in answers if said
            )
            yield finding
            if not is_used:
                yield doubt_of(finding, say("no-device-plugin"))
        elif not answers and holds(library, FFI_MARK) and case.version_of(BACKEND):
            yield from _by_reading(case, library)


def _by_reading(case: Case, library: Library) -> Iterator[Outcome]:
    wanted, own = compiled_api(case, library), installed_api(case)
    if wanted is None or own is None:
        reason = say("api-unknown", name=library.name)
        is_open = not is_released_with_jaxlib(case, library)
        yield Skip("ops-not-listed", "registration", reason, is_open, library.path)
    elif wanted > own > 0 or own > wanted == 0:  # A jaxlib of API 0.0 asks for no version.
        yield _mismatch(case, library, wanted, own, None)


def _mismatch(case: Case, library: Library, wanted: int, own: int, quote: Text | None) -> Finding:
    runtime, release = case.runtime(BACKEND), first_release_with(wanted)
    flags = (f"-I{runtime.location}/include",) if runtime else ()
    fix = Fix(say("fix-rebuild"), actions=(Rebuild(flags),))
    if wanted > own and release:
        fix = Fix(say("fix-rebuild-or-upgrade", release=release), actions=fix.actions)
        if (wheel := case.distribution_of(library)) and wheel.is_prebuilt:
            upgrade = Install("jax", f"=={release}", together=(f"jaxlib=={release}",))
            fix = Fix(say("fix-upgrade", release=release, package=wheel.name), actions=(upgrade,))
    version = case.version_of(BACKEND)
    return Finding(
        "plugin-api-too-new" if wanted > own else "framework-version-skew",
        "registration",
        say("api-differs", name=library.name, wanted=wanted, own=own, version=version),
        fix,
        library.name,
        library.path,
        (quote or say("read-from-code"), say("refusal-shows-as")),
        confidence="confirmed" if quote else "likely",
    )
