"""How to recognise LiteRT's models, delegates and libraries of custom ops."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from opdoctor.diagnosis.backend import Backend, Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome
from opdoctor.diagnosis.inputs import Artifact, Library
from opdoctor.formats.binary import Image
from opdoctor.formats.identify import Identity
from opdoctor.target.files import Files
from opdoctor.text import Text

from . import say

if TYPE_CHECKING:
    from opdoctor.probe.children import Run

CREATE, DESTROY = "tflite_plugin_create_delegate", "tflite_plugin_destroy_delegate"
IDENTIFIER = b"TFL3"

_ADD_CUSTOM = b"_ZN6tflite17MutableOpResolver9AddCustomEPKcPK18TfLiteRegistrationi"
_IN_A_PLUGIN = rb"tflite|TfLite|tensorflow/lite/"
_INTERPRETER_MARKS = (
    b"TfLiteInterpreterCreate",
    b"Java_org_tensorflow_lite_NativeInterpreterWrapper_run",
    b"_ZN6tflite3ops7builtin17BuiltinOpResolverC1Ev",
)


def is_interpreter(image: Image) -> bool:
    """A whole one, as an application for Android or a board carries it."""
    return any(map(image.exports, _INTERPRETER_MARKS))


class LiteRt(Backend):
    name = "litert"
    title = "LiteRT"
    distributions = ("ai-edge-litert", "ai-edge-litert-nightly")
    predecessors = ("tflite-runtime",)
    suffixes = (".tflite",)
    precedence = -3
    shared_symbols = r"tflite::|TfLite"

    def recognises(self, library: Library) -> bool:
        binary = library.binary
        if binary is None or any(binary.exports(each.encode()) for each in (CREATE, DESTROY)):
            return binary is not None
        adds_ops = binary.exports(_ADD_CUSTOM) or library.imports_any(_ADD_CUSTOM)
        # An application's library, or a Python module, makes the interpreter itself.
        is_user = library.imports_any(*_INTERPRETER_MARKS) or is_interpreter(binary)
        # TensorFlow's companions hand their registerers out as Python objects.
        is_companion = any(each.startswith("libtensorflow_framework") for each in binary.needed)
        return bool(adds_ops) and not (is_user or is_companion or library.is_python_module)

    def claims(self, path: str, identity: Identity) -> bool:
        if path.lower().endswith(self.suffixes):
            return identity.kind not in ("folder", "special")
        if identity.kind != "unknown":
            return False
        with open(path, "rb") as file:
            return file.read(8)[4:] == IDENTIFIER

    def split_reference(self, argument: str) -> tuple[str, str] | None:
        """`lib.so:Registerer`. MindSpore's kernels are named in the same way."""
        path, _, name = argument.rpartition(":")
        image = Files().image(path) if name.isidentifier() and os.path.isfile(path) else None
        return (path, name) if image and re.search(_IN_A_PLUGIN, image.data) else None

    def release_suffices(self, case: Case) -> bool:
        return not case.inputs.libraries

    def find_runtime(self, case: Case) -> Runtime | None:
        from .installation import describe

        return describe(case)

    def how_to_install(self) -> Text:
        return say("how-to-install")

    def fix_for_failed_start(self, run: Run) -> Text | None:
        return (
            say("fix-numpy")
            if re.search(r"_ARRAY_API|numpy\.core\.multiarray", f"{run.cause} {run.output}")
            else None
        )

    def provides(self, soname: str) -> bool:
        return re.match(r"lib(tensorflow-?lite(_c|_jni)?|LiteRt)\.so", soname) is not None

    def custom_ops_in(self, case: Case, artifact: Artifact) -> Iterable[str]:
        from .model_file import models

        ops = models(case).get(artifact, {})
        return [op.name for op in ops if op.is_custom and op.name not in say.tables["stock_ops"]]

    def run_control(self, case: Case, runtime: Runtime | None) -> Iterable[Outcome]:
        from .control import run_control

        return run_control(case)


BACKEND = LiteRt()
