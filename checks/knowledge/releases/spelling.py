"""One spelling for a C++ name, whichever demangler printed it and for whichever string ABI."""

from __future__ import annotations

import re
from binascii import b2a_base64
from hashlib import blake2b
from typing import Literal

from opdoctor.formats.cxx_names import demangle
from opdoctor.formats.files import decoded, encoded

StringAbi = Literal["old", "new", "libc++"]

# `int64_t` is `long long` on macOS.
_REPLACED = (
    ("[abi:cxx11]", ""),
    ("std::__cxx11::", "std::"),
    ("std::__1::", "std::"),
    ("long long", "long"),
    (" ", ""),
    ("basic_string<char,std::char_traits<char>,std::allocator<char>>", "string"),
    ("basic_string_view<char,std::char_traits<char>>", "string_view"),
    ("basic_ostream<char,std::char_traits<char>>", "ostream"),
    ("basic_istream<char,std::char_traits<char>>", "istream"),
    ("basic_iostream<char,std::char_traits<char>>", "iostream"),
    ("decltype(nullptr)", "std::nullptr_t"),
    ("::~basic_string(", "::~string("),
    ("::basic_string(", "::string("),
    ("TLSinitfunctionfor", "thread-localinitializationroutinefor"),
    ("TLSwrapperfunctionfor", "thread-localwrapperroutinefor"),
)
_DIFFERS_BY_ABI = r"std::(string|wstring|basic_string|list|basic_[io]?stringstream)\b"


def readable(name: bytes | str) -> str:
    """Demangled, and without a symbol version or Mach-O's leading underscore."""
    symbol = (name if isinstance(name, bytes) else encoded(name)).strip()
    symbol = symbol if symbol.startswith(b"?") else symbol.partition(b"@")[0]
    return demangle(symbol[1:] if symbol.startswith(b"__Z") else symbol)


def decorated(name: bytes | str) -> str | None:
    """A name of MSVC's is recorded as it is: its return type and its access count too."""
    text = (name if isinstance(name, str) else decoded(name)).strip()
    return text if text.startswith("?") else None


def key_of(text: str) -> bytes:
    """42 bits: one look-up in forty million finds another name's line."""
    for spelt, plain in _REPLACED:
        text = text.replace(spelt, plain)
    return b2a_base64(blake2b(encoded(text), digest_size=6).digest())[:7]


def string_abi_of(text: str) -> StringAbi | None:
    """As far as the name shows it. The old ABI leaves no mark for a string that is returned."""
    if "std::__1::" in text:
        return "libc++"
    if "cxx11" in text:
        return "new"
    return "old" if re.search(_DIFFERS_BY_ABI, text) else None
