"""Software that users know by a name, and not by the sonames of its libraries."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opdoctor.text import Catalogue

_KNOWN = Catalogue(__file__, "products.toml")


class Product(NamedTuple):
    name: str
    libraries: str
    releases: Mapping[str, int]
    conda: str | None = None
    apt: str | None = None
    from_apt: Mapping[str, int] = {}

    def release_of(self, sonames: Iterable[str]) -> int | None:
        names = map(_as_soname, sonames)
        return next((self.releases[each] for each in names if each in self.releases), None)


def product_of(soname: str) -> Product | None:
    known = (Product(name, **table) for name, table in _KNOWN.tables.items())
    return next((each for each in known if re.match(each.libraries, _as_soname(soname))), None)


def _as_soname(name: str) -> str:
    """avformat-58.dll is libavformat.so.58, and cudart64_12.dll is libcudart.so.12."""
    return re.sub(r"^(?:lib)?(.+?)(?:-|64_)(\d+)\.dll$", r"lib\1.so.\2", name)
