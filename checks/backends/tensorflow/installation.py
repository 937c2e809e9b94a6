"""What an installed TensorFlow is, read from its files so that it need not import."""

from __future__ import annotations

import os
import re
from functools import cache

from opdoctor.diagnosis.backend import Runtime, Toolkit
from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.files import matching
from opdoctor.target.distributions import distributions_in

from ...knowledge.marks import string_abi_offered
from ...stages.dependencies.link import reached_by_plugins
from .backend import BACKEND, FRAMEWORK

_MARKER = b"_ZN10tensorflow10OpRegistry6GlobalEv"


def find_runtime(case: Case) -> Runtime | None:
    python = None if case.target.named_host else case.target.python
    # Releases 1.15 to 2.1 keep their files in tensorflow_core.
    for package in ("tensorflow", "tensorflow_core") if python else ():
        if python and (found := python.find(f"{package}/{FRAMEWORK}so*")):
            folder = os.path.dirname(found[0])
            return _in_package(
                case, folder, (found[0], *matching(folder, "libtensorflow_cc.so*")[:1])
            )
        if python and (found := python.find(f"{package}/python/_pywrap_tensorflow_internal.pyd")):
            folder = os.path.dirname(found[0])
            core = (*matching(folder, "_pywrap_tensorflow_common.dll"), found[0])
            return _in_package(case, os.path.dirname(folder), core)
    if framework := reached_by_plugins(case, _MARKER):
        version = re.search(r"\.so\.(\d+\.[\d.]+)$", os.path.realpath(framework))
        return Runtime(
            version[1] if version else None,
            framework,
            (framework,),
            string_abi=string_abi_offered(case.target.files.image(framework)),
        )
    return None


@fact
def has_wrapper(case: Case, package: str, op: str) -> bool:
    """Whether the package has a Python function for an op, as it does for nearly all its own."""
    if op in _raw_ops(case, package):
        return True
    call = re.compile(rb'_apply_op_helper\(\s*"' + re.escape(op.encode(errors="replace")) + b'"')
    return any(call.search(case.target.files.read(path)) for path in _wrapper_files(package))


@fact
def _raw_ops(case: Case, package: str) -> set[str]:
    listing = case.target.files.text(f"{package}/_api/v2/raw_ops/__init__.py")
    return set(re.findall(r"(?m)^from \S+ import (\w+)", listing))


@cache
def _wrapper_files(package: str) -> list[str]:
    return [path for depth in (2, 3, 4) for path in matching(package, "*/" * depth + "gen_*.py")]


def _in_package(case: Case, package: str, core: tuple[str, ...]) -> Runtime:
    site = os.path.dirname(package)
    wheels = [each for each in distributions_in(site) if each.name in BACKEND.distributions]
    build = case.target.files.text(f"{package}/python/platform/build_info.py")

    def setting(name: str) -> str:
        found = re.search(rf"""\b{name}['"]?\s*[,:=]\s*['"]?([\w.]+)""", build)
        return found[1] if found else ""

    toolkit = None
    for name in ("CUDA", "ROCm"):
        if setting(f"is_{name.lower()}_build") == "True":
            toolkit = Toolkit(name, setting(f"{name.lower()}_version"))
    # A pluggable device, such as Metal or DirectML, gives a CPU build a GPU.
    has_devices = os.path.isdir(f"{site}/tensorflow-plugins") or (
        "TF_PLUGGABLE_DEVICE_LIBRARY_PATH" in case.target.environ
    )
    return Runtime(
        wheels[0].version if wheels else None,
        package,
        core,
        core,
        string_abi=string_abi_offered(case.target.files.image(core[0])),
        toolkit=toolkit,
        cpu_only=setting("is_cuda_build") == "False" and not (toolkit or has_devices),
    )
