"""The control kernel: C++ on the installed headers, linked as `cpp_extension` links."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import Outcome, Skip
from opdoctor.probe.compiler import Recipe

from ...stages.registration.control import climb_in_framework
from . import say
from .backend import BACKEND


def run_control(case: Case, runtime: Runtime) -> Iterator[Outcome]:
    if case.target.system is None:
        return iter([Skip("control-not-built", "run", say("control-needs-linux"))])
    folder, core = os.path.split(runtime.libraries[0])
    headers = (f"-I{runtime.location}/include", f"-I{runtime.location}/include/third_party")
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(runtime.string_abi != 0)}"
    recipe = Recipe(
        "control.cpp",
        Path(__file__).with_name("control.cpp").read_text(encoding="utf-8"),
        "libcontrol.so",
        ("-std=c++17", abi, "-DPADDLE_WITH_CUSTOM_KERNEL", *headers),
        (f"-L{folder}", "-Wl,--no-as-needed", f"-l:{core}"),
        runtime.version or "",
    )
    return climb_in_framework(case, BACKEND, runtime, recipe)
