"""How much of a command's output is kept."""

KEPT = 1 << 20
"""Of the output's start, where things are loaded, and again of its end."""


def whole_lines(kept: bytes) -> bytes:
    """A secret that the cut has halved could no longer be recognised."""
    if len(kept) <= 2 * KEPT:
        return kept
    return kept[:KEPT].rpartition(b"\n")[0] + b"\n" + kept[KEPT:].partition(b"\n")[2]
