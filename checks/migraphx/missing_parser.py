"""`op-parser-missing`: its evidence, and the bridge that cures it, tried where that is possible."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix, Outcome, Skip
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.files import encoded
from opdoctor.probe.compiler import BuildError, Recipe, build
from opdoctor.text import Text, sentences, shell_line, some

from ..loading.entry_points import likely_init_functions
from ..model.demands import Demand, mentions
from . import say
from .bridge import bridge_recipe
from .installation import find_installation
from .tables import calls, live_tables, read_tables


class Unbridged(NamedTuple):
    demand: Demand
    library: Library
    operation: str | None
    """The op's name in the registry, if loading the plugin showed it."""


def report_missing_parsers(case: Case, found: Sequence[Unbridged]) -> Iterator[Outcome]:
    if not found:
        return
    operations = {
        each.demand.node.op_type: each.operation or each.demand.node.op_type for each in found
    }
    recipe = bridge_recipe(find_installation(case), operations)
    trial = _try_bridge(case, found, recipe)
    if isinstance(trial, Skip):
        yield trial
    verified = trial == say("bridge-parses")
    fix = bridge_fix(case, recipe, verified)
    for each in found:
        evidence = (*_evidence(case, each), *(() if isinstance(trial, Skip) else (trial,)))
        yield Finding(
            "op-parser-missing",
            "registration",
            say("parser-missing", op=each.demand.node.op_type),
            fix
            if each
            is min(found, key=lambda other: (not other.operation, other.demand.node.op_type))
            else Fix(say("fix-same-bridge"), fix.commands, verified),
            each.demand.node.op_type,
            each.library.path,
            evidence,
            confidence="confirmed" if each.operation else "likely",
            also_fails=("model",),
        )


def bridge_fix(case: Case, recipe: Recipe, verified: bool) -> Fix:
    compiler = case.target.environ.get("CXX", "").split() or ["c++"]
    write = f"cat > {recipe.source_name} <<'END_OF_BRIDGE'\n{recipe.source}END_OF_BRIDGE"
    text = sentences(
        say("fix-bridge", library=recipe.output_name), say("gpu-needs-more"), say("other-ways")
    )
    return Fix(text, (write, shell_line(recipe.command(compiler))), verified)


def init_hint(case: Case, library: Library) -> Text | None:
    """For a plugin that may register only when one of its functions is called."""
    names = likely_init_functions(library)
    if not names or any(
        library.elf and library.elf.exports(encoded(name)) for name in case.options.init_symbols
    ):
        return None
    paths = [each.path for each in case.libraries] + [model.path for model in case.inputs.models]
    expected = [word for op in case.options.expected_ops for word in ("--expect-op", op)]
    rerun = shell_line(["opdoctor", "check", *paths, *expected, "--init", names[0]])
    return say("init-hint", name=library.name, functions=some(names, 3), rerun=rerun)


def _evidence(case: Case, each: Unbridged) -> Iterator[Text]:
    library, op = each.library, each.demand.node.op_type
    imported, tables = calls(case, library), live_tables(case)
    if imported.register_op and not imported.register_op_parser:
        yield say("calls-only", name=library.name, function=imported.register_op)
    if each.operation:
        yield say("in-one-table", operation=each.operation, op=op)
    else:
        yield say("name-in-strings" if mentions(library, op) else "name-not-in-strings", op=op)
        if tables and (hint := init_hint(case, library)):
            yield hint
    yield each.demand.origin
    error = tables.parse_error(each.demand.model) if tables and each.demand.model else None
    yield (
        say("parse-says", message=error)
        if error and error.endswith(f": {op}")
        else say("parse-would-say", op=op)
    )


def _try_bridge(case: Case, found: Sequence[Unbridged], recipe: Recipe) -> Text | Skip:
    def not_tried(reason: Text) -> Skip:
        return Skip(
            "fix-not-tried", "registration", say("bridge-not-tried", reason=reason), undecided=False
        )

    installation = find_installation(case)
    if not (installation and live_tables(case)):
        return not_tried(say("needs-live-runtime"))
    if not all(each.operation for each in found):
        return not_tried(say("needs-registered-op"))
    if not installation.header("operation.hpp"):
        return not_tried(say("no-headers", prefix=installation.prefix))
    try:
        tables = read_tables(case, [build(recipe, case.target.environ, case.scratch)])
    except BuildError as error:
        return not_tried(
            say("build-said", reason=error.reason, lines=error.output[:1])
            if error.output
            else error.reason
        )
    assert tables is not None
    models = dict.fromkeys(each.demand.model for each in found if each.demand.model)
    errors = [tables.parse_error(model) for model in models]
    if not errors or None in errors:
        return not_tried(
            say("needs-model-and-c-api") if tables.run.succeeded else tables.run.failure
        )
    remaining = next(filter(None, errors), None)
    return say("bridge-not-enough", message=remaining) if remaining else say("bridge-parses")
