"""Say what a file really is, when it is not the library or model that its name promises."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from opdoctor.diagnosis.findings import Fix
from opdoctor.formats.loadable import Defect
from opdoctor.privacy import excerpt
from opdoctor.target.ownership import is_installed_file
from opdoctor.text import Text, shell_line

from . import say

_CORRUPT = "corrupt-or-placeholder-file"
_NOT_SHARED = "not-a-shared-library"
_FOR_WINDOWS = re.compile(r"\.(dll|pyd|exe|lib)$", re.IGNORECASE)
# By the defect, or by the content of a file that is not ELF: the rule and the fix.
_CAUSES = {
    "truncated": (_CORRUPT, "copy-again"),
    "malformed": (_CORRUPT, "copy-again"),
    "empty": (_CORRUPT, "copy-again"),
    "text": (_CORRUPT, "copy-again"),
    "unknown": (_CORRUPT, "copy-again"),
    "special": (_CORRUPT, "copy-again"),
    "folder": (_CORRUPT, "copy-again"),
    "web-page": (_CORRUPT, "download-raw"),
    "lfs-pointer": (_CORRUPT, "pull-lfs"),
    "link-text": (_CORRUPT, "restore-link"),
    "packed": (_CORRUPT, "unpack"),
    "onnx": (_NOT_SHARED, "copy-again"),
    "linker-script": (_NOT_SHARED, "use-real-library"),
    "archive": (_NOT_SHARED, "link-archive"),
    "object": (_NOT_SHARED, "link-shared"),
    "executable": (_NOT_SHARED, "link-shared"),
    "no-dynamic": (_NOT_SHARED, "use-real-library"),
    "no-dlopen": (_NOT_SHARED, "allow-dlopen"),
    "elf": ("wrong-platform", "build-for-target"),
    "macho": ("wrong-platform", "build-for-target"),
    "pe": ("wrong-platform", "build-for-target"),
    "other-cpu": ("wrong-architecture", "build-for-target"),
}


class Described(NamedTuple):
    id: str
    what: Text
    fix: Fix


def describe(defect: Defect) -> Described:
    identity = defect.identity
    kind = identity.kind if defect.kind == "not-elf" else defect.kind
    rule, remedy = _CAUSES.get(kind, _CAUSES["unknown"])
    what = say(
        f"is-{kind if kind in _CAUSES else 'unknown'}",
        size=identity.size,
        needed=defect.needed_size,
        line=excerpt(identity.first_line, 120),
        machine=defect.machine,
    )
    if remedy in ("link-shared", "link-archive") and _FOR_WINDOWS.search(defect.path):
        remedy = "link-dll"
    command = _command(kind, defect)
    if command and is_installed_file(defect.path):
        remedy, command = "install-again", None
    return Described(
        rule, what, Fix(say(f"fix-{remedy}"), (shell_line(command),) if command else ())
    )


def _command(kind: str, defect: Defect) -> list[str] | None:
    folder, name = os.path.split(os.path.abspath(defect.path))
    if kind == "lfs-pointer":
        return ["git", "-C", folder, "lfs", "pull"]
    if kind == "link-text" and os.path.exists(os.path.join(folder, defect.identity.first_line)):
        return ["ln", "-sf", "--", defect.identity.first_line, os.path.join(folder, name)]
    return None
