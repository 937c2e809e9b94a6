"""What follows from the names in a message: whose symbol it is, which package has the op."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from importlib import import_module

from opdoctor.formats.cxx_names import CxxName, parse_name, parse_symbol
from opdoctor.formats.onnx_model import canonical_domain

from ...knowledge.libraries import KNOWN, driver_symbols, is_debug_runtime, is_toolkit_library
from ...knowledge.ops import OP_PACKAGES, standard_ops
from ...knowledge.owners import is_from_headers, owner_of, provider_by_name
from ...stages.model import say as model_catalogue
from ...stages.symbols.python_abi import is_python_symbol
from ...stages.symbols.similar import RELEASE_NAMESPACE
from . import say
from .importers import importer_of
from .messages import Clues, Runtime, runtimes
from .stated import Stated
from .windows import windows_clues

_GPU_ARCH = re.compile(r"sm_\d{2,3}|gfx[\da-f]{3,4}")
_STRING = re.compile(r"std::(basic_)?(string|[io]?stringstream)\b")
_MACH_O_ERROR = re.compile(r"Symbol not found: |in flat namespace|, referenced from:")
_LINKER_ERROR = re.compile(r"undefined reference|未定义的引用|ld: error|LNK20|, referenced from:")
# The access, return type and calling convention, and the keywords before the names of types.
_MSVC_WORDS = re.compile(r"^.*?__(cdecl|thiscall) |\b(class|struct|enum) ")
_MOST_CONTINUATIONS = 12

Pairs = Iterator[tuple[str, str]]


def clues_of(given: Clues, runtime: Runtime | None, stated: Stated) -> dict[str, str]:
    """The captured names and their context, with all that can be derived from them."""
    clues = {**given, "runtime": runtime.title if runtime else ""}
    clues.update(windows_clues(given))
    for path, name in (("library", "file"), ("plugin", "plugin_file")):
        if path in clues:
            # Chinese prose runs into a name without a space.
            clues[path] = re.sub(r"^[^\0-\x7f]+(?=/|[^/]+$)", "", clues[path]).rstrip(".")
            clues[name] = re.split(r"[\\/]", clues[path])[-1]
    if "file" in clues:
        clues["folder"] = clues["library"].removesuffix(clues["file"]).rstrip("\\/")
        clues.update(_of_library(clues["file"], stated))
    # Mach-O puts an underscore before every name.
    is_mach_o = _MACH_O_ERROR.search(clues["line"])
    if "symbol" in clues:
        symbol = clues["symbol"].removeprefix("_") if is_mach_o else clues["symbol"]
        clues["symbol"] = _whole_symbol(symbol, clues["after"])
    if "signature" in clues:
        signature = _MSVC_WORDS.sub("", clues["signature"]).strip()
        clues["signature"] = signature.removeprefix("_") if is_mach_o else signature
    if _LINKER_ERROR.search(clues["line"]):
        clues["from_linker"] = "yes"
    if name_in_code := cxx_name(clues):
        clues.update(_of_symbol(name_in_code, clues))
    if "op" in clues:
        clues.update(_of_op(clues["op"], clues))
    if "module" in clues:
        clues["module"] = ".".join(filter(None, (clues["module"], clues.get("member"))))
        clues.update(_of_module(clues["module"], clues["near"]))
    if "sm_" in clues["near"] or "gfx" in clues["near"]:
        clues["archs"] = ", ".join(dict.fromkeys(_GPU_ARCH.findall(clues["near"])))
    clues.update(importer_of(clues))
    if runtime and runtime.has_clues:
        module = import_module(f"...backends.{runtime.backend}.log_clues", __package__)
        clues.update(module.clues_of(clues, stated))
    return clues


def runtime_of(context: Clues) -> Runtime | None:
    """The one runtime that the message's line names, or else its surroundings."""
    for text in (context["line"].lower(), context["near"].lower()):
        named = [each for each in runtimes() if any(mark in text for mark in each.marks)]
        if named:
            return named[0] if len(named) == 1 else None
    return None


def cxx_name(clues: Clues) -> CxxName | None:
    if "signature" in clues:
        text = clues["signature"]
        return parse_name(text) if re.search(r"\(|::| for ", text) else parse_symbol(text.encode())
    if "symbol" not in clues:
        return None
    name = parse_symbol(clues["symbol"].encode())
    return name if name.mangled else _leading_names(name.text) or name


def _of_library(file: str, stated: Stated) -> Pairs:
    if driver_symbols(file.partition(".")[0]):
        yield "library_kind", "driver"
    elif is_toolkit_library(file) or is_toolkit_library(f"lib{file}"):
        yield "library_kind", "toolkit"
    elif is_debug_runtime(file):
        yield "library_kind", "debug"
    for pattern, package in KNOWN.tables["debian_packages"].items():
        if re.match(pattern, file):
            yield "debian_package", package
    if wheel := KNOWN.tables["cuda_wheels"].get(re.sub(r"(?<=cublas)Lt|(?<=cudnn)_\w+", "", file)):
        yield from zip(("wheel", "wheel_folder", "its_cuda"), wheel, strict=True)
        if wheel[2] and stated.cuda and stated.cuda.partition(".")[0] != wheel[2]:
            yield "other_cuda", stated.cuda


def _whole_symbol(symbol: str, after: str) -> str:
    """As the compiler wrote it: Markdown takes its underscores, and wrapping cuts it."""
    if not (mangled := re.match(r"_{0,2}(Z(?:N|T[VIST]|St|\d).*)", symbol)):
        return symbol
    whole = symbol = f"_{mangled[1]}"
    for line in after.split("\n")[1:_MOST_CONTINUATIONS] if after.startswith("\n") else ():
        piece = re.split(r"\W", line, maxsplit=1)[0]
        whole += piece
        # Cut between two parameters, a name still demangles; only a line of its own goes on then.
        if _demangles(whole) and (piece == line or not _demangles(symbol)):
            symbol = whole
        if piece != line:
            break
    return symbol


def _demangles(symbol: str) -> bool:
    return parse_symbol(symbol.encode()).mangled


def _leading_names(symbol: str) -> CxxName | None:
    """The scope and name that still stand at the start of a damaged symbol."""
    start = re.match(r"_Z(?:T[VIS])?(?:N[KR]*)?", symbol)
    at, names = start.end() if start else len(symbol), []
    while length := re.match(r"[1-9]\d{0,2}", symbol[at:]):
        first, at = at + length.end(), at + length.end() + int(length[0])
        names.append(symbol[first:at])
    return parse_name("::".join(names)) if all(names) and names else None


def _of_symbol(name: CxxName, clues: Clues) -> Pairs:
    yield "name", name.text
    yield "qualified", name.qualified
    yield "shape", _shape(name)
    if "cxx11" in name.text + clues.get("symbol", ""):
        yield "strings", "new"
    elif _STRING.search(name.text) or re.match(say.tables["returns_string"], name.qualified):
        yield "strings", "old"
    if release := RELEASE_NAMESPACE.search(name.text):
        yield "release", release[1]
    if is_python_symbol(name.text.lstrip("_").encode()):
        yield "owner", "Python"
    if provider := provider_by_name(name.text):
        yield from (("provider", provider["library"]), ("link", provider["flag"]))
    if name.mangled and is_from_headers(name):
        yield "from_headers", name.identifiers[0]
    importer, owner = clues.get("plugin_file", ""), owner_of(name)
    for runtime in runtimes():
        if owner and owner.title in (runtime.title, runtime.full_title):
            yield from (("owner", runtime.title), ("link", runtime.link))
        if runtime.libraries and re.match(runtime.libraries, importer):
            yield "shipped_with", runtime.title


def _shape(name: CxxName) -> str:
    if name.special:
        return "class"
    if name.is_template:
        return "template"
    return "c++" if name.mangled else "c"


def _of_op(label: str, clues: Clues) -> Pairs:
    """Each runtime joins domain, opset and name in its own way."""
    if parts := re.fullmatch(r"(.*)::(\d+)::(.+)", label):
        domain, opset, name = parts.groups()
    elif parts := re.fullmatch(r"(.*?)(?::+|\.(?=[^.:]*$))([^:]+?)(?:-\d+)?", label):
        domain, opset, name = parts[1], clues.get("opset"), parts[2]
    else:
        domain, opset, name = (
            clues.get("domain", ""),
            clues.get("opset"),
            re.sub(r"-\d+$", "", label),
        )
    yield from (("domain", domain), ("op_name", name))
    tables = model_catalogue.tables
    # Some messages leave the domain out.
    domains = [canonical_domain(domain)] if domain else ["", "ai.onnx.ml"]
    since = next(filter(None, (standard_ops().get((each, name)) for each in domains)), None)
    is_aten = domain in tables["fallback_domains"] or f"aten::{name}" in clues["near"]
    if is_aten or name in tables["fallback_ops"]:
        yield "op_kind", "fallback"
    elif since:
        yield "since", str(since)
        yield "op_kind", "standard, too early" if opset and int(opset) < since else "standard"
    for package in OP_PACKAGES.tables["package"]:
        if clues["runtime"] in package["runtimes"] and (
            re.fullmatch(package.get("ops", "(?!)"), name) or domain in package.get("domains", ())
        ):
            yield from (("package", package["name"]), ("load", package["load"]))
            yield "install", package.get("install", "")
            break


def _of_module(module: str, near: str) -> Pairs:
    top = module.partition(".")[0]
    yield "top", top
    yield "parent", top * (top != module)
    yield "install", say.tables["runtime_distributions"].get(module, "")
    if re.search(say.tables["binary_modules"], module):
        yield "is_binary", "yes"
    if top in sys.stdlib_module_names:
        yield "place", "standard library"
    elif frames := re.findall(rf'File "([^"\n]{{0,400}}?)[\\/]{re.escape(top)}[\\/]', near):
        yield "place", "installed" if re.search(r"-packages|\.egg", frames[-1]) else "checkout"
