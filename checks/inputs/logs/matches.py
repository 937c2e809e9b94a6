"""Find the known messages in a log, in time linear in its size."""

from __future__ import annotations

import os
import re
from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Literal, NamedTuple

from opdoctor.privacy import remember, remember_from, shortened, split_without_secrets

from ...knowledge.owners import dated_as
from . import say
from .clues import clues_of, runtime_of
from .cues import CueSearch
from .forms import Form
from .messages import Clues, Kind, Reading, Runtime, kinds, runtimes
from .passages import Passage, passages
from .stated import Stated

if TYPE_CHECKING:
    from .dating import Dating

Tone = Literal["error", "warning", "noise"]

# A form that is in many passages is searched in some at each end of the log. All such forms share
# the searches, so that a log of nothing but errors takes little longer than any other.
_SEARCHES, _MOST_PASSAGES = 48, 16
_MOST_OF_A_KIND = 24
_NEAR = 6000
_MOST_QUOTED = 160


class LogMatch(NamedTuple):
    kind: Kind
    reading: Reading
    clues: Clues
    runtime: Runtime | None
    tone: Tone
    line: int
    quote: str
    stated: Stated
    dating: Dating | None


class Survey(NamedTuple):
    matches: list[LogMatch]
    """In the log's order, without repeats."""
    excerpts: list[str]
    """The log's start, and the passages with an error."""
    is_partial: bool


class _Hit(NamedTuple):
    kind: Kind
    found: re.Match[str]


def survey(log: str) -> Survey:
    remember(os.environ, ())
    chosen, is_partial = _candidates(log)
    matches: list[LogMatch] = []
    stated = Stated(log)
    seen: set[Hashable] = set()
    counts: Counter[tuple[Kind, Tone]] = Counter()
    excerpts = {next(passages(log)).text: None}
    for passage, forms in chosen:
        for kind, found in _hits(passage, forms):
            tone = _tone(passage, found)
            key = (kind, tone, found.groups() or found[0])
            if tone is None or key in seen or counts[kind, tone] == _MOST_OF_A_KIND:
                continue
            if match := _read_match(passage, kind, found, tone, stated):
                seen.add(key)
                counts[kind, tone] += 1
                matches.append(match)
                excerpts[passage.text] = None
    return Survey(matches, list(excerpts), is_partial)


def _candidates(log: str) -> tuple[list[tuple[Passage, dict[Form, Kind]]], bool]:
    """The passages worth a search with the forms to look for, and whether some were left out."""
    kind_of = {form: kind for kind in kinds() for form in kind.forms}
    places = _places(log, kind_of)
    crowded = sum(len(found) > 2 for found in places.values())
    share = min(max(_SEARCHES // (crowded or 1), 1), _MOST_PASSAGES)
    chosen: dict[Passage, dict[Form, Kind]] = {}
    for form, found in places.items():
        for passage in found[:share] + found[-share:]:
            chosen.setdefault(passage, {})[form] = kind_of[form]
    is_partial = any(len(found) > 2 * share for found in places.values())
    return sorted(chosen.items(), key=lambda pair: pair[0].start), is_partial


def _places(log: str, forms: Collection[Form]) -> dict[Form, list[Passage]]:
    """The passages that hold each form's cue; of very many, the middle ones are left out."""
    pieces = list(passages(log))
    first = _first_places(pieces, {form.cue for form in forms})
    crowded = [cue for cue, found in first.items() if len(found) > _MOST_PASSAGES]
    last = _first_places(reversed(pieces), crowded)
    return {
        form: sorted({*first[form.cue], *last.get(form.cue, ())}, key=lambda each: each.start)
        for form in forms
    }


def _first_places(pieces: Iterable[Passage], cues: Collection[bytes]) -> dict[bytes, list[Passage]]:
    places: dict[bytes, list[Passage]] = {cue: [] for cue in cues}
    search = CueSearch(cues)
    for passage in takewhile(lambda _: search.wanted, pieces):
        for cue in search.found_in(passage.raw):
            places[cue].append(passage)
            if len(places[cue]) > _MOST_PASSAGES:
                search.wanted.remove(cue)
    return places


def _hits(passage: Passage, forms: dict[Form, Kind]) -> list[_Hit]:
    """Of two that overlap, the longer one knows more."""
    matches = [
        _Hit(kind, found)
        for form, kind in forms.items()
        for found in _sampled(form.pattern(passage.broken_words).finditer(passage.lowered))
    ]
    taken, kept = bytearray(len(passage.text)), []
    for match in sorted(matches, key=lambda each: -len(each.found[0])):
        start, end = match.found.span()
        if not any(taken[start:end:4]):
            taken[start:end] = b"\1" * (end - start)
            kept += [match] if passage.is_whole(start, end) else []
    return sorted(kept, key=lambda each: each.found.start())


def _sampled(matches: Iterator[re.Match[str]]) -> list[re.Match[str]]:
    """The first and the last ones, where a passage is full of one form."""
    first = list(islice(matches, _MOST_OF_A_KIND))
    return [*first, *deque(matches, maxlen=_MOST_OF_A_KIND)]


def _tone(passage: Passage, found: re.Match[str]) -> Tone | None:
    """None for a message that is only quoted in pasted code."""
    before, after = passage.rest_of_line(*found.span())
    patterns = say.tables["tone"]
    if re.match(patterns["code"], before):
        return None
    line = before + passage.text[found.start() : found.end()] + after
    if any(mark in line for mark in patterns["noise"]):
        return "noise"
    return "warning" if re.search(patterns["warning"], before) else "error"


def _read_match(
    passage: Passage, kind: Kind, found: re.Match[str], tone: Tone, stated: Stated
) -> LogMatch | None:
    before, after = passage.rest_of_line(*found.span())
    said = " ".join(passage.text[found.start() : found.end()].split())
    context = {
        "line": before + said + after,
        "before": passage.text[max(found.start() - _NEAR, 0) : found.start()],
        "after": passage.text[found.end() : found.end() + _NEAR],
        "near": passage.text[max(found.start() - _NEAR, 0) : found.end() + _NEAR],
    }
    captured = {name: passage.text[slice(*found.span(name))] for name in found.groupdict()}
    runtime = kind.runtime or runtime_of(context)
    clues = clues_of(context | captured, runtime, stated)
    dating = None
    if "name" in clues and (framework := dated_as(clues.get("owner"))):
        from .dating import date

        if dating := date(framework, clues, stated):
            clues |= dating.clues()
    if (reading := kind.read(clues)) is None:
        return None
    remember_from(passage.text, context["line"])
    quote = _quote(passage, *found.span())
    runtime = next((each for each in runtimes() if each.title == clues.get("owner")), runtime)
    return LogMatch(
        kind,
        reading,
        clues,
        runtime,
        tone,
        passage.line_number(found.start()),
        quote,
        stated,
        dating,
    )


def _quote(passage: Passage, start: int, end: int) -> str:
    """The message with its surroundings, which are cut only when their secrets have gone."""
    lead, rest = passage.rest_of_line(start, end, _NEAR)
    before, said, after = split_without_secrets(lead, passage.text[start:end], rest)
    before = shortened(before[::-1], _MOST_QUOTED)[::-1]
    return before + " ".join(said.split()) + shortened(after, _MOST_QUOTED)
