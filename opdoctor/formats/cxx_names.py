"""C++ symbol names: demangled, and split into the parts that can differ between twins."""

from __future__ import annotations

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from .cxx_growth import LONGEST_DEMANGLED_NAME, within_bounds
from .files import decoded, encoded

_LONGEST_MANGLED_NAME = 4096
# Each carries LLVM's demangler in its wheel; the first needs Python 3.11.
_BUNDLED = "pycxxfilt" if sys.version_info >= (3, 11) else "pydemumble"
_SONAMES = {"c": "libc.so.6", "stdc++": "libstdc++.so.6"}
_importing = threading.Lock()
# Not compiled here: a sound library needs none of them.
_SPECIAL = (
    r"(vtable|VTT|typeinfo name|typeinfo|guard variable|TLS \w+ function"
    r"|thread-local \w+ routine) for |((?:non-)?virtual|covariant return) thunk to "
)
_ABI_TAG = r"\[abi:(\w+)\]"
_OPERATOR = (
    r"\boperator(?: ?(?:new|delete)(?: ?\[\])?|\(\)|\[\]|<=>|<<=?|>>=?|->\*?|[-+*/%^&|~!=<>,]=?"
    r"(?:(?<=\+)\+|(?<=-)-|(?<=&)&|(?<=\|)\|)?| [^(]+(?=\())"
)
_QUALIFIERS = re.compile(r"(?:\s*(?:const|volatile|&&|&|noexcept))*$")
_SPELLINGS = {
    "basic_string<char, std::char_traits<char>, std::allocator<char>>": "string",
    "basic_string_view<char, std::char_traits<char>>": "string_view",
}


class Part(NamedTuple):
    """One step of a qualified name, such as `Functor<float>`."""

    identifier: str
    arguments: tuple[str, ...] | None = None

    def __str__(self) -> str:
        if self.arguments is None:
            return self.identifier
        return f"{self.identifier}<{', '.join(self.arguments)}>"


class CxxName(NamedTuple):
    text: str
    mangled: bool
    parts: tuple[Part, ...]
    parameters: tuple[str, ...] | None = None
    qualifiers: str = ""
    special: str = ""
    """`vtable`, `typeinfo` and the like; `parts` then names the class."""

    @property
    def identifiers(self) -> tuple[str, ...]:
        return tuple(part.identifier for part in self.parts)

    @property
    def scope(self) -> str:
        return "::".join(map(str, self.parts[:-1]))

    @property
    def qualified(self) -> str:
        return "::".join(map(str, self.parts))

    @property
    def template_arguments(self) -> tuple[str, ...]:
        return tuple(argument for part in self.parts for argument in part.arguments or ())

    @property
    def innermost_template(self) -> Part:
        return next(part for part in reversed(self.parts) if part.arguments is not None)

    @property
    def is_template(self) -> bool:
        return any(part.arguments is not None for part in self.parts)


def demangle(symbol: bytes) -> str:
    """The name as a linker would print it, or unchanged if it is not a C++ name."""
    return _by_gnu(symbol) or _by_llvm(symbol) or decoded(symbol)


def parse_symbol(symbol: bytes) -> CxxName:
    return _parsed(symbol, demangle(symbol))


def parse_pair(first: bytes, second: bytes) -> tuple[CxxName, CxxName]:
    """Two names to compare, through one demangler: the two spell some types differently."""
    if bool(_by_gnu(first)) != bool(_by_gnu(second)) and _by_llvm(first) and _by_llvm(second):
        return _parsed(first, _by_llvm(first)), _parsed(second, _by_llvm(second))
    return parse_symbol(first), parse_symbol(second)


def length_prefixed(identifier: str) -> bytes:
    """As an identifier stands in a mangled name."""
    raw = encoded(identifier)
    return b"%d%s" % (len(raw), raw)


def marks_of(identifier: str, platform: str) -> list[bytes]:
    """As it may stand in a name of that platform. On Windows, MinGW mangles as GCC does."""
    return [length_prefixed(identifier), *[encoded(f"{identifier}@")] * (platform == "Windows")]


def _is_mangled(symbol: bytes) -> bool:
    return symbol.startswith(b"_Z") and len(symbol) <= _LONGEST_MANGLED_NAME and symbol.isascii()


@lru_cache(maxsize=8192)
def _by_gnu(symbol: bytes) -> str:
    if _is_mangled(symbol) and (cxxfilt := _demangler("cxxfilt")):
        with suppress(cxxfilt.Error):
            return _tidy(within_bounds(cxxfilt.demangle, symbol.decode()))
    return ""


def _by_llvm(symbol: bytes) -> str:
    if symbol.startswith(b"?") and len(symbol) <= _LONGEST_MANGLED_NAME and symbol.isascii():
        return _undecorated(symbol.decode())
    if _is_mangled(symbol) and (bundled := _demangler(_BUNDLED)):
        with suppress(ValueError):
            return _tidy(within_bounds(lambda name: bundled.demangle(name) or "", symbol.decode()))
    return ""


@lru_cache(maxsize=8192)
def _undecorated(name: str) -> str:
    from .msvc_names import in_common_spelling, may_explode

    if not may_explode(name) and (bundled := _demangler(_BUNDLED)):
        with suppress(ValueError):
            text = bundled.demangle(name) or name
            if text != name and len(text) <= LONGEST_DEMANGLED_NAME:
                return _tidy(in_common_spelling(text))
    return ""


@cache
def _demangler(module: str) -> ModuleType | None:
    """On Linux both open libstdc++, which may be the very file at fault."""
    try:
        with _importing, _libraries_by_soname():
            return import_module(module)
    except (ImportError, OSError, AttributeError):
        return None


@contextmanager
def _libraries_by_soname() -> Iterator[None]:
    """cxxfilt calls `find_library` on import, which on Linux starts ldconfig and even gcc."""
    from ctypes import util

    original = util.find_library
    if sys.platform == "linux":
        vars(util)["find_library"] = _SONAMES.get
    try:
        yield
    finally:
        util.find_library = original


def _parsed(symbol: bytes, text: str) -> CxxName:
    return parse_name(text) if text != decoded(symbol) else CxxName(text, False, (Part(text),))


@lru_cache(maxsize=8192)
def parse_name(text: str) -> CxxName:
    special = re.match(_SPECIAL, text)
    plain = re.sub(_ABI_TAG, "", text[special.end() :] if special else text)
    # Operators and the anonymous namespace hold brackets that open nothing.
    masked = re.sub(_OPERATOR, lambda match: "_" * len(match[0]), plain)
    masked = masked.replace("(anonymous namespace)", "_" * len("(anonymous namespace)"))
    parameters, qualifiers, end = None, "", len(plain)
    closing = masked.rfind(")")
    if closing >= 0 and _QUALIFIERS.match(masked, closing + 1):
        end = max((at for at in _outermost(masked[:closing], "(")), default=end)
        parameters = _split(plain[end + 1 : closing], masked[end + 1 : closing], ",")
        qualifiers = plain[closing + 1 :].strip()
    # A function template's return type comes first.
    start = max((at + 1 for at in _outermost(masked[:end].replace("_ <", "__<"), " ")), default=0)
    pieces = _split(plain[start:end], masked[start:end], "::") or (plain,)
    label = (special[1] or "thunk") if special else ""
    return CxxName(text, True, tuple(map(_part, pieces)), parameters, qualifiers, label)


def _tidy(text: str) -> str:
    """Bring the two demanglers to one spelling, and shorten the noisiest standard types."""
    text = re.sub(r"(?<=>)(?<!operator>)(?<!operator>>) (?=>)", "", text)
    for long, short in _SPELLINGS.items():
        text = re.sub(re.escape(long) + "(?!::)", short, text)
    return text


def _part(piece: str) -> Part:
    masked = re.sub(_OPERATOR, lambda match: "_" * len(match[0]), piece)
    opening = masked.find("<")
    if opening <= 0 or not masked.endswith(">"):
        return Part(piece)
    inner = slice(opening + 1, -1)
    return Part(piece[:opening].strip(), _split(piece[inner], masked[inner], ","))


def _outermost(masked: str, token: str) -> Iterator[int]:
    depth = 0
    for at, character in enumerate(masked):
        if depth == 0 and masked.startswith(token, at):
            yield at
        if character in "<([{":
            depth += 1
        elif character in ">)]}":
            depth -= 1


def _split(text: str, masked: str, separator: str) -> tuple[str, ...]:
    pieces, start = [], 0
    for at in _outermost(masked, separator):
        if at >= start:
            pieces.append(text[start:at].strip())
            start = at + len(separator)
    pieces.append(text[start:].strip())
    return tuple(filter(None, pieces))
