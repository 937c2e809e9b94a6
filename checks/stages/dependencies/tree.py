"""Put the loader's search into words, and draw the dependency tree for `--verbose`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Detail
from opdoctor.loader.objects import Loaded, Miss, Place
from opdoctor.text import Text, some

from . import say
from .link import DllLink, Link, plugin_links


def how_found(place: Place) -> Text:
    return say(f"route-{place.route}", owner=place.owner.name if place.owner else "")


def chain_to(requester: Loaded[Any], name: str) -> tuple[Text, ...]:
    names, parent = [name, requester.name], requester.parent
    while parent:
        names.append(parent.name)
        parent = parent.parent
    return (say("needed-through", chain=" -> ".join(names[::-1])),) if requester.parent else ()


def places_searched(miss: Miss[Any]) -> Iterator[Text]:
    folders: dict[Text, list[str]] = {}
    for place, _ in miss.tried:
        # A folder's CPU subfolders come first, and say nothing new.
        if place.route != "path" and "/glibc-hwcaps/" not in place.path:
            folders.setdefault(how_found(place), []).append(os.path.dirname(place.path))
    for how, searched in folders.items():
        yield say("searched", how=how, folders=some(dict.fromkeys(searched), 8))


def show_trees(case: Case) -> Iterator[Detail]:
    for link in plugin_links(case) if case.options.verbose else ():
        title = say("tree-title", name=link.library.name)
        yield Detail(title, list(_branches(link, link.opening.root, 0)))


def _branches(
    link: Link | DllLink, requester: Loaded[Any], depth: int
) -> Iterator[tuple[int, Text]]:
    for name, found in requester.needs.items():
        if isinstance(found, Miss):
            yield depth, say("tree-missing" if link.on_target else "tree-unknown", name=name)
        elif found not in link.opening.fresh:
            yield depth, say("tree-found", name=name, path=found.path, how=say("in-the-host"))
        elif found.parent is not requester:
            yield depth, say("tree-found", name=name, path=found.path, how=say("already-loaded"))
        else:
            yield depth, say("tree-found", name=name, path=found.path, how=how_found(found.place))
            yield from _branches(link, found, depth + 1)
