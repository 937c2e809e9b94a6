"""Checks of installed packages with many libraries, beside importing them."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import OPDOCTOR, Comparison

UV = str(Path(sys.executable).with_name("uv"))
IMPORTS = """import contextlib, sys
sys.dont_write_bytecode = False
with contextlib.suppress(ImportError): import {}"""
# The module, its state, the exit status, what is installed, and what is forced in beside that.
PACKAGES = (
    (
        "tensorflow_text",
        "29 mismatched libraries",
        1,
        "tensorflow-cpu==2.22.1",
        "tensorflow-text==2.19.0",
    ),
    ("torchcodec", "working; it needs FFmpeg", 0, "torch==2.7.1 numpy", "torchcodec==0.4.0"),
)


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    for module, state, status, base, wheel in PACKAGES:
        python = str(folder / module / "bin/python")
        subprocess.run([UV, "venv", "-q", "--python", sys.executable, folder / module], check=True)
        install = [UV, "pip", "install", "-q", "--python", python]
        subprocess.run([*install, *base.split()], check=True)
        subprocess.run([*install, "--no-deps", wheel], check=True)
        peer = [python, "-c", IMPORTS.format(module)]
        subprocess.run(peer, capture_output=True, check=True)  # Leaves the bytecode.
        ours = [OPDOCTOR, "check", "--strict", "--fail-on", "warning", "--python", python, module]
        yield Comparison(f"`check {module}`: {state}", ours, "its import", peer, 2, status=status)
