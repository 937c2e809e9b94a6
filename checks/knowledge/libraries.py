"""Well-known libraries, by their file names."""

from __future__ import annotations

import re

from opdoctor.diagnosis.backend import Toolkit
from opdoctor.text import Catalogue

from .versions import dotted, numbers

KNOWN = Catalogue(__file__, "libraries.toml")
# A wheel's private copy has a hash in its name.
_TOOLKIT_LIBRARY = re.compile(
    r"lib(?:(?P<cuda>cudart|cublas)|amdhip64|galaxyhip)(?:[-.][0-9a-f]{8})?\.so\.(?P<version>[\d.]+)"
)
_CUDA_DLL = re.compile(r"(?:cudart|cublas)64_(1\d|[89])(\d?)(?:[-.][0-9a-f]+)?\.dll$")


def is_system_library(name: str) -> bool:
    """Or on Windows, a part of the Visual C++ Redistributable."""
    return _is("system", name)


def is_the_hosts(name: str) -> bool:
    """One that nobody ships with a plugin, so that its absence among the files says nothing."""
    return is_system_library(name) or bool(python_of_dll(name)) or is_debug_runtime(name)


def is_debug_runtime(name: str) -> bool:
    return _is("debug", name)


def is_toolkit_library(name: str) -> bool:
    return _is("toolkit", name)


def is_compiler_library(name: str) -> bool:
    return _is("compiler", name)


def python_of_dll(name: str) -> str | None:
    """`3.11` for python311.dll, and `3` for the stable ABI's python3.dll."""
    found = re.fullmatch(r"python(\d)(\d*)(t?)\.dll", name.lower())
    return f"{found[1]}.{found[2]}".rstrip(".") + found[3] if found else None


def source_of_dll(name: str) -> str | None:
    """The product that brings it."""
    sources: dict[str, str] = KNOWN.tables["dll_sources"]
    known = (sources[each] for each in sources if re.match(each, name.lower()))
    return next(known, None) if name.lower().endswith(".dll") else None


def driver_symbols(name: str) -> str | None:
    """If this is a device driver's library, the pattern of the symbols that it provides."""
    pattern: str | None = KNOWN.tables["drivers"].get(name.partition(".so")[0].lower())
    return pattern


def toolkit_of_soname(soname: str) -> Toolkit | None:
    if dll := _CUDA_DLL.match(soname.lower()):
        major, minor = dll[1], dll[2]
        return Toolkit("CUDA", f"{major}.{minor}" if minor and int(major) < 11 else major)
    if not (named := _TOOLKIT_LIBRARY.fullmatch(soname)) or not numbers(named["version"]):
        return None
    release = numbers(named["version"])
    # Every CUDA 11 calls its runtime libcudart.so.11.0; before that the minor number counted.
    shown = release[:2] if named["cuda"] and release[0] < 11 else release[:1]
    return Toolkit("CUDA" if named["cuda"] else "ROCm", dotted(shown))


def _is(kind: str, name: str) -> bool:
    if name.lower().endswith(".dll"):
        return re.match(KNOWN.tables["dlls"][kind], name.lower()) is not None
    pattern = KNOWN.tables.get(f"{kind}_libraries")
    return bool(pattern and re.match(pattern, name))
