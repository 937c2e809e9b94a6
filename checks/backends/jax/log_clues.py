"""The first release of jaxlib that takes a logged FFI API version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from . import say

if TYPE_CHECKING:
    from ...inputs.logs.stated import Stated


def clues_of(clues: Mapping[str, str], stated: Stated) -> Iterator[tuple[str, str]]:
    if "wanted_api" in clues:
        wanted, releases = int(clues["wanted_api"]), say.tables["ffi_api"]["first_in"]
        if wanted > int(clues["own_api"]):
            yield "is_newer", "yes"
            yield from (("release", each) for each in releases[max(wanted - 1, 0) : wanted])
