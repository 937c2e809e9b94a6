"""Match each `ffi_call` of a script, and each `--expect-op`, with the registered targets."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome, Passed, Skip, doubt_of
from opdoctor.text import Text, some

from ...inputs.scripts.events import may_precede, texts_in, where
from ...inputs.scripts.script import scripts
from ...inputs.scripts.wording import as_sure_as
from ...knowledge.versions import numbers
from ...stages.model.unresolved import nearest_name
from . import say
from .backend import BACKEND
from .listing import bare_handlers, imported, listed, plugins
from .pjrt import has_device_plugin
from .script_targets import Target, Use, calls_of, uses, written_targets


def check_uses(case: Case) -> Iterator[Outcome]:
    live = [target for target, _ in listed(case) or () if target.name]
    seen = {target.event for target in live}
    targets = [*live, *(each for each in written_targets(case) if each.event not in seen)]
    surest = sorted(uses(case), key=lambda use: -len(use.event.doubts) if use.event else 0)
    for use in {(use.name, use.is_typed): use for use in surest}.values():
        yield from _match(case, use, targets)


def check_interface(case: Case) -> Iterator[Finding]:
    """JAX has moved its FFI twice."""
    version = numbers(case.version_of(BACKEND))
    for script in scripts(case) if version else ():
        for name, (first, last) in say.tables["interfaces"].items():
            calls = [x for x in script.calls if x.name.startswith(name) and x.is_certain]
            if calls and not numbers(first) <= version < numbers(last):
                message = say("no-such-call", name=calls[0].name, version=case.version_of(BACKEND))
                fix = Fix(say("fix-old-jax" if version < numbers(first) else "fix-new-jax"))
                evidence = (where(calls[0]),)
                yield Finding(
                    "api-does-not-exist", "registration", message, fix, name, script.path, evidence
                )


def _match(case: Case, use: Use, targets: list[Target]) -> list[Outcome]:
    if use.event and not use.name:
        return [Skip("ops-not-listed", "model", say("name-unknown", where=where(use.event)))]
    named = [each for each in targets if each.name == use.name]
    finding = _misfit(case, use, named) if named else _missing(case, use, targets)
    if finding is None and use.script is None and listed(case) is None:
        return [Skip("ops-not-listed", "model", say("use-unconfirmed", op=use.name))]
    if finding is None:
        return [Passed("model")]
    if use.event and use.event.doubts - {"later"}:
        finding = as_sure_as(use.event, finding)
    may_add = (x for x in targets if x.name is None or (x.event and x.event.is_dead))
    if any(may_add) or re.match(say.tables["own_targets"], use.name) or _has_unseen_code(case, use):
        if named or finding.id == "op-name-mismatch":
            return [finding, doubt_of(finding, say("unless-elsewhere"))]
        return [Skip("ops-not-listed", "model", say("use-unsettled", op=use.name))]
    return [finding]


def _has_unseen_code(case: Case, use: Use) -> bool:
    followed = {"jaxlib", *(imported(case) if listed(case) is not None else ())}
    if not followed.issuperset(imported(case)):
        return True
    if use.script is None:  # Nothing shows under which name the user's code registers them.
        return not (imported(case) or written_targets(case))
    extensions = [load for load in use.script.libraries if load.kind == "extension"]
    is_unread = bool(extensions) and not calls_of(use.script, "register")
    return is_unread or any(
        x.name.partition(".")[0] not in followed for x in use.script.unseen_code
    )


def _missing(case: Case, use: Use, targets: list[Target]) -> Finding | None:
    unused = [name for library in plugins(case) for name in bare_handlers(case, library)]
    if use.script is None and use.name in unused:
        return None
    own = {x.name: x for x in targets if x.name and (x.library or x.event)}
    called = {each.name for each in uses(case)}
    if near := nearest_name(use.name, own.keys() - called):
        fix = say("fix-name", op=use.name, registered=near)
        return _finding("op-name-mismatch", "name-differs", use, fix, own[near], registered=near)
    function = nearest_name(use.name, unused) or (
        unused[0] if len(unused) == 1 and not own else "Handler"
    )
    fix = say("fix-register", op=use.name, function=function)
    finding = _finding("op-not-registered", "not-registered", use, fix)
    more = [say("registered", names=some(own))] * bool(own)
    return finding.with_evidence(*more, *[say("unregistered", names=some(unused))] * bool(unused))


def _misfit(case: Case, use: Use, named: list[Target]) -> Finding | None:
    first, platforms = named[0], {each.platform for each in named}
    if use.event is None:
        return None
    if use.is_typed is not None and all(x.is_typed == (not use.is_typed) for x in named):
        kind = "legacy" if use.is_typed else "typed"
        fix = say(f"fix-as-{kind}")
        return _finding("op-version-mismatch", f"registered-as-{kind}", use, fix, first)
    is_eager = use.event.is_certain and not use.event.within
    if is_eager and all(x.event and not may_precede(x.event, use.event) for x in named):
        return _finding("op-library-not-loaded", "too-late", use, say("fix-too-late"), first)
    if None in platforms:
        return None
    shown = some(sorted(filter(None, platforms)))
    usable = {x for x in platforms if x == "Host" or str(x).lower() not in ("cpu", "host")}
    if not usable or ("Host" not in usable and not has_device_plugin(case)):
        fix = say("fix-platform" if usable else "fix-platform-name")
        return _finding("no-kernel-for-device", "not-for-cpu", use, fix, first, platforms=shown)
    if usable == {"Host"} and has_device_plugin(case) and not _asks_for_cpu(use):
        fix = say("fix-only-cpu")
        return _finding("no-kernel-for-device", "only-for-cpu", use, fix, first, is_hint=True)
    return None


def _asks_for_cpu(use: Use) -> bool:
    registering = calls_of(use.script, "register") if use.script else []
    others = (x for x in (use.script.events if use.script else ()) if x not in registering)
    return any("cpu" in texts_in(each) or "cpu" in each.keywords for each in others)


def _finding(
    rule: str,
    key: str,
    use: Use,
    fix: Text,
    target: Target | None = None,
    is_hint: bool = False,
    **parameters: object,
) -> Finding:
    events = filter(None, (target.event if target else None, use.event))
    return Finding(
        rule,
        "model",
        say(key, op=use.name, **parameters),
        Fix(fix),
        use.name,
        use.script.path if use.script else None,
        tuple(map(where, events)),
        "warning" if is_hint else "error",
        "possible" if is_hint else "confirmed",
        about=About(op=use.name),
    )
