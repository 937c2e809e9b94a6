"""Whose library has failed: an installed package's, or the reader's own build."""

from __future__ import annotations

import re
from collections.abc import Iterator

from . import say
from .messages import Clues

_INSTALLED = re.compile(r"(?:-packages/(?:[^/]{1,200}\.egg/)?|\.egg/)(\w+)")
_LOADED = re.compile(r"-packages/[\w./-]{1,300}\.(?:so|dylib|dll|pyd)\b")
_LOADER = re.compile(r"/(ctypes/|importlib/|(imp|_ops|_classes|load_library)\.py)")
_FRAME = re.compile(r'^(?:File "?)?([^"\n]{1,400}?\.py)(?:", line |:\d| in )', re.MULTILINE)
# From Python 3.9 on, the script's path is absolute.
_SCRIPT = re.compile(
    r'call last\):\s*File "((?![^"\n]{0,400}(?:/lib/python|\\[Ll]ib\\))'
    r'(?:/|[A-Za-z]:\\)[^"\n]{1,400}\.py)"'
)


def importer_of(clues: Clues) -> Iterator[tuple[str, str]]:
    """`importer` is a top-level module; `whose` is `installed`, `checkout` or `own`."""
    path = (clues.get("plugin") or clues.get("library", "")).replace("\\", "/")
    if "/" not in path.removeprefix("@rpath/"):
        # What needed the missing library is often named earlier in the line.
        path = next(iter(_LOADED.findall(clues["line"].replace("\\", "/"))), path)
    frames = [each.replace("\\", "/") for each in _FRAME.findall(clues["before"])]
    if installed := _INSTALLED.search(path):
        module, whose = _known_among(path.rpartition("/")[2]) or installed[1], "installed"
    elif "plugin" in clues or "/" in path.removeprefix("@rpath/"):
        module = _known_among(path)
        # Python prints whole paths, so one that starts at the package was shortened by its poster.
        is_whole = "/" in path and not re.match(rf"((\.{{3}}|…)/)?{module}/", path)
        whose = "own" if not module else "checkout" if is_whole else "installed"
    else:
        named = (clues.get("module", ""), clues.get("domain", ""), clues.get("install", ""))
        module = _known_among(*named) or _speaker(clues["line"])
        caller = _last_caller(frames)
        module, whose = (module, "installed") if module not in ("", caller[0]) else caller
    if clues.get("place") == "checkout":
        whose = "checkout"
    yield from (("importer", module), ("whose", whose))
    if module and (names := distributions_of(module)):
        yield "distribution", next((e for e in names[::-1] if e in clues["near"]), names[0])
    if frames and "/" not in frames[0].removeprefix("./") and " " not in frames[0]:
        yield "script", frames[0]
    elif script := _SCRIPT.search(clues["before"]):
        yield "script", script[1]


def distributions_of(module: str) -> tuple[str, ...]:
    from ...knowledge.releases import packages

    others: dict[str, str] = say.tables["distributions"]
    return (others[module],) if module in others else packages.distributions_of(module)


def _known_among(*paths: str) -> str:
    """The last folder or file that is a known package's module, but no framework's."""
    parts = [part.partition(".")[0].replace("-", "_") for path in paths for part in path.split("/")]
    return next((e for e in parts[::-1] if e and not _is_framework(e) and distributions_of(e)), "")


def _speaker(line: str) -> str:
    """The package that a message of its own names."""
    found = re.search(say.tables["speakers"], line.lower())
    return found[0] if found else ""


def _last_caller(frames: list[str]) -> tuple[str, str]:
    """A framework's failure is its own, unless it was only asked to load a library."""
    frame = next((each for each in reversed(frames) if not _LOADER.search(each)), "")
    if installed := _INSTALLED.search(frame):
        return ("", "") if _is_framework(installed[1]) else (installed[1], "installed")
    module = _known_among(frame.rpartition("/")[0])
    return module, "checkout" if module else ""


def _is_framework(module: str) -> bool:
    return module in say.tables["framework_modules"]
