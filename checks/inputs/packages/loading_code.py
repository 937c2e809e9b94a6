"""How a package's Python code loads its libraries. The code is parsed, and never run."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.inputs import Library
from opdoctor.diagnosis.packages import Package
from opdoctor.formats.files import decoded
from opdoctor.formats.python_syntax import parse_source

from ...stages.dependencies.copies import files_below
from . import say

_LEVELS, _FARTHER = 1, 2
_MOST_FILES = 500


def catches_failure(case: Case, package: Package, library: Library) -> bool:
    """It goes on after importing this module, or loading a library by path, has failed."""
    ways = [_importing(library)]
    if not library.is_python_module or case.recognised_backend(library):
        ways.append(say.tables["loading_calls"])
    return any(_tried(case, package, "|".join(ways)))


def falls_back(case: Case, package: Package, library: Library) -> bool:
    """When this module does not import, it imports the same names from another."""
    pattern = _importing(library)
    sources = (each for each in _sources(case, package) if re.search(pattern, each))
    for block in (block for source in sources for block in _forgiving(case, source)):
        own = (each for each in block.body if re.search(pattern, ast.unparse(each)))
        if not _imported(own).isdisjoint(_imported(block.handlers)):
            return True
    return False


def imports_outright(case: Case, package: Package, library: Library) -> bool:
    """In a statement that is under no condition, and in no function."""
    pattern = rf"(?m)^(?=import|from).*?(?:{_importing(library)})"
    return any(re.search(pattern, source) for source in _sources(case, package))


def mentions(case: Case, package: Package, name: str) -> bool:
    """It has this library's name in a string, perhaps without the number of its build."""
    stem = re.escape(name.partition(".")[0].rstrip("0123456789"))
    pattern = re.compile(rf"""["'/]{stem}[\d"'.{{%]""")
    return any(pattern.search(source) for source in _sources(case, package, _FARTHER))


def loads_under_name(case: Case, package: Package, library: Library) -> bool:
    """It gives importlib the file, and the name of the module inside."""
    exports = library.binary.exports_containing(b"PyInit_") if library.binary else ()
    modules = [re.escape(decoded(name).removeprefix("PyInit_")) for name in exports]
    code = "\n".join(_sources(case, package))
    is_named = any(re.search(rf"""["'.]{module}["']""", code) for module in modules)
    return is_named and bool(re.search("spec_from_file_location|ExtensionFileLoader", code))


@fact
def _sources(case: Case, package: Package, levels: int = _LEVELS) -> list[str]:
    is_root = package.folder == package.root
    folders = (package.folder, *package.beside)
    paths = (path for each in folders for path in files_below(case, each, levels + is_root))
    nearest = [path for path in paths if path.endswith(".py")][:_MOST_FILES]
    return list(map(case.target.files.text, nearest))


def _tried(case: Case, package: Package, pattern: str) -> Iterator[str]:
    for source in _sources(case, package):
        if re.search(pattern, source):
            guarded = (each for block in _forgiving(case, source) for each in block.body)
            yield from (code for code in map(ast.unparse, guarded) if re.search(pattern, code))


@fact
def _forgiving(case: Case, source: str) -> list[ast.Try]:
    """Each `try` that has a handler which does not raise."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        blocks = (node for node in ast.walk(parse_source(source)) if isinstance(node, ast.Try))
        # One too deep to spell again is left out here, and not by each caller.
        return [
            each for each in blocks if not all(map(_raises, each.handlers)) and ast.unparse(each)
        ]
    return []


def _importing(library: Library) -> str:
    module = re.escape(library.name.partition(".")[0])
    return rf"import .*\b{module}\b|from [\w.]*\b{module} import"


def _imported(code: Iterable[ast.AST]) -> set[str]:
    nodes = (node for each in code for node in ast.walk(each))
    return {node.asname or node.name for node in nodes if isinstance(node, ast.alias)}


def _raises(handler: ast.ExceptHandler) -> bool:
    return any(isinstance(node, ast.Raise) for node in ast.walk(handler))
