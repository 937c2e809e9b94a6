"""Variables that carry a runtime's prefix, and that nothing reads."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.formats.files import encoded
from opdoctor.text import sentences, shell_line, some

from . import say


def check_variables(case: Case) -> Iterator[Finding]:
    for backend in case.backends:
        names = [name for name in case.target.environ if name.startswith(backend.variable_prefixes)]
        runtime = case.runtime(backend)
        readers = [
            *(runtime.libraries if runtime else ()),
            *(each.location for each in case.libraries),
        ]
        for name in sorted(names):
            known = backend.known_variables()
            if name in known or any(_mentions(case, path, name) for path in readers):
                continue
            nearest = nearest_variables(name, known)
            yield Finding(
                "env-var-unknown",
                "registration",
                say("variable-unread", title=backend.title, name=name),
                Fix(
                    sentences(
                        backend.variable_advice(name), say("fix-variable", nearest=some(nearest))
                    ),
                    (shell_line(["unset", name]),),
                ),
                name,
                None,
                (
                    say(
                        "in-no-release-or-file" if runtime else "in-no-release", title=backend.title
                    ),
                ),
                severity="warning",
                confidence="confirmed" if runtime else "likely",
                backend=backend.name,
            )


def nearest_variables(name: str, known: Sequence[str]) -> list[str]:
    """By the words in common, then by spelling."""
    words = set(name.split("_"))

    def likeness(other: str) -> tuple[bool, int, float]:
        spelling = SequenceMatcher(None, name, other).ratio()
        return spelling > 0.9, len(words & set(other.split("_"))), spelling

    return sorted(known, key=likeness, reverse=True)[:3]


def _mentions(case: Case, path: str, name: str) -> bool:
    image, text, at = case.target.files.image(path), encoded(name) + b"\0", 0
    while image and (at := image.data.find(text, at + 1)) > 0:
        if not re.match(rb"[A-Z0-9_]", image.data[at - 1 : at]):
            return True
    return False
