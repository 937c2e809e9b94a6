"""What an installed Paddle is, read from its files so that it need not import."""

from __future__ import annotations

import os
import re

from opdoctor.diagnosis.backend import Runtime, Toolkit
from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.files import encoded, map_file, matching
from opdoctor.target.distributions import distributions_in

from ...knowledge.marks import string_abi_offered
from ...stages.dependencies.link import reached_by_plugins
from .backend import BACKEND, DEVICE_ROOT

# From 2.6, from 2.4, and before that.
_CORES = ("base/libpaddle", "fluid/libpaddle", "fluid/core_avx", "fluid/core_noavx")


def find_runtime(case: Case) -> Runtime | None:
    python = None if case.target.named_host else case.target.python
    for name in (f"paddle/{core}.{suffix}" for core in _CORES for suffix in ("so", "pyd")):
        if python and (found := python.find(name)):
            return _in_package(case, found[0])
    if not (core := reached_by_plugins(case, b"PD_GetOpMetaInfoMap")):
        return None
    # Paddle Inference, the C++ library.
    about = case.target.files.text(f"{os.path.dirname(core)}/../../version.txt")
    version = re.search(r"Paddle version: (\S+)", about)
    abi = string_abi_offered(case.target.files.image(core))
    return Runtime(version[1] if version else None, core, (core,), string_abi=abi)


def default_device_root(package: str) -> str:
    return os.path.join(os.path.dirname(package), "paddle_custom_device")


def has_operator(case: Case, runtime: Runtime, op: str) -> bool | None:
    """Of a .pdmodel. Paddle exports a function for each; None for a build that hides them."""
    core = case.target.files.image(runtime.libraries[0])

    def exports(name: str) -> bool:
        function = encoded(f"TouchOpRegistrar_{name}")
        return bool(core and core.exports(b"_Z%d%sv" % (len(function), function)))

    return exports(op) if exports("conv2d") else None


@fact
def pir_operators(case: Case, core: str) -> frozenset[str]:
    """The names in its library's text: all that it has, and a few more that passes mention."""
    try:
        with map_file(core) as data:
            return frozenset(map(bytes.decode, re.findall(rb"pd_op\.(\w+)\0", data)))
    except (OSError, ValueError):
        return frozenset()


def _in_package(case: Case, core: str) -> Runtime:
    package = os.path.dirname(os.path.dirname(core))
    text = case.target.files.text(f"{package}/version/__init__.py")
    settings = dict(re.findall(r"(?m)^(\w+) *= *'([^']*)'", text))
    wheels = [
        x for x in distributions_in(os.path.dirname(package)) if x.name in BACKEND.distributions
    ]
    cuda = settings.get("cuda_version", "")
    # A device plugin gives a CPU build an accelerator.
    has_devices = case.target.environ.get(DEVICE_ROOT) or os.path.isdir(
        default_device_root(package)
    )
    parts = (
        *matching(f"{package}/libs", "libphi*.so"),
        *matching(f"{package}/libs", "libcommon.so"),
    )
    return Runtime(
        wheels[0].version if wheels else settings.get("full_version"),
        package,
        (core, *parts),
        (core,),
        wheels[0].name if len(wheels) == 1 else None,
        string_abi_offered(case.target.files.image(core)),
        Toolkit("CUDA", cuda) if cuda[:1].isdigit() else None,
        cpu_only=[x.name for x in wheels] == ["paddlepaddle"]
        and cuda == "False"
        and not has_devices,
        dll_folders=(f"{package}/libs",) * bool(case.target.windows),
    )
