"""How to recognise Paddle's op libraries, device plugins and saved models."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Backend, Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Finding, Outcome
from opdoctor.diagnosis.inputs import Artifact, Library
from opdoctor.formats.identify import Identity
from opdoctor.text import Text

from . import say

if TYPE_CHECKING:
    from opdoctor.formats.binary import Import
    from opdoctor.probe.children import Run

DEVICE_ROOT, DEVICE_ENTRY = "CUSTOM_DEVICE_ROOT", "InitPlugin"
DEVICE_WHEELS = "paddle-custom-"
OP_MARKS = (b"_ZN6paddle17OpMetaInfoBuilder", b"??0OpMetaInfoBuilder@paddle@@")
KERNEL_MARKS = (b"_ZN3phi15CustomKernelMap", b"PD_RegisterPhiKernel")
# It has a libcommon.so too, and so have many others.
_OWN_LIBRARY = re.compile(
    r"(lib(paddle(_inference(_c)?|_pybind)?|phi(_core|_gpu)?)|core_(no)?avx)\."
)


class Paddle(Backend):
    name = "paddle"
    title = "PaddlePaddle"
    binds_lazily = True
    suffixes = (".pdmodel", ".json", "__model__")
    variable_prefixes = ("CUSTOM_DEVICE_PATH", "CUSTOM_DEVICE_DIR", "PADDLE_CUSTOM_DEVICE_")
    listing_script = Path(__file__).with_name("listing_probe.py")
    registration_marks = (*OP_MARKS, *KERNEL_MARKS)
    always_called = (*registration_marks, b"_ZN6paddle21CustomOpKernelContext24ValidateAndAssign")
    distributions = ("paddlepaddle", "paddlepaddle-gpu", "paddlepaddle-xpu", "paddlepaddle-dcu")
    has_recorded_exports = True
    made_in_home = (".cache/paddle/dataset",)
    own_symbols = r"paddle::(OpMetaInfo|CustomOpKernelContext|Tensor::)|common::enforce::"
    shared_symbols = r"(paddle|phi|pir|common::enforce)::|PD_[A-Z]"
    device_symbols = (
        r"phi::(GPUContext|CUDAStream|backends::gpu::)|GetCurrentCUDAStream|Tensor::stream"
    )

    def recognises(self, library: Library) -> bool:
        if self.provides(library.name) or library.binary is None:
            return False
        needed = map(os.path.basename, library.binary.needed)
        return (
            any(map(self.provides, needed))
            or library.imports_any(*self.registration_marks)
            or "/paddle_custom_device/" in library.location
        )

    def would_take(self, case: Case) -> bool:
        """A device plugin need not link Paddle, and other hosts have an `InitPlugin` too."""
        named = (each.elf for each in case.libraries if each.elf)
        entries = (DEVICE_ENTRY.encode(), b"_Z10InitPluginP19CustomRuntimeParams")
        return any(x.exports(name) for x in named for name in entries) and bool(case.runtime(self))

    def claims(self, path: str, identity: Identity) -> bool:
        if identity.kind in ("folder", "special"):
            return False
        if not path.endswith(".json"):
            return path.endswith((".pdmodel", ".pdiparams")) or Path(path).name == "__model__"
        with open(path, "rb") as file:
            is_program = re.match(rb'\s*\{\s*"base_code"', file.read(64)) is not None
        is_lost = identity.is_placeholder or identity.kind == "unknown"
        return is_program or (is_lost and Path(path).with_suffix(".pdiparams").is_file())

    def find_runtime(self, case: Case) -> Runtime | None:
        from .installation import find_runtime

        return find_runtime(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def provides(self, soname: str) -> bool:
        return bool(_OWN_LIBRARY.match(soname))

    def is_unrecorded_library(self, soname: str) -> bool:
        return soname.startswith("libpaddle_inference")

    def device_build_of(self, soname: str) -> str | None:
        return "CUDA" if soname.startswith("libphi_gpu.") else None

    def known_variables(self) -> Sequence[str]:
        return (DEVICE_ROOT, "CUSTOM_DEVICE_BLACK_LIST")

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        from .matching import custom_ops_in

        return custom_ops_in(case, artifact)

    def explain_imports(
        self, case: Case, library: Library, unbound: Sequence[Import]
    ) -> tuple[Finding, Collection[Import]] | None:
        from .advice import not_linked

        return not_linked(case, library, unbound)

    def explain_refusal(self, library: Library, run: Run) -> Finding | None:
        from .registration import read_refusal

        return read_refusal(library, run)

    def fix_for_failed_start(self, run: Run) -> Text | None:
        opened = re.search(r"Fail to open library: (.+?) with error", run.error or "")
        return say("fix-device-stops-import", path=opened[1]) if opened else None

    def stops_on(self, case: Case, library: Library) -> bool:
        from .devices import is_loaded_on_import

        return is_loaded_on_import(case, library)

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        assert runtime is not None
        return run_control(case, runtime)


BACKEND = Paddle()
