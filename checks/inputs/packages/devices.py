"""The device that a library serves, and whether the machine has one."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from opdoctor.diagnosis.case import Case, fact
from opdoctor.loader.objects import Loaded

from ...stages.dependencies.link import host_process
from . import say


def devices_named_in(names: Iterable[str]) -> set[str]:
    text = " ".join(names).lower()
    return {name for name, each in say.tables["devices"].items() if re.search(each["words"], text)}


@fact
def has_device(case: Case, name: str) -> bool:
    """Going by its driver, since a static check asks no device."""
    known, target = say.tables["devices"][name], case.target
    if case.options.soc if name == "ascend" else case.options.gpu_archs:
        return True
    if windows := target.windows:
        folder, dll = windows.system_folder, known.get("dll")
        return bool(folder and dll and windows.find(folder, dll))
    if "node" in known:
        return os.path.exists(target.files.at(known["node"]))
    host = host_process(case)
    if not (host and host.global_scope):
        return False
    return isinstance(host.fork().find(known["driver"], host.global_scope[0]), Loaded)
