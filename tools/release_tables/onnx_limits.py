"""Runs a release of ONNX Runtime to learn what it accepts. Its manual lags behind its releases."""

from __future__ import annotations

from pathlib import Path

from .describing import Facts
from .index import File
from .running import probed


def onnx_limits(files: list[File]) -> Facts:
    wanted = r"^onnxruntime/(__init__\.py|capi/)|\.libs/"
    return probed(files, wanted, Path(__file__).with_name("limits_probe.py"))
