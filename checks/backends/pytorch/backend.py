"""How to recognise PyTorch's plugins and models."""

from __future__ import annotations

import re
from collections.abc import Iterable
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
    from opdoctor.probe.children import Run

_OWN_LIBRARY = re.compile(
    r"lib(torch|c10)(_(cpu|python|global_deps|cuda(_\w+)?|hip|xpu|nvshmem))?\.(so|dylib)$"
    r"|(?i:(torch|c10)(_(cpu|python|global_deps|cuda(_\w+)?|hip|xpu))?\.dll$)"
)
_DEVICE_LIBRARY = re.compile(r"(?:lib)?(?:torch|c10)_(cuda|hip|xpu)(_\w+)?\.(so|dll)$")
_DEVICE_BUILDS = {"cuda": "CUDA", "hip": "ROCm", "xpu": "XPU"}
# The C interface of torch/csrc/stable/c/shim.h. Plugins call a `torch_launch` of their own.
STABLE_SYMBOL = (
    r"aoti_torch_|torch_(library|list|string|dtype|tag|exception|generator|stream|c10)_\w+$"
    r"|torch_(new|delete)_(generator|list|stable_ivalue|string)\w*$"
    r"|torch_(call_dispatcher|from_blob|parallel_for|parse_device_string|set_requires_grad"
    r"|get_((const|mutable)_data_ptr|num_threads|thread_idx|cuda_stream_from_pool)"
    r"|[gs]et_current_cuda_(stream|blas_handle)|cuda_stream_synchronize)$"
)


class PyTorch(Backend):
    name = "pytorch"
    title = "PyTorch"
    suffixes = (".pt", ".pt2", ".ptl", ".torchscript")
    listing_script = Path(__file__).with_name("listing_probe.py")
    registration_marks = (
        b"_ZN5torch7Library",
        b"aoti_torch_library_init",
        b"_ZN3c1017RegisterOperators",
        b"_ZNO3c1017RegisterOperators",
        b"_ZN5torch3jit16registerOperator",
        b"??0Library@torch@@",
        b"?checkSchemaAndRegisterOp_@RegisterOperators@c10@@",
        b"?registerOperator@jit@torch@@",
    )
    distributions = ("torch",)
    has_recorded_exports = True
    own_symbols = (  # Plugins put kernels of their own in at::native.
        r"(\w+ for )?(c10::|caffe2::|at::(?!native::)|torch::(jit|autograd|detail|Library)\b)|"
        + STABLE_SYMBOL
    )
    shared_symbols = (
        r"(c10d|at|torch)::|TH[CP]?([A-Z][a-z]|_[A-Za-z])|pybind11::detail::type_caster<(at|c10)::"
    )
    device_symbols = r"^(\w+ for )?(c10|at)::(cuda|hip|xpu)::|^(aoti_)?torch_\w*?(cuda|xpu)"

    def recognises(self, library: Library) -> bool:
        if _OWN_LIBRARY.match(library.name):
            return False
        needed = image.needed if (image := library.elf or library.pe) else ()
        return any(map(_OWN_LIBRARY.match, needed)) or library.imports_any(
            *self.registration_marks,
            b"_ZN3c1019UndefinedTensorImpl",
            b"_ZN2at4_ops",
            b"aoti_torch_",
        )

    def claims(self, path: str, identity: Identity) -> bool:
        if identity.kind in ("empty", "lfs-pointer", "web-page"):
            return path.endswith(self.suffixes)
        if identity.kind != "packed":
            return False
        from .archives import starts_like_a_model

        return starts_like_a_model(path)

    def find_runtime(self, case: Case) -> Runtime | None:
        from .installation import find_runtime

        return find_runtime(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def provides(self, soname: str) -> bool:
        return bool(_OWN_LIBRARY.match(soname))

    def device_build_of(self, soname: str) -> str | None:
        found = _DEVICE_LIBRARY.match(soname)
        return _DEVICE_BUILDS[found[1]] if found else None

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        from .required_ops import is_own_namespace, required_ops_of

        own = (each.label for each in required_ops_of(case) if each.path == artifact.path)
        return [name for name in own if not is_own_namespace(name)]

    def explain_refusal(self, library: Library, run: Run) -> Finding | None:
        from .aborts import read_abort

        return read_abort(library, run)

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        assert runtime is not None
        return run_control(case, runtime)


BACKEND = PyTorch()
