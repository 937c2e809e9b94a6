"""Follow a plan through a machine, and write the snapshot."""

from __future__ import annotations

import json
import os
import posixpath
import re
import struct
import subprocess
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..credentials import Secrets, is_random, names_a_secret
from .recording import Recording
from .skeleton import Piece
from .windows_facts import windows_facts
from .windows_recording import WindowsRecording

FORMAT = 2
"""The second adds `windows`, and a snapshot of another system is written in the first."""
MANIFEST = "opdoctor-snapshot.json"
PIECE_HEADER = struct.Struct("<QIB")
"""A member is a run of pieces: each an offset in the file, a length, a count of columns, bytes."""
LARGEST_PIECE = 3 << 20

_SECONDS_TO_ANSWER = 30
_ABSOLUTE = r'(?<![^;"])[A-Za-z]:[^;"]*' if os.name == "nt" else r"(?<![^:;\s])/(?!/)[^:;]*"


def write_snapshot(
    output: str,
    plan: Mapping[str, Any],
    python: Mapping[str, Any] | None,
    sysroot: str | None = None,
    include: Sequence[str] = (),
) -> int:
    """Returns the number of binaries. The paths in `python` and `include` are the machine's."""
    windows = {} if sysroot else windows_facts()
    recording = Recording(os.path.realpath(sysroot) if sysroot else "")
    if windows:
        recording = WindowsRecording()
        windows["root"] = recording.spelt(windows["root"])
    if python:
        python = {
            **python,
            **{key: recording.spelt(python[key]) for key in ("command", "executable")},
            "search_path": list(map(recording.spelt, python["search_path"])),
        }
    environ = {} if sysroot else kept_variables(plan, os.environ)
    _record(recording, plan, _places(recording, environ, python, include, windows))
    files = dict(recording.binaries)
    for path, lines in recording.excerpts.items():
        text = b"\n".join(lines)
        files.setdefault(path, (len(text), [Piece(0, text)]))
    manifest = {
        "format": FORMAT if windows else 1,
        **({"windows": windows} if windows else {}),
        "tool_version": plan["tool_version"],
        "is_image": bool(sysroot),
        "python": python,
        "environ": environ,
        "answers": {} if sysroot else dict(_answers(plan["questions"])),
        "links": recording.links,
        "files": [[path, files[path][0]] for path in sorted(files)],
    }
    for name in ("folders", "listed", "trees", "unreadable"):
        manifest[name] = sorted(getattr(recording, name))
    listing = json.dumps(manifest, sort_keys=True)
    # A folder that is named after a secret gets another name, unless a file leads to it.
    for number, secret in enumerate(_secrets_in_folders(environ)):
        if not any(os.fsencode(secret) in each[1] for _, kept in files.values() for each in kept):
            listing = listing.replace(json.dumps(secret)[1:-1], f"<secret{number}>")
    with zipfile.ZipFile(output, "w") as archive:
        _add(archive, MANIFEST, listing.encode())
        for index, path in enumerate(sorted(files)):
            _add(archive, str(index), b"".join(_encoded(files[path][1])))
    return len(recording.binaries)


def kept_variables(plan: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, str]:
    """Those that matter, without secrets. Of one that only has a runtime's prefix, the name."""
    secrets = Secrets()
    secrets.learn(environ)
    kept = {}
    for name in sorted(each for each in environ if not names_a_secret(each)):
        if name in plan["variables"] or re.fullmatch(plan["misspelt_variables"], name.upper()):
            kept[name] = _with_real_paths_whole(environ[name], secrets)
        elif name.startswith(tuple(plan["variable_prefixes"])):
            kept[name] = ""
    return kept


def _with_real_paths_whole(value: str, secrets: Secrets) -> str:
    """What the loader will find there must not depend on what a path resembles."""
    parts, done = [], 0
    for entry in re.finditer(_ABSOLUTE, value):
        if os.path.exists(entry[0]) or all(map(os.path.exists, entry[0].split())):
            parts += [secrets.hide(value[done : entry.start()]), entry[0]]
            done = entry.end()
    return "".join(parts) + secrets.hide(value[done:])


def _secrets_in_folders(kept: Mapping[str, str]) -> list[str]:
    secrets = Secrets()
    secrets.learn(os.environ)
    found = (each for each in secrets.values if any(each in value for value in kept.values()))
    return sorted(
        (each for each in found if len(each) >= 10 and is_random(each) and "/" not in each),
        key=lambda each: (-len(each), each),
    )


def _places(
    recording: Recording,
    environ: Mapping[str, str],
    python: Mapping[str, Any] | None,
    include: Sequence[str],
    windows: Mapping[str, Any],
) -> dict[str, list[str]]:
    """What each `$NAME` in a plan stands for."""
    entries = {name: re.split('"?;"?' if windows else "[:;]", environ[name]) for name in environ}
    places = {name: list(map(recording.spelt, entries[name])) for name in environ}
    places["LD_PRELOAD"] = re.split(r"[:\s]", environ.get("LD_PRELOAD", ""))
    places["INCLUDED"] = list(map(recording.spelt, include))
    if windows:
        places["WINDOWS"], places["WINDOWS_PATH"] = [windows["root"]], places.get("PATH", [])
        places["WINDOWS_PYTHON"] = [posixpath.dirname(python["executable"])] if python else []
    if python:
        places["PYTHON"] = [python["command"], python["executable"]]
        places["SITE"] = list(python["search_path"])
        places["PYTHON_PREFIX"] = [posixpath.dirname(posixpath.dirname(python["executable"]))]
    return {name: [each for each in paths if each[:1] == "/"] for name, paths in places.items()}


def _record(recording: Recording, plan: Mapping[str, Any], places: dict[str, list[str]]) -> None:
    # On Windows the installation's own folder is on the path, with all of conda's environments.
    marks = ("/os.py", "/Lib/os.py", "/pyvenv.cfg") if "WINDOWS" in places else ("/os.py",)
    standard = [x for x in places.get("SITE", []) if any(recording.read(x + m) for m in marks)]
    places["PACKAGES"] = [each for each in places.get("SITE", []) if each not in standard]
    tops = [] if "WINDOWS" in places else ["/"]
    if tops:
        _record_loader_settings(recording)
    for part in plan["parts"]:
        for pattern in part.get("roots", ()):
            name, _, rest = pattern.partition("/")
            for start in places.get(name[1:], ()) if name else tops:
                for root in recording.matching(start, rest):
                    _record_part(recording, part, root)
    recording.follow_search_paths()
    for part in plan["parts"]:
        found = _binaries_named(recording, part["beside"]) if "beside" in part else []
        for root in sorted({posixpath.dirname(each) for pair in found for each in pair}):
            _record_part(recording, part, root)
    recording.follow_search_paths()
    for name, keep in plan["strings"]:
        for real in sorted({real for _, real in _binaries_named(recording, name)}):
            if recording.binaries[real][0]:
                recording.add_strings(real, keep)


def _record_part(recording: Recording, part: Mapping[str, Any], root: str) -> None:
    adders = {
        "binaries": recording.add_binary,
        "folders": recording.add_folder,
        "trees": recording.add_tree,
    }
    for kind, add in adders.items():
        for pattern in part.get(kind, ()):
            for path in recording.matching(root, pattern):
                add(path)
    for pattern, keep in part.get("files", {}).items():
        for path in recording.matching(root, pattern):
            recording.add_excerpt(path, keep)


def _binaries_named(recording: Recording, pattern: str) -> list[tuple[str, str]]:
    return [pair for pair in recording.known_as.items() if re.search(pattern, pair[0])]


def _record_loader_settings(recording: Recording) -> None:
    """The files that name libraries or their folders, with all that they name."""
    files = ["/etc/ld.so.conf", *recording.matching("/etc", "ld-musl-*.path")]
    for file in files:
        recording.add_excerpt(file, "(?s).+")
        for line in os.fsdecode(recording.read(file)).splitlines():
            line = line.partition("#")[0].strip()
            if line.startswith("include "):
                found = recording.matching("/", posixpath.join("/etc", line[8:].strip()))
                files += [each for each in found if each not in files]
            elif line.startswith("/"):
                for folder in filter(None, line.split(":")):
                    recording.add_folder(posixpath.join("/", folder))
    for file in ("/etc/ld.so.cache", "/etc/ld.so.preload"):
        recording.add_excerpt(file, "(?s).+")
        for path in re.findall(rb"(?<![^\0\s])/[^\0\s]+\.so[^\0\s]*", recording.read(file)):
            recording.add_binary(os.fsdecode(path))


def _answers(questions: Mapping[str, Sequence[str]]) -> Iterator[tuple[str, str]]:
    for name, command in questions.items():
        with suppress(OSError, subprocess.SubprocessError):
            yield name, os.fsdecode(output_of(command))


def output_of(command: Sequence[str]) -> bytes:
    return subprocess.check_output(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=_SECONDS_TO_ANSWER
    )


def _encoded(pieces: Sequence[Piece]) -> Iterator[bytes]:
    for offset, content, columns in pieces:
        for start in range(0, len(content), LARGEST_PIECE):
            part = content[start : start + LARGEST_PIECE]
            yield PIECE_HEADER.pack(offset + start, len(part), columns)
            yield from (part[column::columns] for column in range(columns))


def _add(archive: zipfile.ZipFile, name: str, content: bytes) -> None:
    # A fixed date, so that the same machine gives the same bytes.
    if content:
        archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
