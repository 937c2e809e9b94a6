"""For `opdoctor env`: the system, its tools, toolkits and devices."""

from __future__ import annotations

import glob
import os
import platform
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress

from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.survey import Section
from opdoctor.formats.files import matching
from opdoctor.loader.windows_search import search_order
from opdoctor.probe.children import run_child
from opdoctor.probe.compiler import BuildError, find_compiler
from opdoctor.target.windows import Windows
from opdoctor.text import Text

from ...knowledge.versions import dotted, numbers
from ...stages.dependencies.link import host_process
from ...stages.dependencies.windows.hosts import windows_host
from ..gpu.devices import devices, driver
from . import say


def located(name: str, version: str | None, path: str) -> Text:
    return say("located", name=f"{name} {version or ''}".strip(), path=path)


def describe_system(case: Case) -> Iterator[Section]:
    if case.target.windows:
        yield from _describe_windows(case, case.target.windows)
        return
    files, system = case.target.files, case.target.system
    release = re.search(r"""(?m)^PRETTY_NAME=["']?([^"'\n]+)""", files.text("/etc/os-release"))
    name = release[1] if release else platform.system()
    cpu = system.machine.cpu if system else platform.machine()
    yield Section(
        say("title-system"),
        [say("system", name=name, cpu=cpu, kernel=platform.release())],
        {"os": name, "kernel": platform.release(), "machine": cpu},
    )
    version = dotted(system.glibc_version) if system and system.glibc_version else None
    yield Section(
        say("title-libc"),
        [located(system.libc, version, system.loader)] if system and system.loader else [],
        {"libc": {"name": system.libc if system else None, "version": version}},
    )
    path, newest = _libstdcxx(case)
    yield Section(
        say("title-libstdcxx"),
        [located("libstdc++", f"GLIBCXX_{newest}", path)] if path and newest else [],
        {"libstdcxx": newest, "libstdcxx_path": path},
    )


def _describe_windows(case: Case, windows: Windows) -> Iterator[Section]:
    data: dict[str, object] = {
        "os": "Windows",
        "kernel": windows.version,
        "machine": windows.machine.cpu,
    }
    yield Section(say("title-system"), [say("items", items=[windows.description])], data)
    # The copy that an extension of the target's Python would get.
    host, name = windows_host(case), "msvcp140.dll"
    folders = search_order(windows, "python", windows.program or "", host.added) if host else []
    found = [
        {"name": name, "version": dotted(image.file_version or ()) or None, "path": place.path}
        for place, image in (host.copies(name, folders) if host else ())
    ]
    yield _listing(say("title-libstdcxx"), "msvc_runtime", found[:1])


def describe_compilers(case: Case) -> Iterator[Section]:
    environ, commands = case.target.environ, []
    for variable in ("CC", "CXX"):
        with suppress(BuildError):
            commands.append(find_compiler(variable, environ))
    commands += [[name] for name in say.tables["build_tools"]]
    found: dict[str, dict[str, str | None]] = {}
    for command in commands:
        # The last word is the compiler in `ccache gcc`, and the first in `gcc -m64`.
        paths = (shutil.which(word, path=environ.get("PATH")) for word in reversed(command))
        if (path := next(filter(None, paths), None)) and os.path.realpath(path) not in found:
            name, version = os.path.basename(path), _version_of(case, command)
            found[os.path.realpath(path)] = {"name": name, "version": version, "path": path}
    yield _listing(say("title-compilers"), "compilers", list(found.values()))


def describe_toolkits(case: Case) -> Iterator[Section]:
    found: dict[str, dict[str, str | None]] = {}
    for kind in say.tables["toolkit"]:
        folders = list(filter(None, map(case.target.environ.get, kind["variables"])))
        if program := shutil.which(kind["program"], path=case.target.environ.get("PATH")):
            folders.append(f"{os.path.realpath(program)}/../..")
        usual = kind.get("windows_folders", ()) if case.target.windows else kind["folders"]
        folders += [path for each in usual for path in sorted(glob.glob(os.path.expandvars(each)))]
        for folder in map(os.path.realpath, folders):
            if version := _version_in(case, folder, kind):
                name = "DTK" if os.path.basename(folder).startswith("dtk") else kind["name"]
                found[folder] = {"name": name, "version": version, "path": folder}
    yield _listing(say("title-toolkits"), "toolkits", list(found.values()))


def describe_drivers(case: Case) -> Iterator[Section]:
    found = []
    if nvidia := driver(case):
        version = f"{nvidia.version or ''} (CUDA {nvidia.cuda})" if nvidia.cuda else nvidia.version
        found.append(
            {"name": "NVIDIA", "version": version and version.strip(), "path": nvidia.source}
        )
    for kind in say.tables["driver"]:
        if version := _version_in(case, kind["folder"], kind):
            found.append({"name": kind["name"], "version": version, "path": kind["folder"]})
    yield _listing(say("title-drivers"), "drivers", found)


def describe_devices(case: Case) -> Iterator[Section]:
    found = [{"name": each.name, "arch": each.arch} for each in devices(case)]
    nodes = (path for pattern in say.tables["npu_nodes"] for path in sorted(glob.glob(pattern)))
    found += [{"name": node, "arch": None} for node in nodes]
    rows = [say("items", items=list(dict.fromkeys(filter(None, each.values())))) for each in found]
    yield Section(say("title-devices"), rows, {"devices": found})


def _listing(title: Text, key: str, found: Sequence[dict[str, str | None]]) -> Section:
    rows = [located(str(each["name"]), each["version"], str(each["path"])) for each in found]
    return Section(title, rows, {key: found})


def _libstdcxx(case: Case) -> tuple[str | None, str | None]:
    """The copy that the target's Python would load, and its newest version."""
    process = host_process(case)
    host = process.search.executable if process else None
    for place, image in process.copies("libstdc++.so.6", host) if process and host else ():
        defined = " ".join(image.versions.definitions.values())
        return place.path, max(re.findall(r"GLIBCXX_([\d.]+)", defined), key=numbers, default=None)
    return None, None


def _version_of(case: Case, command: list[str]) -> str | None:
    asking = say("asking-version", name=command[-1])
    run = run_child([*command, "--version"], case.target.environ, asking)
    # Brackets hold the packager's own numbers.
    if found := re.search(
        r"C/C\+\+\D*(\d+\.\d+\.\d+)", run.output
    ):  # cl, which refuses the option.
        return found[1]
    version = re.search(r"(?<![\w.-])V?(\d+\.\d+\.\d+)", re.sub(r"\(.*?\)", "", run.output))
    return version[1] if version and run.status == 0 else None


def _version_in(case: Case, folder: str, kind: dict[str, str]) -> str | None:
    for pattern in kind["files"]:
        for path in matching(folder, pattern):
            if found := re.search(kind["version"], case.target.files.text(path)):
                return ".".join(filter(None, found.groups()))
    return None
