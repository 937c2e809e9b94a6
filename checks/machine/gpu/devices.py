"""The target's GPUs and its NVIDIA driver."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.files import matching
from opdoctor.formats.loadable import Defect
from opdoctor.probe.children import run_script
from opdoctor.target.files import Files

from ...knowledge.versions import dotted, numbers
from ...stages.dependencies.link import host_process
from . import say
from .releases import cuda_of_driver

_AMD = 0x1002


class Device(NamedTuple):
    toolkit: str
    """`CUDA` or `ROCm`."""
    arch: str | None
    """None where only the driver could tell, and it was not asked."""
    name: str


class Driver(NamedTuple):
    version: str | None
    cuda: str | None
    """The newest CUDA release that it serves."""
    source: str
    """The file that tells."""


@fact
def devices(case: Case) -> list[Device]:
    """Those that `--gpu-arch` names, or else those present."""
    if named := dict.fromkeys(case.options.gpu_archs):
        return [Device("CUDA" if arch.startswith("sm_") else "ROCm", arch, arch) for arch in named]
    if not case.target.exists:
        return []
    return list(dict.fromkeys((*_nvidia_devices(case), *_kfd_devices(case))))


@fact
def driver(case: Case) -> Driver | None:
    """NVIDIA's. Its library outranks the kernel module, which cuda-compat leaves older."""
    if not case.target.exists:
        return None
    files, library = case.target.files, _driver_library(case)
    source = files.real(library) if library else files.at("/proc/driver/nvidia/version")
    named = re.search(
        r"\b\d{3}\.\d+(\.\d+)?\b", os.path.basename(source) if library else files.text(source)
    )
    version = named[0] if named else None
    if library and case.target.windows:
        version = _version_of_dll(files, library)
    if served := _ask_driver(case).get("cuda"):
        return Driver(version, dotted((served // 1000, served % 1000 // 10)), source)
    return Driver(version, cuda_of_driver(version), source) if version else None


@fact
def _driver_library(case: Case) -> str | None:
    if windows := case.target.windows:
        return windows.find(windows.system_folder, "nvcuda.dll") if windows.system_folder else None
    process = host_process(case)
    if process is None or not process.objects:
        return None
    copies = process.copies("libcuda.so.1", process.search.executable or process.objects[0])
    return next((place.path for place, _ in copies), None)


def _version_of_dll(files: Files, path: str) -> str | None:
    """NVIDIA's number is the last five digits of the file's: 32.0.15.6094 is 560.94."""
    image = files.pe(path)
    parts = None if isinstance(image, Defect) else image.file_version
    return f"{parts[2] % 10}{parts[3] // 100:02}.{parts[3] % 100:02}" if parts else None


@fact
def _ask_driver(case: Case) -> dict[str, Any]:
    if case.environment:  # Asked once, and also for a package that is only read.
        return _ask_driver(case.environment)
    target = case.target
    library = _driver_library(case) if target.runs_code else None
    if library is None or target.python is None:
        return {}
    script, request = Path(__file__).with_name("driver_probe.py"), {"library": library}
    doing = say("asking-driver")
    run = run_script(
        target.python.command, script, request, target.environ, case.options.timeout, doing
    )
    return {**(run.result("version") or {}), **(run.result("devices") or {})}


def _nvidia_devices(case: Case) -> Iterator[Device]:
    if (answered := _ask_driver(case).get("devices")) is not None:
        yield from (Device("CUDA", arch, name) for arch, name in answered)
        return
    recorded = case.target.answers.get("nvidia-gpus", "")
    if listed := re.findall(r"(?m)^(\d+)\.(\d), *(.+?)\s*$", recorded):
        yield from (Device("CUDA", f"sm_{major}{minor}", name) for major, minor, name in listed)
        return
    for text in _texts(case.target.files, "/proc/driver/nvidia/gpus", "information"):
        if model := re.search(r"(?m)^Model:\s*(.+)", text):
            yield Device("CUDA", None, model[1].strip())


def _kfd_devices(case: Case) -> Iterator[Device]:
    files = case.target.files
    # A container sees the host's /sys, also when it was given no device.
    if not os.path.exists(files.at("/dev/kfd")):
        return
    override = numbers(case.target.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    for text in _texts(files, "/sys/class/kfd/kfd/topology/nodes", "properties"):
        node = {name: int(value) for name, value in re.findall(r"(?m)^(\w+) (\d+)$", text)}
        if not node.get("simd_count"):
            continue  # A CPU.
        # Other makers' cards use this interface too, with numbers of their own.
        version = node.get("gfx_target_version") if node.get("vendor_id") == _AMD else None
        if not version:
            yield Device(
                "ROCm", None, f"{node.get('vendor_id', 0):04x}:{node.get('device_id', 0):04x}"
            )
            continue
        actual = (version // 10000, version // 100 % 100, version % 100)
        yield Device("ROCm", _gfx(override if len(override) == 3 else actual), _gfx(actual))


def _gfx(version: tuple[int, ...]) -> str:
    return "gfx{}{:x}{:x}".format(*version)


def _texts(files: Files, parent: str, name: str) -> Iterator[str]:
    return map(files.text, matching(files.at(parent), f"*/{name}"))
