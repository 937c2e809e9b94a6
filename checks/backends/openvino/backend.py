"""How to recognise OpenVINO's extensions and IR models."""

from __future__ import annotations

import re
from collections.abc import Iterable

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome
from opdoctor.diagnosis.inputs import Artifact, Library
from opdoctor.formats.identify import Identity
from opdoctor.formats.onnx_model import Node
from opdoctor.text import Text

from ...stages.model.readers import OnnxReader
from . import say

ENTRY_POINT = "create_extensions"

_EXTENSION_MARKS = (
    b"_ZN2ov15BaseOpExtension", b"_ZN2ov2op2OpC", b"_ZTIN2ov2op2OpE",
    b"??0BaseOpExtension@ov@@", b"??0ConversionExtension@frontend@ov@@",
    b"_ZN2ov8frontend23ConversionExtensionBase", b"_ZN2ov8frontend4onnx19ConversionExtension",
)  # fmt: skip
# Of a device, a frontend, and an extension of the API before 2.0. These define ops too.
_OTHER_ENTRY_POINTS = (
    b"create_plugin_engine", b"CreatePluginEngine", b"get_front_end_data", b"GetFrontEndData",
    b"CreateExtensionShared",
)  # fmt: skip
OWN_LIBRARY = re.compile(
    r"(?:lib)?openvino(_c|_(\w+)_frontend|_\w+_plugin)?\.(so|(\d+\.)*dylib|dll)"
)
_IR_ROOT = re.compile(r"<net\s[^>]*\bversion\s*=")


class OpenVino(OnnxReader):
    name = "openvino"
    title = "OpenVINO"
    distributions = ("openvino",)
    has_recorded_exports = True
    entry_points = (ENTRY_POINT,)
    suffixes = (".xml",)
    precedence = -1
    alters_dll_search = True
    shared_symbols = r"(ov|ngraph|InferenceEngine)::"

    def recognises(self, library: Library) -> bool:
        binary = library.binary
        if binary is None or any(map(binary.exports, _OTHER_ENTRY_POINTS)):
            return False
        if binary.exports(ENTRY_POINT.encode()):
            return True
        # An application's library, or a Python module, hands its ops to a `Core` itself.
        return (
            library.imports_any(*_EXTENSION_MARKS)
            and not library.imports_any(b"_ZN2ov4Core", b"??0Core@ov@@")
            and not library.is_python_module
        )

    def claims(self, path: str, identity: Identity) -> bool:
        if identity.kind not in ("web-page", "text") or not identity.first_line.startswith("<"):
            return False
        with open(path, encoding=identity.encoding, errors="replace") as file:
            return _IR_ROOT.search(file.read(1024)) is not None

    def find_runtime(self, case: Case) -> Runtime | None:
        from .installation import describe

        return describe(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def provides(self, soname: str) -> bool:
        return OWN_LIBRARY.match(soname) is not None

    def has_built_in(self, node: Node) -> bool:
        return node.domain == "org.openvinotoolkit"

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        from .ir import custom_layers

        return custom_layers(case, artifact)

    def stops_on(self, case: Case, library: Library) -> bool:
        from .verdicts import verdicts

        real = verdicts(case) if case.target.runs_code else None
        step = real.run.failed_step if real else None
        return bool(
            real and step and step.name == "core" and library.location in (real.run.error or "")
        )

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        return run_control(case)


BACKEND = OpenVino()
