"""How to recognise ONNX Runtime's plugins, and find its installation."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Sequence

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix, Outcome
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Import
from opdoctor.formats.files import matching
from opdoctor.formats.onnx_model import Node
from opdoctor.text import Text

from ...knowledge.versions import declared_version, dotted
from ...stages.model.readers import OnnxReader
from . import say

ENTRY_POINT = "RegisterCustomOps"
API_GETTER = "OrtGetApiBase"


class OnnxRuntime(OnnxReader):
    name = "onnxruntime"
    title = "ONNX Runtime"
    entry_points = (ENTRY_POINT,)
    precedence = 1
    alters_dll_search = True
    distributions = (
        "onnxruntime", "onnxruntime-gpu", "onnxruntime-openvino", "onnxruntime-directml",
        "onnxruntime-rocm", "onnxruntime-migraphx", "onnxruntime-cann", "onnxruntime-training",
    )  # fmt: skip
    shared_symbols = r"Ort[A-Z]|onnxruntime::"

    def recognises(self, library: Library) -> bool:
        from ...stages.load.entry_points import trace_of

        if library.binary is None or library.binary.exports(API_GETTER.encode()):
            return False  # The runtime itself.
        found = trace_of(library, ENTRY_POINT)
        if found is None:
            # Without dllexport the function is gone, and only the C++ API's exception class shows.
            is_bare = library.pe is not None and not library.pe.export_count
            return is_bare and library.binary.data.find(b".?AUException@Ort@@") >= 0
        if found.name.startswith(b"?"):
            return found.name.startswith(b"?RegisterCustomOps@@") or b"OrtApiBase" in found.name
        # Other runtimes have C++ functions of this name too, in their namespaces.
        return not found.name.startswith(b"_ZN") or b"OrtApiBase" in found.name

    def find_runtime(self, case: Case) -> Runtime | None:
        return _in_host(case) or _in_python(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def has_built_in(self, node: Node) -> bool:
        extra = node.domain == "" and node.op_type in say.tables["extra_default_ops"]
        return extra or node.domain in say.tables["own_domains"]

    def explain_imports(
        self, case: Case, library: Library, unbound: Sequence[Import]
    ) -> tuple[Finding, Collection[Import]] | None:
        """The wheel has a library that defines it, which the general check would have linked."""
        if not (getters := [each for each in unbound if each.name == API_GETTER.encode()]):
            return None
        message, fix = say("imports-getter", name=library.name), Fix(say("fix-manual-init"))
        rule, about = "undefined-symbol", About((API_GETTER,))
        finding = Finding(rule, "symbols", message, fix, API_GETTER, library.path, about=about)
        return finding, getters

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        return run_control(case)


def minor_version(case: Case) -> int | None:
    """API version N is release 1.N."""
    numbers = re.match(r"1\.(\d+)", case.version_of(BACKEND) or "")
    return int(numbers[1]) if numbers else None


def _in_python(case: Case) -> Runtime | None:
    python = case.target.python
    for init in python.find("onnxruntime/__init__.py") if python else ():
        package = os.path.dirname(init)
        version = declared_version(case.target.files.text(init))
        if case.target.windows:
            module = tuple(matching(package, "capi/onnxruntime_pybind11_state*.pyd"))
            return Runtime(version, package, (*module, *matching(package, "capi/*.dll")), module)
        return Runtime(version, package, tuple(matching(package, "capi/*.so*")))
    return None


def _in_host(case: Case) -> Runtime | None:
    from ...stages.dependencies.link import host_process

    if case.target.windows and case.target.named_host:
        return _in_windows_host(case)
    process = host_process(case) if case.target.named_host else None
    for loaded in process.objects if process else ():
        if loaded.image.exports(API_GETTER.encode()):
            names = " ".join(loaded.image.versions.definitions.values())
            version = re.search(r"VERS_([\d.]+)", names)
            return Runtime(version[1] if version else None, loaded.path, (loaded.path,))
    return None


def _in_windows_host(case: Case) -> Runtime | None:
    from ...stages.dependencies.windows.hosts import windows_host

    host = windows_host(case)
    for loaded in host.objects if host else ():
        if loaded.image.exports(API_GETTER.encode()):
            # The rest of its file version is the date of the build.
            version = dotted((loaded.image.file_version or ())[:2])
            return Runtime(version or None, loaded.path, (loaded.path,))
    return None


BACKEND = OnnxRuntime()
