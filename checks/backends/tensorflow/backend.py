"""How to recognise TensorFlow's plugins and models."""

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

FRAMEWORK = "libtensorflow_framework."
SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_OWN_LIBRARY = re.compile(
    r"libtensorflow(_cc|_framework)?\.|_pywrap_tensorflow_(internal\.pyd|common\.dll)"
)


class TensorFlow(Backend):
    name = "tensorflow"
    title = "TensorFlow"
    suffixes = (".pb",)
    listing_script = Path(__file__).with_name("listing_probe.py")
    registration_marks = (
        b"_ZN10tensorflow12OpDefBuilder",
        b"_ZN10tensorflow14kernel_factory",
        b"??0OpDefBuilder@tensorflow@@",
        b"?InitInternal@OpKernelRegistrar@kernel_factory@tensorflow@@",
        b"TF_NewOpDefinitionBuilder",
        b"TF_RegisterKernelBuilder",
    )
    distributions = (
        "tensorflow", "tensorflow-cpu", "tensorflow-gpu", "tensorflow-rocm", "tensorflow-aarch64",
        "tensorflow-cpu-aws", "intel-tensorflow", "tensorflow-intel", "tf-nightly",
        "tf-nightly-cpu",
    )  # fmt: skip
    has_recorded_exports = True
    alters_dll_search = True
    own_symbols = r"tsl::|TF_|stream_executor::"
    shared_symbols = r"(tensorflow|tsl|xla|stream_executor|absl)::"
    device_symbols = r"GpuDevice|stream_executor::(gpu|cuda|rocm)::"

    def recognises(self, library: Library) -> bool:
        if _OWN_LIBRARY.match(library.name):
            return False
        needed = library.elf.needed if library.elf else ()
        return any(name.startswith(FRAMEWORK) for name in needed) or library.imports_any(
            *self.registration_marks
        )

    def claims(self, path: str, identity: Identity) -> bool:
        if identity.kind == "folder":
            return any(os.path.isfile(os.path.join(path, name)) for name in SAVED_MODEL_FILES)
        if os.path.basename(path) in SAVED_MODEL_FILES:
            return True
        if identity.kind in ("empty", "lfs-pointer", "web-page"):
            return path.endswith(".pb")
        if identity.kind not in ("unknown", "onnx", "text"):
            return False
        from .graphs import starts_like_a_graph

        return starts_like_a_graph(path, identity)

    def find_runtime(self, case: Case) -> Runtime | None:
        from .installation import find_runtime

        return find_runtime(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def provides(self, soname: str) -> bool:
        return bool(_OWN_LIBRARY.match(soname))

    def is_unrecorded_library(self, soname: str) -> bool:
        return soname.startswith("_pywrap_") or (
            self.provides(soname) and not soname.startswith(FRAMEWORK)
        )

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        from .matching import looks_built_in, required_ops_of

        own = (each.label for each in required_ops_of(case) if each.path == artifact.path)
        return [name for name in own if looks_built_in(case, name) is False]

    def explain_imports(
        self, case: Case, library: Library, unbound: Sequence[Import]
    ) -> tuple[Finding, Collection[Import]] | None:
        from .advice import needs_gpu_build

        return needs_gpu_build(case, library, unbound)

    def explain_refusal(self, library: Library, run: Run) -> Finding | None:
        from .registration import read_refusal

        return read_refusal(library, run)

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        assert runtime is not None
        return run_control(case, runtime)


BACKEND = TensorFlow()
