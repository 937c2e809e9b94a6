"""Parse Python code that nobody vouches for."""

from __future__ import annotations

import ast
import symtable
import sys
import warnings


def parse_source(source: str | bytes) -> ast.Module:
    """Raises `SyntaxError` or `ValueError`; if nested deep, `RecursionError` or `MemoryError`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if sys.version_info < (3, 11) and len(source) > 10_000:
            # There `ast` overruns the C stack on a long chain of operators; this counts its depth.
            symtable.symtable(source, "", "exec")  # type: ignore[arg-type, unused-ignore]
        return ast.parse(source)
