"""A static check of torchvision's extension for Windows, beside the same for Linux."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import STATIC, Comparison

from opdoctor_gallery.gallery import GalleryCase

WHEELS = ("torch==2.7.1", "torchvision==0.22.1")


def install(site: Path, *arguments: str) -> None:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:"]
    subprocess.run([*pip, "--target", site, *arguments, *WHEELS], check=True)


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    GalleryCase("windows/venv", {"healthy": "check_dll"}).build("healthy", folder / "win", folder)
    windows, linux = folder / "win/env", folder / "linux"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", linux], check=True)
    ours, theirs = windows / "Lib/site-packages", next(linux.glob("lib/*/site-packages"))
    install(ours, "--platform=win_amd64", "--python-version=3.11", "--no-deps")
    install(theirs)
    yield Comparison(
        "`check --static`: torchvision's extension for Windows",
        [*STATIC, f"--python={windows}/Scripts/python.exe", f"{ours}/torchvision/_C.pyd"],
        "the same for Linux",
        [*STATIC, f"--python={linux}/bin/python", f"{theirs}/torchvision/_C.so"],
        1.5,
    )
