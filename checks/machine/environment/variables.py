"""Variables that nothing reads: with a runtime's prefix, or a slip away from a real one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import filterfalse

from opdoctor.credentials import names_a_secret
from opdoctor.diagnosis.actions import SetVariable
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Contingent, Finding, Fix, Scope
from opdoctor.formats.files import encoded
from opdoctor.text import sentences, some

from . import say


def check_variables(case: Case) -> Iterator[Finding]:
    set_by_scripts = {name: (path, line) for name, path, line in case.options.set_by_scripts}
    for backend in case.backends:
        names = [name for name in case.target.environ if name.startswith(backend.variable_prefixes)]
        runtime = case.runtime(backend)
        readers = [
            *(runtime.libraries if runtime else ()),
            *(each.location for each in case.libraries),
        ]
        for name in sorted(filterfalse(names_a_secret, names)):
            known = backend.known_variables()
            if name in known or any(_mentions(case, path, name) for path in readers):
                continue
            nearest = nearest_variables(name, known)
            advice = sentences(
                backend.variable_advice(name), say("fix-variable", nearest=some(nearest))
            )
            unread = say(
                "in-no-release-or-file" if runtime else "in-no-release", title=backend.title
            )
            script, line = set_by_scripts.get(name, (None, None))
            yield Finding(
                "env-var-unknown",
                "registration",
                say("variable-unread", title=backend.title, name=name),
                Fix(advice, actions=() if script else (SetVariable(name, None),)),
                name,
                script,
                (line, unread) if line else (unread,),
                severity="warning",
                confidence="confirmed" if runtime else "likely",
                backend=backend.name,
            )


def check_spelling(case: Case) -> Iterator[Finding]:
    environ = case.target.environ
    for meant in say.tables["often_misspelt"]:
        for name, value in environ.items():
            # PYTHON_PATH=/usr/bin/python3 is a script's own variable, and no slip.
            if (
                _is_slip(name, meant)
                and value not in environ.get(meant, "")
                and not os.path.isfile(value)
            ):
                yield Finding(
                    "env-var-unknown",
                    "dependencies",
                    say("variable-misspelt", name=name, meant=meant),
                    Fix(say("fix-spelling"), (case.target.shell.copy_variable(name, meant),)),
                    name,
                    severity="warning",
                    confidence="likely",
                )


def check_spelling_after_error(case: Case) -> Iterator[Contingent]:
    yield Contingent([Scope()], beside=list(check_spelling(case)))


def nearest_variables(name: str, known: Sequence[str]) -> list[str]:
    """By the words in common, then by spelling."""
    words = set(name.split("_"))

    def likeness(other: str) -> tuple[bool, int, float]:
        spelling = SequenceMatcher(None, name, other).ratio()
        return spelling > 0.9, len(words & set(other.split("_"))), spelling

    return sorted(known, key=likeness, reverse=True)[:3]


def _is_slip(name: str, meant: str) -> bool:
    """One letter added, dropped, changed or swapped, and not at the start."""
    if name == meant or not re.fullmatch(r"\w+", name, re.ASCII) or name[0].upper() != meant[0]:
        return False

    def shortened(word: str) -> set[str]:
        return {word, *(word[:at] + word[at + 1 :] for at in range(len(word)))}

    return not name[-1].isdigit() and not shortened(name.upper()).isdisjoint(shortened(meant))


def _mentions(case: Case, path: str, name: str) -> bool:
    image, text, at = case.target.files.image(path), encoded(name) + b"\0", 0
    while image and (at := image.data.find(text, at + 1)) > 0:
        if not re.match(rb"[A-Z0-9_]", image.data[at - 1 : at]):
            return True
    return False
