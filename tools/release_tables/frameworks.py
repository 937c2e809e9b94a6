"""Where each framework's wheel keeps its exports and the facts of its build."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from .contents import Contents, Wanted
from .describing import Facts


class Reader(NamedTuple):
    wanted: Wanted
    facts: Callable[[Contents], Facts]
    device_libraries: str = r"^$"
    on_windows: Wanted | None = None


def _first(pattern: str, text: str) -> str:
    found = re.search(pattern, text)
    return found[1] if found else ""


def _linking(read: Contents) -> Facts:
    is_new = any("NSt7__cxx11" in name for name in _own_exports(read))
    return {
        "string_abi": "new" if is_new else "old",
        "sonames": sorted({each.soname for each in read.libraries if each.soname}),
    }


def _own_exports(read: Contents) -> list[str]:
    """A wheel of the old ABI may still carry parts of libstdc++ in the new."""
    own = ("_ZN3c10", "_ZN10tensorflow", "_ZN2ov", "_ZN6paddle")
    return [name for each in read.libraries for name in each.exports if name.startswith(own)]


def _torch(read: Contents) -> Facts:
    lists = [found for each in read.libraries for found in each.found]
    return _linking(read) | {
        "cuda": _first(r"cuda\b.*= '([\d.]+)'", "".join(read.texts.values())),
        "gpu_architectures": max(lists, key=len, default="").split(),
    }


def _tensorflow(read: Contents) -> Facts:
    build_info = "".join(read.texts.values())
    return _linking(read) | {
        "cuda": _first(r"'cuda_version'\W+(\d+(?:\.\d+)?)", build_info),
        "cudnn": _first(r"'cudnn_version'\W+(\d+)", build_info),
        "gpu_architectures": re.findall(r"'((?:sm|compute)_\d+[a-z]?)'", build_info),
    }


def _onnxruntime_gpu(read: Contents) -> Facts:
    """cuBLAS has the toolkit's major number. Old releases load both from Python, and new ones
    open cuDNN only when it is needed.
    """
    named = " ".join(name for each in read.libraries for name in each.needed)
    named += " ".join(read.texts.values())
    return {
        "cuda": _first(r"libcublas(?:Lt)?\.so\.(\d+)", named),
        "cudnn": _first(r"(?:libcudnn\.so\.|nvidia-cudnn-cu\d+ ?~=)(\d+)", named),
    }


READERS = {
    "onnxruntime-gpu": Reader(
        Wanted(
            r"/libonnxruntime_providers_cuda\.so$",
            r"/_ld_preload\.py$|\.dist-info/METADATA$",
        ),
        _onnxruntime_gpu,
    ),
    "torch": Reader(
        Wanted(
            r"^torch/lib/lib(c10(_cuda)?|shm|torch(_cpu|_python|_cuda(_cu|_cpp)?)?)\.so$",
            r"^torch/version\.py$",
            (("libtorch_python", r"sm_\d\d+[a-z]?(?: (?:sm|compute)_\d+[a-z]?)+"),),
        ),
        _torch,
        device_libraries="_cuda",
        on_windows=Wanted(r"^torch/lib/(c10|shm|torch(_cpu|_python)?)\.dll$"),
    ),
    "tensorflow": Reader(
        Wanted(
            r"^tensorflow/libtensorflow_framework\.so\.2$",
            r"^tensorflow/python/platform/build_info\.py$",
        ),
        _tensorflow,
    ),
    "openvino": Reader(Wanted(r"/libopenvino(_\w+_frontend)?(-[0-9a-f]{8})?\.so[.\d]*$"), _linking),
    "paddlepaddle": Reader(
        Wanted(r"^paddle/(base/libpaddle|libs/lib(common|phi\w*|pir))\.so$"), _linking
    ),
}
