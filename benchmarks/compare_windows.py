"""A static check of torchvision's extension for Windows, beside the same for Linux."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import STATIC, Comparison

from opdoctor_gallery.gallery import GalleryCase

WHEELS = ("torch==2.7.1", "torchvision==0.22.1")


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    windows, linux = folder / "windows", folder / "linux"
    GalleryCase("windows/venv", {"healthy": "check_dll"}).build("healthy", windows, folder)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", linux], check=True)
    checks = []
    for python, site, platform, extension in (
        (
            windows / "env/Scripts/python.exe",
            windows / "env/Lib/site-packages",
            "win_amd64",
            "_C.pyd",
        ),
        (
            linux / "bin/python",
            next(linux.glob("lib/*/site-packages")),
            "manylinux_2_28_x86_64",
            "_C.so",
        ),
    ):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        pip += ["--platform", platform, "--python-version", "3.11", "--target", str(site)]
        subprocess.run([*pip, *WHEELS], check=True)
        checks.append([*STATIC, "--python", str(python), str(site / "torchvision" / extension)])
    title = "`check --static`: torchvision's extension for Windows"
    yield Comparison(title, checks[0], "the same for Linux", checks[1], 1.5)
