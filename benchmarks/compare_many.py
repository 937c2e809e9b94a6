"""Folders of many libraries in one command, beside a tenth as many, or one."""

from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import OPDOCTOR, STATIC, Comparison

from opdoctor_gallery.gallery import GalleryCase

FUNCTIONS, CALLED = 2000, 200
SIGNATURE = "std::string kernel{}(const std::vector<float>& x, const Attributes& a)"
HEADER = """
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <vector>
namespace acme { using Attributes = std::map<std::string, int>; }
using namespace acme;
"""
BUILD = """
build libacme.so provider.cpp -Wl,-soname,libacme.so
build older.so older.cpp -Wl,-soname,libacme.so
build plugin.so plugin.cpp -L. -lacme "$(runpath '$ORIGIN/../lib')"
"""


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    yield from with_shared_provider(folder / "many")
    yield from torch_plugins(folder / "many-torch", environments / "torch/bin/python")
    python = environments / "mindspore/bin/python"  # It depends on SciPy.
    scipy = next(environments.glob("mindspore/lib/*/site-packages/scipy"))
    libraries = sorted(map(str, scipy.rglob("*.so")))[:100]
    check = [*STATIC, "--python", str(python)]
    title = f"`check --static`: {len(libraries)} of SciPy's modules"
    yield Comparison(title, [*check, *libraries], "its first", [*check, libraries[0]], 10)


def with_shared_provider(folder: Path) -> Iterator[Comparison]:
    folder.mkdir()
    signatures = [SIGNATURE.format(index) for index in range(FUNCTIONS)]
    definitions = "".join(f"{each} {{ return {{}}; }}\n" for each in signatures)
    (folder / "provider.cpp").write_text(f"{HEADER}namespace acme {{ {definitions} }}")
    older = definitions.replace("<float>", "<double>", 5).replace(" kernel1", " former1", 11)
    (folder / "older.cpp").write_text(f"{HEADER}namespace acme {{ {older} }}")
    declarations = "".join(f"{each};\n" for each in signatures)
    calls = "".join(f"text << kernel{index}(x, a);\n" for index in range(CALLED))
    (folder / "plugin.cpp").write_text(
        f"{HEADER}namespace acme {{ {declarations} }}\n"
        f"void op(std::vector<float> x, Attributes a) {{ std::ostringstream text; {calls}"
        'if (!a["quiet"]) std::cerr << text.str(); else throw std::runtime_error(text.str()); }'
    )
    GalleryCase("common", {"healthy": BUILD}).build("healthy", folder, folder.parent)

    def build_folder(count: int, provider: str | None = "libacme.so") -> list[str]:
        """As CMake leaves it: a folder for each target."""
        top = folder / f"{count}-{provider}"
        (top / "lib").mkdir(parents=True)
        if provider:
            shutil.copy(folder / provider, top / "lib/libacme.so")
        for index in range(count):
            (top / f"op{index}").mkdir()
            shutil.copy(folder / "plugin.so", top / f"op{index}/libop{index}.so")
        return [*STATIC, "--python", sys.executable, str(top)]

    one, hundred, thousand = map(build_folder, (1, 100, 1000))
    yield Comparison(
        "`check --static`: 100 C++ plugins with a shared provider", hundred, "one", one, 10
    )
    yield Comparison("`check --static`: 1,000 of them", thousand, "100", hundred, 10)
    yield from loaded_for_real(folder, thousand)
    for provider, fault in (("older.so", "of another release"), (None, "missing")):
        title = f"`check --static`: 100 of them, the provider {fault}"
        hundred, one = build_folder(100, provider), build_folder(1, provider)
        yield Comparison(title, hundred, "one", one, 10, status=1)


def loaded_for_real(folder: Path, static: list[str]) -> Iterator[Comparison]:
    shim = folder / "shims/python3"
    shim.parent.mkdir()
    # A stand-in for pyenv's, which takes about as long to choose a Python.
    shim.write_text(f'#!/bin/sh\nsleep 0.1\nexec {shlex.quote(sys.executable)} "$@"\n')
    shim.chmod(0o755)
    live, shimmed = (
        [OPDOCTOR, "check", "--strict", "--python", str(each), static[-1]]
        for each in (sys.executable, shim)
    )
    yield Comparison("`check`: 1,000 of them, live", live, "`--static`", static, 4)
    yield Comparison("`check`: the same through a shim", shimmed, "without", live, 1.2)


def torch_plugins(folder: Path, python: Path) -> Iterator[Comparison]:
    script = 'torch_plugin libop.so "$DEFINE $KERNEL"'
    GalleryCase("pytorch", {"healthy": script}).build("healthy", folder, folder.parent)
    copies = [str(shutil.copy(folder / "libop.so", folder / f"libop{n}.so")) for n in range(100)]
    check = [*STATIC, "--python", str(python)]
    yield Comparison(
        "`check --static`: 100 PyTorch plugins", [*check, *copies], "one", [*check, copies[0]], 10
    )
