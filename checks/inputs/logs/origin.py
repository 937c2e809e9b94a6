"""The machine that a log comes from, as far as the log itself shows it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from opdoctor.target.description import Description
from opdoctor.text import Text

from . import say
from .messages import runtimes


def origin_of(excerpts: Sequence[str], source: Text) -> Description:
    text, shows = "\n".join(excerpts[:3]), say.tables["origin"]
    system = system_of(text)
    cpu = _only(re.findall(shows["cpu"], text))
    python = _only(f"3.{''.join(groups)}" for groups in re.findall(shows["python"], text))
    libc = "musl" if re.search(shows["musl"], text) else None
    versions = {
        each.backend: _only(re.findall(each.version, text))
        for each in runtimes()
        if each.backend and each.version and any(mark in text.lower() for mark in each.marks)
    }
    platform = " ".join(filter(None, (system, cpu, libc and f"({libc})"))) or None
    known = {backend: version for backend, version in versions.items() if version}
    return Description(source, platform, system, cpu, libc, python=python, runtimes=known)


def system_of(text: str) -> str | None:
    shows = say.tables["origin"]
    if systems := [name for name, mark in shows["system"].items() if re.search(mark, text)]:
        return _only(systems)
    is_hinted = re.search(shows["hints_of_windows"], text)
    return "Windows" if is_hinted and not re.search(shows["hints_of_unix"], text) else None


def _only(values: Iterable[str]) -> str | None:
    """A post that names two, such as one that works and one that fails, decides nothing."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
