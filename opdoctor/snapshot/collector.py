"""Join the recording modules and the plan into one script for a machine without opdoctor."""

from __future__ import annotations

import re
from pathlib import Path
from pprint import pformat

from .. import __version__
from ..target.python import QUESTION
from . import say
from .plan import make_plan

_MODULES = (
    "../credentials", "skeleton", "pe_skeleton", "recording", "windows_recording", "windows_facts",
    "collecting", "collector_main",
)  # fmt: skip
_OWN_IMPORT = re.compile(r"(?m)^from (__future__|\.+\w+) import .*\n")


def collector_script(lang: str) -> str:
    sources = ((Path(__file__).parent / f"{name}.py").read_text("utf-8") for name in _MODULES)
    texts = {
        name: say.tables["text"][f"collector-{name}"][lang]
        for name in ("about", "output", "python", "include", "no-python", "cannot-write")
    }
    texts["written"] = say.tables["text"]["written"][lang]
    return "\n".join(
        (
            "#!/usr/bin/env python3",
            f"# {texts['about']}",
            f"# opdoctor {__version__}",
            "from __future__ import annotations\n",
            *(_OWN_IMPORT.sub("", source) for source in sources),
            f"\nPLAN = {pformat(make_plan(), width=100, compact=True)}",
            f"TEXTS = {pformat(texts, width=100)}",
            f"\nrun_collector(PLAN, TEXTS, {QUESTION!r})\n",
        )
    )
