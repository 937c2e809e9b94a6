"""The marks that a build leaves in a library."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

from opdoctor.formats.binary import Binary
from opdoctor.formats.elf import ElfImage

from .versions import numbers

_LONGEST_COMMENT = 1 << 16
_COMPILER = re.compile(rb"(GCC): \([^)\0]*\) (\d[\d.]*)|(clang) version (\d[\d.]*)")
_OLD_STRING = re.compile(rb"_Z(N?K?Ss|.*RKSs)")
_ABSEIL = re.compile(rb"4absl\d\d(lts_20(?:\d{6}|\d\d_\d\d_\d\d))")


def compilers(image: ElfImage) -> list[str]:
    """The C library's start-up objects bring their GCC's mark too, so clang's outranks it."""
    comment = image.sections.get(".comment", range(0))[:_LONGEST_COMMENT]
    found = _COMPILER.findall(image.data[comment.start : comment.stop])
    names = dict.fromkeys(b" ".join(filter(None, groups)).decode() for groups in found)
    return [name for name in names if name.startswith("clang")] or list(names)


def newest(versions: Iterable[str], family: str) -> str | None:
    found = (re.fullmatch(family + r"_(\d+(?:\.\d+)*)", name) for name in versions)
    versions = (each[1] for each in found if each)
    return max(versions, key=numbers, default=None)


def string_abi_used(image: ElfImage) -> int | None:
    names = [wanted.name for wanted in image.symbols.imports]
    if any(b"St7__cxx11" in name for name in names):
        return 1
    return 0 if any(map(_OLD_STRING.match, names)) else None


def string_abi_offered(core: ElfImage | None) -> int | None:
    """Of a framework's core library, whose interface always has strings."""
    return int(any(core.exports_containing(b"St7__cxx11"))) if core else None


def abseil_among(names: Iterable[bytes]) -> str | None:
    found = next(filter(None, map(_ABSEIL.search, names)), None)
    return found[1].decode() if found else None


def abseil_offered(core: Binary) -> str | None:
    return abseil_among(islice(core.exports_containing(b"4absl1"), 50))


def python_in_name(file: str) -> str | None:
    """`3.11` for `m.cpython-311-x86_64-linux-gnu.so`; also `3.14t`, `3.11d` and `3.11 (PyPy)`."""
    tag = re.search(r"\.(cpython-|cp(?=\w+-win)|pypy|graalpy\d+-)(\d)(\d+)(t?d?)", file)
    if tag is None:
        return None
    maker = {"c": "", "p": " (PyPy)", "g": " (GraalPy)"}[tag[1][0]]
    return f"{tag[2]}.{tag[3]}{tag[4]}{maker}"
