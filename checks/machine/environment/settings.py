"""For `opdoctor env`: the variables that are known to matter, and their entries that are dead."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from opdoctor.credentials import SECRET, names_a_secret
from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.survey import Section
from opdoctor.privacy import without_secrets
from opdoctor.text import some

from . import say

_LOADER_TOKEN = re.compile(r"\$\{?(ORIGIN|LIB|PLATFORM)\b")


def describe_variables(case: Case) -> Iterator[Section]:
    shown = {
        name: SECRET if names_a_secret(name) else value
        for name, value in _known_variables(case).items()
    }
    rows = [say("setting", name=name, value=value) for name, value in shown.items()]
    yield Section(say("title-variables"), rows, {"variables": shown})


def check_paths(case: Case) -> Iterator[Finding]:
    tables = say.tables["variables"]
    for name, value in _known_variables(case).items():
        if name in tables["path_lists"].split():
            entries = re.split(r"[:\s]" if name == "LD_PRELOAD" else os.pathsep, value)
        else:
            entries = [value] if name in tables["paths"].split() else []
        # The loader searches for a bare name in LD_PRELOAD, and expands $ORIGIN and $LIB.
        judged = (each for each in entries if "/" in each or (each and name != "LD_PRELOAD"))
        dead = [each for each in judged if not (os.path.exists(each) or _LOADER_TOKEN.search(each))]
        if not dead:
            continue
        # A URL falls apart at its colons, and its pieces would not be recognised as secret.
        hidden = without_secrets(value)
        named = [each if each in hidden else SECRET for each in dead]
        unexpanded = any(re.search(r"^~|\$", each) for each in dead)
        # Vendors' scripts and images leave dead entries beside live ones, which does no harm.
        is_harmless = name != "LD_PRELOAD" and not unexpanded and any(map(os.path.exists, entries))
        yield Finding(
            "env-var-invalid",
            "dependencies",
            say("dead-entries", name=name, entries=some(dict.fromkeys(named))),
            Fix(say("fix-unexpanded" if unexpanded else "fix-dead-entries")),
            name,
            severity="note" if is_harmless else "warning",
        )


@fact
def _known_variables(case: Case) -> dict[str, str]:
    environ = case.target.environ
    known = {name for names in say.tables["variables"].values() for name in names.split()}
    known.update(name for backend in case.backends for name in backend.known_variables())
    return {name: environ[name] for name in sorted(known & environ.keys())}
