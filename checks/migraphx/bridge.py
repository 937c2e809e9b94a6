"""The bridge: a parser-table entry for an op that is only in the registry."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from string import Template

from opdoctor.formats.files import encoded
from opdoctor.probe.compiler import Recipe

from .installation import Installation

_TEMPLATE = Path(__file__).with_name("bridge.cpp.in")


def bridge_source(operations: Mapping[str, str]) -> str:
    """`operations` maps each node's op_type to the name() of its op."""
    calls = " &&\n    ".join(
        f"bridge({_literal(node)}, {_literal(op)})" for node, op in operations.items()
    )
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(calls=calls)


def bridge_recipe(installation: Installation | None, operations: Mapping[str, str]) -> Recipe:
    stem = re.sub(r"\W", "_", next(iter(operations)), flags=re.ASCII)[:60] + "_bridge"
    return recipe(installation, stem, bridge_source(operations), ("onnx",))


def recipe(
    installation: Installation | None, stem: str, source: str, parts: tuple[str, ...]
) -> Recipe:
    """With no installation at hand, the flags are those for one in the usual place."""
    if installation is None:
        flags, paths, version = (
            ["-I/opt/rocm/include"],
            [f"/opt/rocm/lib/libmigraphx{p}.so" for p in (*(f"_{part}" for part in parts), "")],
            "",
        )
    else:
        flags = [f"-I{folder}" for folder in installation.include_folders]
        flags += ["-D_GLIBCXX_USE_CXX11_ABI=0"] * installation.uses_old_strings
        if installation.namespace == "version_1" and "BUILD_DEV" in installation.header(
            "config.hpp"
        ):
            flags.append("-DBUILD_DEV")
        paths = [
            *filter(None, map(installation.library, parts)),
            f"{installation.folder}/{os.path.basename(installation.core.path)}",
        ]
        version = f"{installation.version} {installation.namespace} {os.stat(installation.core.path).st_mtime_ns}"
    folders = dict.fromkeys(map(os.path.dirname, paths))
    link = [f"-L{folder}" for folder in folders] + [
        _link_flag(path, installation is None) for path in paths
    ]
    # After a dlclose the parser table would point into unmapped code.
    link += [f"-Wl,-rpath,{folder}" for folder in folders] + ["-Wl,-z,nodelete"]
    return Recipe(
        f"{stem}.cpp", source, f"lib{stem}.so", ("-std=c++17", *flags), tuple(link), version
    )


def _link_flag(path: str, assumed: bool) -> str:
    folder, name = os.path.split(path)
    stem = name.partition(".so")[0]
    return (
        f"-l{stem.removeprefix('lib')}"
        if assumed or os.path.exists(f"{folder}/{stem}.so")
        else f"-l:{name}"
    )


def _literal(name: str) -> str:
    """A model's op name must stay a string in C++ and in the here-document that carries it."""
    return (
        '"'
        + "".join(
            chr(byte) if re.fullmatch(rb"[\w:.@-]", bytes([byte])) else f"\\{byte:03o}"
            for byte in encoded(name)
        )
        + '"'
    )
