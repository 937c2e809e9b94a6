"""The first release of LiteRT that has the built-in op which a log asks for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...inputs.logs.stated import Stated


def clues_of(clues: Mapping[str, str], stated: Stated) -> Iterator[tuple[str, str]]:
    if "op_version" not in clues:
        return
    from ...knowledge.releases.records import releases
    from .model_file import Op, built_in_names

    if clues["op"] in (names := built_in_names()):
        op = Op(names.index(clues["op"]), clues["op"], int(clues["op_version"]))
        fitting = (
            x for x in releases("ai-edge-litert") if op.highest_in(x.op_versions) >= op.version
        )
        if first := next(fitting, None):
            yield "first", first.version
