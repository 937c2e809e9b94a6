"""Where Windows looks for a DLL. That depends on how the host asks, and never on the DLL."""

from __future__ import annotations

import os
import re
from typing import Literal

from ..target.windows import Windows
from .objects import Route

Order = Literal["python", "altered", "standard", "either"]
"""`python`: LOAD_LIBRARY_SEARCH_DEFAULT_DIRS with DLL_LOAD_DIR, as `import` and `ctypes` ask.
`altered`: LOAD_WITH_ALTERED_SEARCH_PATH. `standard`: no flag. `either`: one of these two.
"""

# API sets are no files, and a manifest leads to the runtimes of Visual C++ 2005 and 2008.
_REDIRECTED = re.compile(r"(api|ext)-ms-[\w.-]+|(msvc[mpr]|mfc|vcomp)[89]0u?\.dll")
# For a machine whose registry was not read.
_KNOWN_DLLS = (
    "advapi32 clbcatq combase comdlg32 coml2 difxapi gdi32 gdiplus imagehlp imm32 kernel32 msctf "
    "msvcrt normaliz nsi ole32 oleaut32 psapi rpcrt4 sechost setupapi shcore shell32 shlwapi "
    "user32 wldap32 ws2_32"
)
# In every process, or needed by a known DLL, which makes it one. Windows 10 always uses its own
# ucrtbase.dll.
_ALWAYS_ITS_OWN = "ntdll kernelbase ucrtbase bcrypt bcryptprimitives crypt32 cfgmgr32 win32u"
# The rest of Windows 10 that libraries commonly import. Another copy can come before these.
_PART_OF_WINDOWS = re.compile(
    r"(activeds|authz|avicap32|avifil32|avrt|bluetoothapis|cabinet|comctl32|credui|cryptbase"
    r"|cryptui|d2d1|d3d(9|1[0-2](_1)?)|d3dcompiler_47|dbgcore|dbgeng|dbghelp|dcomp|ddraw|dhcpcsvc"
    r"|dinput8|dnsapi|dsound|dwmapi|dwrite|dxcore|dxgi|dxva2|esent|evr|fltlib|fontsub|fwpuclnt"
    r"|glu32|hid|httpapi|icu(in|uc)?|iphlpapi|ksuser|ktmw32|lz32|mf(core|plat|readwrite)?"
    r"|mmdevapi|mpr|msacm32|mscms|mscoree|msdmo|msi|msimg32|msvcp_win|msvfw32|mswsock|ncrypt"
    r"|netapi32|ntdsapi|odbc32|odbccp32|oleacc|oledlg|opengl32|pdh|powrprof|propsys|rasapi32"
    r"|rstrtmgr|secur32|shfolder|sspicli|tbs|tdh|uiautomationcore|urlmon|userenv|usp10|uxtheme"
    r"|version|virtdisk|wer|wevtapi|windowscodecs|winhttp|wininet|winmm|winscard|wintrust|winusb"
    r"|wlanapi|wsock32|wtsapi32|xinput(1_4|9_1_0)|xmllite)\.dll|winspool\.drv|bthprops\.cpl"
)


def module_name(name: str) -> str:
    """What two names are compared by: case does not count, and `.dll` may be left out."""
    name = name.lower()
    return name.removesuffix(".") if "." in name else f"{name}.dll"


def is_never_searched_for(windows: Windows, name: str) -> bool:
    """Whether Windows always answers this name itself."""
    stem = name.removesuffix(".dll")
    is_known = name in windows.known_dlls if windows.known_dlls else stem in _KNOWN_DLLS.split()
    return is_known or stem in _ALWAYS_ITS_OWN.split() or bool(_REDIRECTED.fullmatch(name))


def is_part_of_windows(name: str) -> bool:
    return bool(_PART_OF_WINDOWS.fullmatch(module_name(name)))


def search_order(
    windows: Windows, order: Order, opened: str, added: list[str]
) -> list[tuple[Route, str | None]]:
    """The folders for all that `opened` needs, also indirectly. None is one that is not known."""
    beside: list[tuple[Route, str | None]] = [("beside", os.path.dirname(opened))]
    program: list[tuple[Route, str | None]] = [
        ("program", os.path.dirname(windows.program) if windows.program else None)
    ]
    system: list[tuple[Route, str | None]] = [("system32", windows.system_folder)]
    if order == "python":
        # Microsoft leaves the order of the added folders open. In practice the last comes first.
        return [*beside, *program, *(("added", each) for each in reversed(added)), *system]
    if windows.root:
        system += [("windows", f"{windows.root}/System"), ("windows", windows.root)]
    # A recorded machine's working directory is not this one.
    system += [("working", os.getcwd())] if windows.root and not windows.files.sysroot else []
    system += [("PATH", each) for each in ([None] if windows.path is None else windows.path)]
    return {"altered": beside, "standard": program, "either": beside + program}[order] + system
