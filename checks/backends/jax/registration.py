"""Whether the handlers are exported, and whether jaxlib takes them."""

from __future__ import annotations

from collections.abc import Iterator

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Detail, Finding, Fix, Outcome, Passed, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.python_values import Foreign
from opdoctor.probe.children import Run
from opdoctor.text import some

from ...inputs.scripts.events import where
from ...inputs.scripts.script import scripts
from ...inputs.scripts.wording import as_sure_as
from ...stages.load.entry_points import likely_init_functions, not_offered, offers
from ...stages.load.failures import crash_finding, not_reached
from ...stages.model.findings import registration_finding
from ...stages.model.plugins import is_part_of_another
from ...stages.model.unresolved import ops_title
from ...stages.run.control import broken_runtime
from . import say
from .backend import BACKEND, FFI_MARK, holds, is_pjrt_plugin
from .handlers import defined_handlers
from .listing import listed, plugins, run_listing
from .script_targets import Target, written_targets


def check_exports(case: Case) -> Iterator[Finding]:
    for library in plugins(case):
        named = [x for x in written_targets(case) if x.library is library and x.function]
        yield from filter(None, (_as_written(case, library, target) for target in named))
        if not named and _is_out_of_reach(case, library):
            for name in defined_handlers(case, library)[:1]:
                yield not_offered(library, name, say("fix-export", name=name))
            if not defined_handlers(case, library):
                message, fix = (
                    say("none-exported", name=library.name),
                    say("fix-export", name="Name"),
                )
                yield Finding(
                    "entry-point-missing", "load", message, Fix(fix), library.name, library.path
                )


def _as_written(case: Case, library: Library, target: Target) -> Finding | None:
    name, event = target.function or "", target.event
    if event is None or name.endswith("()") or any(name in x.names_tested for x in scripts(case)):
        return None
    if not offers(case, library, name):
        exports = say("exports", names=some(likely_init_functions(library)))
        fix = say("fix-export", name=name)
        return as_sure_as(event, not_offered(library, name, fix, where(event), exports))
    handler = event.argument(1, "fn")
    if isinstance(handler, Foreign) and not handler.name.endswith(".pycapsule()"):
        message, fix = say("no-capsule", name=name), say("fix-no-capsule", name=name)
        finding = registration_finding(
            library, "entry-point-signature", name, message, fix, where(event)
        )
        return as_sure_as(event, finding)
    return None


def _is_out_of_reach(case: Case, library: Library) -> bool:
    """It has handlers, and exports no function of its own that could be one or hand one out."""
    if not (library.elf and holds(library, FFI_MARK)) or library.imports_any(b"XLA_FFI_GetApi"):
        return False
    own = set(library.elf.exported_names(only_strong=True))
    own -= {b"_init", b"_fini", b"_end", b"_edata", b"__bss_start"}
    return not (own or is_part_of_another(case, library) or case.package_of(library))


def check_registration(case: Case) -> Iterator[Outcome]:
    if (run := run_listing(case, None)) is None:
        return
    if (targets := listed(case)) is None:
        yield from _stopped(case, run)
        return
    for library in plugins(case):
        own = [(target, said) for target, said in targets if target.library is library]
        refusals = (_refusal(library, target, said) for target, said in own if said)
        yield from list(filter(None, refusals))[:1]
        if own:
            yield Passed("registration")
            rows = (
                say(
                    "row" if x.platform else "row-bare",
                    name=x.name or x.function,
                    platform=x.platform,
                )
                for x, _ in own
            )
            yield Detail(ops_title(library), [(0, row) for row in rows])
        elif BACKEND.recognises(library) and not is_pjrt_plugin(library):
            reason = say("none-listed", name=library.name)
            yield Skip("ops-not-listed", "registration", reason, False, library.path)


def _refusal(library: Library, target: Target, said: str) -> Finding | None:
    evidence = [say("jaxlib-says", message=said), *map(where, filter(None, [target.event]))]
    name = target.name or target.function or ""
    if "Duplicate" in said:
        rule, message, fix = "duplicate-registration", say("twice", op=name), say("fix-twice")
    elif "API version" not in said:
        rule, message, fix = "op-class-invalid", say("refused", op=name), say("fix-refused")
    elif BACKEND.recognises(library):
        return None  # versions.py tells.
    else:
        return _not_typed(library, target)
    # Types that the script or a GPU plugin would have registered first are missing here.
    if "Types used" in said and (target.platform != "Host" or target.function):
        return None
    return registration_finding(library, rule, name, message, fix, *evidence)


def _not_typed(library: Library, target: Target) -> Finding:
    name, places = target.function or target.name or "", map(where, filter(None, [target.event]))
    message, fix = say("not-typed", op=name, name=library.name), say("fix-not-typed")
    return registration_finding(
        library, "entry-point-signature", name, message, fix, *places, confidence="likely"
    )


def _stopped(case: Case, run: Run) -> Iterator[Outcome]:
    step = run.failed_step
    library = next((x for x in plugins(case) if step and x.location == step.subject), None)
    typed = [x for x in written_targets(case) if x.library is library and x.is_typed]
    if step is None or (step.name in ("runtime", "client") and not step.plugin):
        yield broken_runtime(BACKEND, run)
    elif library and run.plugin_died and typed and not BACKEND.recognises(library):
        finding = _not_typed(library, typed[0])
        yield finding.with_evidence(say("died-when-asked", ending=run.ending))
    elif library and run.plugin_died and (typed or step.name != "register"):
        yield crash_finding(case, library, run, say("when-registered"), stage="registration")
    elif step.name == "import" and case.inputs.packages:
        yield from (not_reached(each, "registration") for each in plugins(case))
    else:
        yield Skip("ops-not-listed", "registration", say("not-listed", reason=run.failure))
