"""Tell what opdoctor wrote, and may replace, from a file of the user's."""

from __future__ import annotations

import os
import re
from string import Formatter
from typing import get_args

from .. import snapshot
from ..diagnosis.report import Verdict
from ..text import LANGUAGES, Catalogue, say

_ENOUGH = 1 << 16
_STARTS = (
    r'\{\s*"schema":\s*\d+,\s*"tool_version":\s*"[^"]*",\s*"verdict":',
    r'\{\s*"schema":\s*\d+,\s*"id":\s*"[^"]*",\s*"stage":\s*"\w+",\s*"title":',
    r'\{[^{]*"runs":\s*\[\s*\{\s*"tool":\s*\{\s*"driver":\s*\{\s*"name":\s*"opdoctor"',
    r'<\?xml [^>]*>\s*<testsuites name="opdoctor"',
    r"\*\*opdoctor \d\S* · ",
    r"::stop-commands::[\da-f]{64}\n",
    r"#!/usr/bin/env python3\n# .*\n# opdoctor \d\S*\n",
)
_LADDER = r" [✓✗–] \w+(?:   [✓✗–] \w+)+\n"
_ENVIRONMENT = r"\w+  +\S.*\n(?:(?=.*  ).*\n){5}"
_FINDING_OR_SKIP = r"\w+\[[a-z\d-]+\]: |\w+ \[[\w-]+\](?:[:：]| ?[(（])"
_PACKAGES = r"Python \d.*\n\n|.*\n [✓✗!?–] \S"
_TABLE = r"(?:.*\n)? +\S.*\n\S.*   [✓✗?] "


def is_own_file(path: str) -> bool:
    """A report in any format and language, a snapshot or a collector. Raises `OSError`."""
    from ..snapshot.opening import is_snapshot

    with open(path, "rb") as file:
        start = _decoded(file.read(_ENOUGH))
        file.seek(max(os.fstat(file.fileno()).st_size - _ENOUGH, 0))
        last_line = _decoded(file.read(_ENOUGH)).rstrip("\n").rpartition("\n")[2]
    return (
        any(re.match(pattern, start) for pattern in _STARTS)
        or any(_is_text_report(start, last_line, lang) for lang in LANGUAGES)
        or is_snapshot(path)
    )


def _is_text_report(start: str, last_line: str, lang: str) -> bool:
    """Both ends count, since a log may hold a report among other things."""

    def either(*keys: str, catalogue: Catalogue = say) -> str:
        """A line can match in one way only, so that a long file cannot make the search explode."""
        patterns = (_pattern(catalogue.tables["text"][key][lang]) for key in keys)
        return f"(?={'|'.join(patterns)}).*"

    prose = start.replace("\\", "")  # Markdown has the same words, escaped.
    if re.match(rf"[a-z\d]+(-[a-z\d]+)+: .*\n\n?{either('rule-stage')}\n\n", prose):
        return True
    if re.match(either("demo-broken"), prose):
        return True
    heading = rf"(?:{either('policy-used', 'target-named', 'runtime-in')}\n)*.*\n"
    if re.fullmatch(either("how-to-use", catalogue=snapshot.say), last_line):
        return bool(re.match(heading + either("written", catalogue=snapshot.say), start))
    verdict = "|".join(say(f"verdict-{each}").render(lang) for each in get_args(Verdict))
    starts = (f"{heading} *{_LADDER}", _ENVIRONMENT, _FINDING_OR_SKIP, _PACKAGES, _TABLE)
    return bool(
        re.match(rf"({verdict})($|[:;：；])", last_line)
        and any(re.match(each, start) for each in starts)
    )


def _pattern(template: str) -> str:
    parts = Formatter().parse(template)
    return "".join(re.escape(words) + ".*?" * bool(name) for words, name, _, _ in parts)


def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
