"""The fix for a logged fault. Whoever installed a package installs; whoever built it rebuilds."""

from __future__ import annotations

from opdoctor.diagnosis.findings import Fix
from opdoctor.diagnosis.registry import rules
from opdoctor.text import Text, sentences

from . import say
from .actions import actions_of, has_clues_for, spelt
from .matches import LogMatch
from .messages import Reading, advice_for


def main_fix(match: LogMatch) -> Fix:
    reading, rule = match.reading, match.reading.causes[0]
    clues = {**match.clues, "cause": rule}
    written = next((each for each in advice_for(match.runtime) if each.applies(clues)), reading)
    fix = _as_written(written, match)
    is_open = written.gives_way or (written is reading and not reading.fix)
    if is_open and (clues.get("importer") or match.dating):
        from .installing import fix_from_tables

        fix = fix_from_tables(rule, match, fix) or fix
    also = Text(reading.also, clues) if reading.also else None
    return Fix(sentences(fix.text, also), fix.commands, actions=fix.actions)


def general_advice(rule: str, match: LogMatch) -> Text:
    clues, runtime = match.clues, match.runtime
    if rule == "op-library-not-loaded" and "package" in clues:
        return say("fix-with-package", package=clues["package"], load=clues["load"])
    is_installed = clues.get("whose") == "installed" and "distribution" in clues
    for_reader = say.tables["fix_installed"] if is_installed else {}
    for_system = say.tables["fix_windows"] if clues.get("system") == "Windows" else {}
    for table in (for_reader, runtime.fix if runtime else {}, for_system, say.tables["fix"]):
        if rule in table and has_clues_for(table[rule]["en"], clues):
            return Text(table[rule], clues)
    return rules()[rule].fix


def _as_written(written: Reading, match: LogMatch) -> Fix:
    clues, rule = match.clues, match.reading.causes[0]
    text = Text(written.fix, clues) if written.fix else general_advice(rule, match)
    # Asking reads the whole log.
    uses_python = bool(written.install) and not match.stated.is_of_another_language
    actions = tuple(actions_of(written, clues, uses_python))
    return Fix(text, spelt(written.commands, clues), actions=actions)
