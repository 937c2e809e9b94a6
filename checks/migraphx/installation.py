"""Find MIGraphX, and read its version, headers and ABI from the installed files."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import decoded
from opdoctor.target.files import Files

from ..linking.link import host_process, runs_here
from . import say

_CORE = re.compile(r"libmigraphx\.so")
_LIBRARY_FOLDERS = ("lib/migraphx/lib", "lib", "lib64")


@dataclass
class Installation:
    files: Files
    core: ElfImage
    folder: str
    module: str | None
    """The Python module, where the target's Python would import it."""

    @cached_property
    def prefix(self) -> str:
        return re.sub(r"/lib(64)?(/migraphx/lib|/[\w-]+-linux-gnu)?$", "", self.folder)

    @cached_property
    def libraries(self) -> list[str]:
        folders = dict.fromkeys((self.folder, f"{self.prefix}/lib"))
        paths = [
            path
            for folder in folders
            for path in sorted(glob.glob(f"{glob.escape(folder)}/libmigraphx*.so*"))
        ]
        # Of a library's links, the one with its soname.
        named = {
            image.soname or path: path
            for path in paths
            if (image := self.files.image(path)) and image.soname in (None, os.path.basename(path))
        }
        return list(named.values()) or paths

    def library(self, part: str) -> str | None:
        """libmigraphx_<part>, from the same release as the core."""
        found = [
            path
            for path in self.libraries
            if os.path.basename(path).startswith(f"libmigraphx_{part}.so")
        ]
        matching = [
            path
            for path in found
            if (image := self.files.image(path)) and self.core.soname in image.needed
        ]
        return next(iter(matching or found), None)

    @cached_property
    def namespace(self) -> str | None:
        name = self.symbol(self.core, "13get_operators")
        length = re.match(r"_ZN8migraphx(\d+)", name or "")
        return name[length.end() :][: int(length[1])] if name and length else None

    @property
    def uses_old_strings(self) -> bool:
        return "B5cxx11" not in (self.symbol(self.core, "13get_operators") or "B5cxx11")

    @cached_property
    def include_folders(self) -> list[str]:
        folders = (f"{self.prefix}/lib/migraphx/include", f"{self.prefix}/include")
        return [folder for folder in folders if os.path.isdir(f"{folder}/migraphx")]

    def header(self, name: str) -> str:
        texts = (self.files.text(f"{folder}/migraphx/{name}") for folder in self.include_folders)
        return next(filter(None, texts), "")

    @cached_property
    def version(self) -> str | None:
        defined = dict(
            re.findall(r"define\s+MIGRAPHX_VERSION_(\w+)\s+(\d+)", self.header("version.h"))
        )
        if numbers := [defined[part] for part in ("MAJOR", "MINOR", "PATCH") if part in defined]:
            return ".".join(numbers)
        if self.namespace and self.namespace.count("_") > 1:
            return self.namespace.removeprefix("version_").replace("_", ".")
        digits = os.path.basename(self.files.real(self.core.path)).partition(".so.")[2]
        if (packed := digits.partition(".")[0]).isdigit() and len(packed) >= 7:
            return f"{int(packed) // 10**6}.{int(packed) // 1000 % 1000}.{int(packed) % 1000}"
        return digits or None

    @cached_property
    def is_dtk(self) -> bool:
        named = any(
            os.path.basename(path).lower().startswith("dtk")
            for path in (self.prefix, self.files.real(self.prefix))
        )
        return named or bool(glob.glob(f"{glob.escape(self.prefix)}/*/libgalaxyhip.so*"))

    @cached_property
    def release(self) -> str | None:
        """Of ROCm or DTK."""
        recorded = [
            self.files.text(f"{self.prefix}/.info/{name}") for name in ("rocm_version", "version")
        ]
        found = re.search(
            r"\d+(\.\d+)+", " ".join([*recorded, os.path.basename(self.files.real(self.prefix))])
        )
        return found[0] if found else None

    @property
    def runtime(self) -> Runtime:
        vendor = "DTK" if self.is_dtk else "ROCm"
        distribution = (
            f"{vendor} {self.release or ''}".strip() if self.release or self.is_dtk else None
        )
        modules = (self.module,) if self.module else ()
        # The module's own dependencies are then in the process, wherever they lie.
        image = self.files.image(self.module) if self.module else None
        preloaded = modules if image else ()
        return Runtime(
            self.version, self.prefix, (*self.libraries, *modules), preloaded, distribution
        )

    def symbol(self, image: ElfImage | None, fragment: str) -> str | None:
        """The exported function of MIGraphX's namespace with this length-prefixed name."""
        wanted = re.compile(rf"_ZN8migraphx\d+\w+?{fragment}(B5cxx11)?Ev")
        names = image.exports_containing(fragment.encode()) if image else ()
        return next(
            (
                decoded(name)
                for name in names
                if wanted.fullmatch(decoded(name)) and image and image.exports(name)
            ),
            None,
        )


@fact
def find_installation(case: Case) -> Installation | None:
    files, system = case.target.files, case.target.system
    for path in _candidates(case):
        core = files.image(path)
        if core and system and core.machine == system.machine:
            return Installation(
                files, core, os.path.realpath(os.path.dirname(path)), _working_module(case)[0]
            )
    return None


def core_of_python_module(case: Case) -> str | None:
    return _working_module(case)[1]


@fact
def _working_module(case: Case) -> tuple[str | None, str | None]:
    """The importable `migraphx` module and the core library that it loads."""
    python, host = case.target.python, host_process(case)
    if python is None or host is None or case.target.named_host:
        return None, None
    tag = "".join(map(str, python.version[:2]))
    for path in python.find(f"migraphx.cpython-{tag}*.so") or python.find("migraphx.so"):
        image = case.target.files.image(path)
        if image and image.machine == host.system.machine:
            opening = host.fork().dlopen(image, path)
            cores = [loaded.path for loaded in opening.closure if _CORE.match(loaded.name)]
            if cores and not opening.misses:
                return path, cores[0]
    return None, None


def _candidates(case: Case) -> Iterator[str]:
    target, host = case.target, host_process(case)
    if host is None:
        return
    if core := core_of_python_module(case):
        yield core
    closures = [
        host.fork().dlopen(each.elf, each.location).closure
        for each in case.libraries
        if each.elf and runs_here(case, each)
    ]
    found = [loaded for closure in (host.objects, *closures) for loaded in closure]
    yield from (loaded.path for loaded in found if _CORE.match(loaded.name))

    # A plugin that was built for another soname still points at the right folder.
    folders = [folder for closure in closures for _, folder in host.search.folders_of(closure[0])]
    prefixes = [
        target.environ[name] for name in say.tables["prefix_variables"] if target.environ.get(name)
    ]
    folders += [f"{prefix}/{sub}" for prefix in prefixes for sub in _LIBRARY_FOLDERS]
    folders += filter(None, target.environ.get("LD_LIBRARY_PATH", "").split(":"))
    for pattern in say.tables["usual_prefixes"]:
        for prefix in sorted(glob.glob(glob.escape(target.files.sysroot) + pattern), reverse=True):
            folders += [f"{prefix}/{sub}" for sub in _LIBRARY_FOLDERS]
    for folder in folders + host.system.default_folders:
        yield from sorted(glob.glob(f"{glob.escape(folder)}/libmigraphx.so*"))
