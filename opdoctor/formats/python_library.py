"""The parts of Python's library with which scripts put paths together.

Only the functions that are listed here are ever applied, and none of them changes anything.
"""

from __future__ import annotations

import ast
import glob
import operator
import os
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from pathlib import PurePath
from typing import Any

from .python_values import HOLE, UNKNOWN, Foreign, is_known, text_of

LONGEST_LIST = 64
_LONGEST_TEXT = 4096


def _matches(folder: str, pattern: str) -> Any:
    """No match is no answer: the script may make the file, or run elsewhere."""
    if HOLE in folder + pattern or pattern.count("*") > 3:
        return UNKNOWN
    return sorted(islice(glob.iglob(pattern, root_dir=folder), LONGEST_LIST)) or UNKNOWN


def _paths_matching(folder: str, path: str, pattern: str) -> Any:
    found = _matches(folder, f"{path}/{pattern}")
    return list(map(PurePath, found)) if isinstance(found, list) else found


def _exists(folder: str, path: str) -> Any:
    return UNKNOWN if HOLE in folder + path else os.path.exists(os.path.join(folder, path))


def absolute(folder: str, path: str) -> str:
    return path if HOLE in path else os.path.normpath(os.path.join(folder, path))


def _real(folder: str, path: str) -> str:
    return path if HOLE in folder + path else os.path.realpath(os.path.join(folder, path))


def _parent(path: str) -> str:
    return HOLE if path.endswith(HOLE) else os.path.dirname(path)


CONSTANTS: Mapping[str, Any] = {
    "os.curdir": ".",
    "os.name": os.name,
    "os.pardir": "..",
    "os.path.pardir": "..",
    "os.path.sep": os.sep,
    "os.pathsep": os.pathsep,
    "os.sep": os.sep,
    "sys.platform": sys.platform,
}
# These take the working folder first.
_IN_FOLDER: Mapping[str, Callable[..., Any]] = {
    "glob.glob": _matches,
    "glob.iglob": _matches,
    "os.getcwd": str,
    "os.path.abspath": absolute,
    "os.path.exists": _exists,
    "os.path.isfile": _exists,
    "os.path.realpath": _real,
    "pathlib.Path.absolute": PurePath,
    "pathlib.Path.cwd": PurePath,
    "pathlib.Path.exists": _exists,
    "pathlib.Path.glob": _paths_matching,
    "pathlib.Path.is_file": _exists,
    "pathlib.Path.resolve": lambda folder, path: PurePath(_real(folder, path)),
}
_ON_TEXT: Mapping[str, Callable[..., Any]] = {
    "os.fsdecode": str,
    "os.fsencode": str,
    "os.fspath": str,
    "os.path.basename": os.path.basename,
    "os.path.dirname": _parent,
    "os.path.expanduser": os.path.expanduser,
    "os.path.join": os.path.join,
    "os.path.normpath": os.path.normpath,
    "os.path.split": lambda path: list(os.path.split(path)),
    "os.path.splitext": lambda path: list(os.path.splitext(path)),
    "pathlib.Path": PurePath,
    "pathlib.Path.as_posix": str,
    "pathlib.Path.expanduser": lambda path: PurePath(os.path.expanduser(path)),
    "pathlib.Path.home": lambda: PurePath(os.path.expanduser("~")),
    "pathlib.Path.joinpath": PurePath,
    "pathlib.Path.with_name": lambda path, name: PurePath(path).with_name(name),
    "pathlib.Path.with_suffix": lambda path, suffix: PurePath(path).with_suffix(suffix),
    "pathlib.PurePath": PurePath,
    "platform.machine": platform.machine,
    "platform.system": platform.system,
    "str": str,
}
_TEXT_METHODS = ("endswith", "lower", "replace", "rstrip", "split", "startswith", "strip", "upper")
_COMPARISONS: Mapping[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def apply_function(name: str, arguments: Sequence[Any], folder: str) -> Any:
    """None if the function is not one of those known."""
    if name in ("list", "tuple", "sorted") and arguments and isinstance(arguments[0], list):
        return list(arguments[0])
    if name == "next" and arguments and isinstance(arguments[0], list):
        # Of several files, the system chooses which comes first.
        return arguments[0][0] if len(arguments[0]) == 1 else UNKNOWN
    if name in _IN_FOLDER:
        return _tried(_IN_FOLDER[name], folder, *map(text_of, arguments))
    return _tried(_ON_TEXT[name], *map(text_of, arguments)) if name in _ON_TEXT else None


def apply_method(owner: Any, name: str, arguments: Sequence[Any], named: Mapping[str, Any]) -> Any:
    texts = list(map(text_of, arguments))
    if isinstance(owner, list) and name in ("append", "insert", "extend") and arguments:
        added = arguments[-1] if name == "extend" else [arguments[-1]]
        owner += added if isinstance(added, list) else [UNKNOWN]
        if len(owner) > LONGEST_LIST:
            owner[LONGEST_LIST - 1 :] = [UNKNOWN]
    if isinstance(owner, dict) and name == "get" and texts:
        return owner.get(texts[0], UNKNOWN)
    if not isinstance(owner, str):
        return UNKNOWN
    if name in ("encode", "decode"):
        return owner
    if name == "join" and arguments and isinstance(arguments[0], list):
        return bounded(owner.join(map(text_of, arguments[0])))
    if name == "format":
        return _formatted(owner, texts, named)
    if name in _TEXT_METHODS and all(map(is_known, (owner, *arguments))):
        return _tried(getattr(owner, name), *arguments)
    return UNKNOWN


def path_attribute(path: PurePath, name: str) -> Any:
    """None for a method."""
    if name == "parent":
        return PurePath(_parent(str(path)))
    if name not in ("parents", "name", "stem", "suffix"):
        return None
    if not is_known(path):
        return UNKNOWN
    return list(path.parents) if name == "parents" else getattr(path, name)


def combine(left: Any, operation: ast.operator, right: Any) -> Any:
    kinds = (type(left), type(right))
    if isinstance(operation, ast.Div) and (isinstance(left, PurePath) or str in kinds):
        return bounded(PurePath(text_of(left), text_of(right)))
    if isinstance(operation, ast.Div) and isinstance(right, PurePath):
        return bounded(PurePath(HOLE, right))
    if isinstance(operation, ast.Add) and kinds == (list, list):
        return bounded(left + right)
    if isinstance(operation, ast.Add) and str in kinds:
        return bounded(text_of(left) + text_of(right))
    if isinstance(operation, ast.Mod) and isinstance(left, str):
        items = map(text_of, right if isinstance(right, list) else [right])
        return bounded(re.sub(r"%[^a-z]*[a-z]", lambda hit: _filled(hit, next(items, HOLE)), left))
    return UNKNOWN


def compare(left: Any, operation: ast.cmpop, right: Any) -> Any:
    if type(operation) in _COMPARISONS and is_known(left) and is_known(right):
        return _tried(_COMPARISONS[type(operation)], left, right)
    return UNKNOWN


def item_of(container: Any, key: Any) -> Any:
    is_plain = isinstance(container, list | dict) and not isinstance(key, Foreign | list | dict)
    return _tried(operator.getitem, container, key) if is_plain else UNKNOWN


def bounded(value: Any) -> Any:
    """A few lines can double a value until it fills the memory."""
    if isinstance(value, list):
        return value if len(value) <= LONGEST_LIST else UNKNOWN
    return value if len(text_of(value)) <= _LONGEST_TEXT else UNKNOWN


def _filled(field: re.Match[str], text: str) -> str:
    return text if field[0] in ("%s", "%d") else HOLE


def _formatted(template: str, texts: Sequence[str], named: Mapping[str, Any]) -> Any:
    in_turn = iter(texts)
    fields = {**dict(zip(map(str, range(len(texts))), texts, strict=True)), **named}

    def fill(field: re.Match[str]) -> str:
        return text_of(fields.get(field[1])) if field[1] else next(in_turn, HOLE)

    return bounded(re.sub(r"\{([^{}]*)\}", fill, template))


def _tried(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return bounded(function(*arguments))
    except (TypeError, ValueError, LookupError, OSError):
        return UNKNOWN
