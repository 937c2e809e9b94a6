"""Find OpenVINO, and read its version, headers and string ABI from the installed files."""

from __future__ import annotations

import os
import re
from pathlib import Path

from opdoctor.diagnosis.backend import Runtime
from opdoctor.diagnosis.case import Case, fact
from opdoctor.formats.files import matching
from opdoctor.formats.loadable import Defect

from ...knowledge.marks import string_abi_offered
from ...knowledge.versions import dotted
from ...stages.model.installed import Core, Places, find_core, release_in
from . import say

PLACES = Places(**say.tables["places"])


@fact
def core_of(case: Case) -> Core | None:
    return find_core(case, PLACES)


def describe(case: Case) -> Runtime | None:
    if case.target.windows:
        return _on_windows(case)
    if (core := core_of(case)) is None:
        return None
    is_in_wheel = os.path.isfile(f"{core.folder}/../__init__.py")
    return Runtime(
        version_in(core.image.soname or core.path) or None,
        os.path.dirname(core.folder) if is_in_wheel else core.folder,
        tuple(core.beside(f"libopenvino*.so.{core.release}")),
        (core.path,) if core.is_imported else (),
        shared=core.shared,
        string_abi=string_abi_offered(core.image),
    )


def _on_windows(case: Case) -> Runtime | None:
    """In the host program, or else in the wheel."""
    from ...stages.dependencies.windows.hosts import windows_host

    host, python = windows_host(case), case.target.python
    held = host.module("openvino.dll") if host else None
    paths = [held.path] if held else python.find("openvino/libs/openvino.dll") if python else []
    if not paths or isinstance(core := case.target.files.pe(paths[0]), Defect):
        return None
    folder = os.path.dirname(core.path)
    return Runtime(
        dotted((core.file_version or ())[:3]) or None,
        folder if held else os.path.dirname(folder),
        tuple(matching(folder, "openvino*.dll")),
        (core.path, *matching(folder, "openvino_*_frontend.dll")),
    )


def version_in(soname: str) -> str:
    """libopenvino.so.2460 is release 2024.6.0."""
    packed = re.fullmatch(r"(\d\d)(\d)(\d)", release := release_in(soname))
    return packed.expand(r"20\1.\2.\3") if packed else release


def include_folder(core: Core) -> str | None:
    """Beside libs in a wheel; two levels up in an archive or a Debian package."""
    folders = (parent / "include" for parent in Path(core.folder).parents[:2])
    return next((str(each) for each in folders if (each / "openvino/op/op.hpp").is_file()), None)
