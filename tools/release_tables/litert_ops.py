"""Runs a release of LiteRT's interpreter to learn which ops its standard resolver has."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from opdoctor_checks.backends.litert import tiny_model

from .describing import Facts
from .index import File
from .running import probed


def litert_ops(files: list[File]) -> Facts:
    """For ai-edge-litert and tflite-runtime."""
    wanted = r"^(ai_edge_litert|tflite_runtime)(\.libs)?/(?!.*Accelerator)[^/]+$"
    shared = Path(tiny_model.__file__).with_name("interpreter_probe.py")
    with TemporaryDirectory() as folder:
        model = Path(folder, "tiny.tflite")
        model.write_bytes(tiny_model.standard_model())
        return probed(files, wanted, Path(__file__).with_name("litert_probe.py"), model, shared)
