"""What an installed PyTorch is, read from its files so that it need not import."""

from __future__ import annotations

import os
import re

from opdoctor.diagnosis.backend import Runtime, Toolkit
from opdoctor.diagnosis.case import Case
from opdoctor.formats.files import matching, slashed

from ...knowledge.marks import string_abi_offered
from ...stages.dependencies.link import reached_by_plugins
from .backend import BACKEND

_MARKER = b"_ZN3c1019UndefinedTensorImpl10_singletonE"
_TOOLKITS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}


def find_runtime(case: Case) -> Runtime | None:
    python = None if case.target.named_host else case.target.python
    if python and (found := python.find("torch/version.py")):
        return _in_package(case, os.path.dirname(found[0]))
    if case.target.windows:
        return _beside_program(case)
    if core := reached_by_plugins(case, _MARKER):
        folder = os.path.dirname(core)
        version = case.target.files.text(f"{folder}/../build-version").strip()
        return Runtime(
            version or None,
            core,
            _core_libraries(folder),
            string_abi=string_abi_offered(case.target.files.image(core)),
        )
    return None


def _in_package(case: Case, package: str) -> Runtime:
    text = case.target.files.text(f"{package}/version.py")
    settings = dict(re.findall(r"""(?m)^(\w+)\b[^=\n]*= *['"]([^'"]+)""", text))
    folder = f"{package}/lib"
    toolkits = [Toolkit(name, settings[key]) for key, name in _TOOLKITS.items() if key in settings]
    if case.target.windows:
        version, toolkit = settings.get("__version__"), next(iter(toolkits), None)
        return Runtime(
            version,
            package,
            _core_libraries(folder),
            tuple(matching(folder, "*.dll")),  # Its import loads them all.
            toolkit=toolkit,
            cpu_only=not toolkits,
            dll_folders=_dll_folders(case, folder, toolkit),
        )
    return Runtime(
        settings.get("__version__"),
        package,
        _core_libraries(folder),
        tuple(matching(folder, "libtorch_python.so")),
        string_abi=string_abi_offered(case.target.files.image(f"{folder}/libc10.so")),
        toolkit=next(iter(toolkits), None),
        cpu_only=not toolkits,
        shared=tuple(matching(folder, "libtorch_global_deps.so")),
    )


def _dll_folders(case: Case, own: str, toolkit: Toolkit | None) -> tuple[str, ...]:
    """Those that `import torch` adds: the CUDA Toolkit's only if the wheel has no cudart."""
    python, environ = case.target.python, case.target.environ
    programs = (python.command, python.executable) if python else ()
    prefixes = (os.path.dirname(slashed(each)).removesuffix("/Scripts") for each in programs)
    folders = [own, *(f"{prefix}/Library/bin" for prefix in prefixes)]
    if toolkit and not any(matching(folder, "cudart64*.dll") for folder in folders):
        usual = (
            f"{environ.get('PROGRAMFILES')}/NVIDIA GPU Computing Toolkit/CUDA/v{toolkit.version}"
        )
        root = environ.get(f"CUDA_PATH_V{toolkit.version.replace('.', '_')}", usual)
        folders.append(slashed(case.target.files.at(f"{root}/bin")))
    return tuple(filter(os.path.isdir, dict.fromkeys(folders)))


def _beside_program(case: Case) -> Runtime | None:
    """LibTorch, in a program that was named as the host."""
    from ...stages.dependencies.windows.hosts import windows_host

    host = windows_host(case)
    if not (core := host.module("c10.dll") if host else None):
        return None
    folder = os.path.dirname(core.path)
    version = case.target.files.text(f"{folder}/../build-version").strip()
    return Runtime(version or None, core.path, _core_libraries(folder))


def _core_libraries(folder: str) -> tuple[str, ...]:
    found = matching(folder, "lib*.so") or matching(folder, "*.dll")
    return tuple(path for path in found if BACKEND.provides(os.path.basename(path)))
