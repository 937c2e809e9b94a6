"""The compiler commands that a build file stands for. Nothing in it is run."""

from __future__ import annotations

import json
import os
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping

from .compile_lines import (
    Command,
    command_of,
    commands_in_line,
    commands_in_text,
)
from .expansion import COMPUTED, Expansion
from .files import MalformedError
from .log_file import read_log
from .makefile import commands_in_makefile

_MAKEFILE = re.compile(r"(GNU)?[Mm]akefile(\..*)?|.*\.mk")
_MAKE_VARIABLE = re.compile(r"(?m)^[ \t]+@?\$\([A-Z]\w{0,30}\) ")
_CMAKE_CALL = re.compile(r"(?m)^[ \t]*(\w+)[ \t]*\(([^()]*)\)")
_CMAKE_REFERENCE = re.compile(r"\$\{(\w+)\}")
_NINJA_REFERENCE = re.compile(r"\$\{?(\w+)\}?")
_CMAKE_KEYWORDS = ("PUBLIC", "PRIVATE", "INTERFACE", "SHARED", "MODULE")


def read_build_text(path: str) -> str:
    return read_log(path).replace("\r\n", "\n")


def read_commands(path: str, text: str) -> list[Command]:
    """Raises `MalformedError` for a compilation database that is not one."""
    name = os.path.basename(path)
    text = text.replace(COMPUTED, "")
    if name == "compile_commands.json":
        return list(_in_database(path, text))
    if name == "CMakeLists.txt" or name.endswith(".cmake"):
        return list(_in_cmake(path, text))
    if name.endswith(".ninja"):
        return list(_in_ninja(path, text))
    if _MAKEFILE.fullmatch(name) or _MAKE_VARIABLE.search(text):
        return commands_in_makefile(path, text)
    return list(commands_in_text(path, text))


def _in_database(path: str, text: str) -> Iterator[Command]:
    lines = (
        number
        for number, line in enumerate(text.split("\n"), 1)
        if re.search('"(command|arguments)"', line)
    )
    try:
        for entry in json.loads(text):
            line, folder = next(lines, 1), str(entry.get("directory", ""))
            folder = folder if os.path.isdir(folder) else os.path.dirname(path)
            if "arguments" not in entry:
                yield from commands_in_line(path, line, entry["command"], folder)
            elif command := command_of(path, line, list(map(str, entry["arguments"])), folder):
                yield command
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise MalformedError(str(error)) from None


def _in_ninja(path: str, text: str) -> Iterator[Command]:
    shared: dict[str, str] = {}
    rules: dict[str, dict[str, str]] = {}
    edges: list[tuple[int, str, dict[str, str]]] = []
    block = shared
    for number, line in enumerate(text.split("\n"), 1):
        if rule := re.fullmatch(r"rule (\S+)\s*", line):
            block = rules[rule[1]] = {}
        elif edge := re.match(r"build ([^:]+): (\S+)([^|]*)", line):
            block = {"out": edge[1].strip(), "in": edge[3].strip()}
            edges.append((number, edge[2], block))
        elif binding := re.fullmatch(r"(\s*)(\w+) = ?(.*)", line):
            (block if binding[1] else shared)[binding[2]] = binding[3]
    expansion = Expansion()
    # Links come last in such a file, and are the ones to keep if it is past the limit.
    for number, name, own in sorted(edges, key=lambda edge: edge[2]["out"].endswith(".o")):
        template = rules.get(name, {}).get("command", "")
        command = _filled(expansion, template, _NINJA_REFERENCE, ChainMap(own, shared), "")
        yield from commands_in_line(path, number, command, os.path.dirname(path))


def _in_cmake(path: str, text: str) -> Iterator[Command]:
    """One made-up link line for each library. It is never complete: targets bring flags along."""
    variables = {"CMAKE_CURRENT_SOURCE_DIR": ".", "CMAKE_SOURCE_DIR": ".", "CMAKE_CXX_FLAGS": ""}
    common: list[str] = []
    targets: dict[str, tuple[int, list[str]]] = {}
    expansion = Expansion()
    code, line, at = re.sub("#.*", "", text), 1, 0
    for call in _CMAKE_CALL.finditer(code):
        line, at = line + code.count("\n", at, call.start()), call.start()
        written = _filled(expansion, call[2], _CMAKE_REFERENCE, variables, COMPUTED)
        arguments = written.replace('"', " ").split()
        match call[1].lower(), [word for word in arguments if word not in _CMAKE_KEYWORDS]:
            case "set", [name, *values]:
                variables[name] = " ".join(values)
            case "project", [name, *_]:
                variables["PROJECT_NAME"] = name
            case "add_library", [name, *sources] if "STATIC" not in sources:
                targets[name] = line, sources
            case "add_definitions" | "add_compile_options", flags:
                common += flags
            case "add_compile_definitions", names:
                common += map(_definition, names)
            case "target_compile_definitions", [name, *names] if name in targets:
                targets[name][1].extend(map(_definition, names))
            case "target_sources" | "target_compile_options" | "target_link_options", [
                name,
                *words,
            ] if name in targets:
                targets[name][1].extend(words)
            case "target_link_libraries", [name, *libraries] if name in targets:
                targets[name][1].extend(
                    re.sub(r"^(?=[\w+-]+$)(?!-)", "-l", each) for each in libraries
                )
    common += variables["CMAKE_CXX_FLAGS"].split()
    if standard := variables.get("CMAKE_CXX_STANDARD"):
        common.append(f"-std=c++{standard}")
    for name, (line, words) in targets.items():
        if not expansion.spend(8 * len(common)):
            return
        ordered = sorted(words, key=lambda word: word.startswith("-l"))
        link = ("c++", COMPUTED, *common, "-shared", "-o", f"lib{name}.so", *ordered)
        yield Command(path, line, link, os.path.dirname(path))


def _definition(word: str) -> str:
    return "-D" + word.removeprefix("-D")


def _filled(
    expansion: Expansion,
    text: str,
    reference: re.Pattern[str],
    variables: Mapping[str, str],
    undefined: str,
) -> str:
    for _ in range(3):
        text = expansion.filled(text, reference, lambda hit: variables.get(hit[1], undefined))
        if "$" not in text:
            break
    return text
