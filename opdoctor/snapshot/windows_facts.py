"""What only Windows itself can say about its loader."""

from __future__ import annotations

import itertools
import os
import sys
from contextlib import suppress
from typing import Any

_KNOWN_DLLS = r"SYSTEM\CurrentControlSet\Control\Session Manager\KnownDLLs"


def windows_facts() -> dict[str, Any]:
    if sys.platform != "win32":
        return {}
    import winreg

    names, is_wine = [], False
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, r"Software\Wine"):
        is_wine = True
    # The list ends with an error.
    with suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _KNOWN_DLLS) as key:
        for index in itertools.count():
            names.append(str(winreg.EnumValue(key, index)[1]).lower())
    return {
        "root": os.environ.get("SYSTEMROOT", r"C:\Windows"),
        "version": ".".join(map(str, sys.getwindowsversion()[:3])),
        "is_wine": is_wine,
        "known_dlls": sorted(name for name in names if name.endswith(".dll")),
    }
