"""A light reading of C and C++ sources: enough to point at a definition, without compiling."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from opdoctor.formats.cxx_names import CxxName, Part

_MOST_FILES = 2000
_LARGEST_FILE = 2 << 20
_MOST_BYTES = 32 << 20
_HEADERS = (".h", ".hh", ".hpp", ".cuh")
_NOT_CODE = re.compile(
    r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.DOTALL
)
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*")
_ALIAS = re.compile(
    r"\btypedef\s+([^;{}]{1,200}?)\s+(\w+)\s*;|\busing\s+(\w+)\s*=\s*([^;{}]{1,200});"
)
_ARGUMENTS = r"<([^;{}()]{0,400})>"
_PARAMETERS = r"\s*\(((?:[^(){};]|\([^(){};]{0,400}\)){0,2000})\)"
_BODY = r"(?:\s*(?:const|noexcept|override|final|&))*\s*(?:->[^;{}]{1,200})?(?:\{|:(?!:))"
_FIXED_WIDTH = {
    "int8_t": "signed char", "uint8_t": "unsigned char", "int16_t": "short", "int32_t": "int",
    "uint16_t": "unsigned short", "uint32_t": "unsigned int", "int64_t": "long",
    "uint64_t": "unsigned long", "size_t": "unsigned long",
}  # fmt: skip


class Found(NamedTuple):
    path: str
    line: int
    condition: str = ""
    """The innermost #if around it."""
    is_inline: bool = False
    parameters: str = ""

    @property
    def file(self) -> str:
        return os.path.basename(self.path)

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    def has_parameters_of(self, name: CxxName) -> bool:
        if name.parameters is None:
            return not self.path.endswith((".cc", ".cpp", ".cxx"))
        written = re.findall(r"\w+|[*&]", self.parameters)
        wanted = re.findall(r"\w+|[*&]", re.sub(r"(\w+::)+|<.*>", "", " ".join(name.parameters)))
        same_count = self.parameters.count(",") == ", ".join(name.parameters).count(",")
        return (
            name.mangled and same_count and all(written.count(w) >= wanted.count(w) for w in wanted)
        )


class _Source(NamedTuple):
    path: str
    text: str
    """With comments and literals blanked, so that offsets and lines still hold."""
    code: str
    """With the preprocessor's lines blanked too."""

    def found(self, offset: int, is_inline: bool = False, parameters: str = "") -> Found:
        conditions: list[str] = []
        for line in (hit[0].strip() for hit in _DIRECTIVE.finditer(self.text, 0, offset)):
            if re.match(r"#\s*if", line):
                conditions.append(line)
            elif conditions and re.match(r"#\s*endif", line):
                conditions.pop()
            elif conditions and re.match(r"#\s*el", line):
                conditions[-1] += f" ... {line}"
        line_number = self.code.count("\n", 0, offset) + 1
        return Found(
            self.path, line_number, conditions[-1] if conditions else "", is_inline, parameters
        )

    def lead(self, offset: int) -> str:
        """The statement's text before the offset."""
        return re.split(r"[;{}]", self.code[max(offset - 600, 0) : offset])[-1]

    def block(self, opening: int) -> str:
        depth = 0
        for brace in re.compile("[{}]").finditer(self.code, opening):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                return self.code[opening : brace.end()]
        return self.code[opening:]

    def scopes(self, offset: int) -> list[str]:
        """The namespaces and classes that are open at the offset."""
        stack: list[str] = []
        for brace in re.compile("[{}]").finditer(self.code, 0, offset):
            if brace[0] == "}":
                del stack[-1:]
            else:
                named = re.search(
                    r"\b(?:namespace|struct|class)\s+([\w:]+)[^()]*$", self.lead(brace.start())
                )
                stack.append(named[1] if named else "")
        return [name for entry in stack for name in entry.split("::") if name]


class Sources:
    def __init__(self, paths: Sequence[str], compiled: frozenset[str]) -> None:
        self._paths = list(dict.fromkeys(map(os.path.abspath, paths)))[:_MOST_FILES]
        self.compiled = frozenset(filter(None, map(_original_name, compiled)))

    def was_compiled(self, path: str) -> bool | None:
        """None if the library does not record its sources."""
        name = os.path.basename(path)
        if not self.compiled:
            return None
        stem = os.path.splitext(name)[0]
        return name.endswith(_HEADERS) or name in self.compiled or f"{stem}.cu" in self.compiled

    def definitions(self, name: CxxName) -> Iterator[Found]:
        """Of a function or variable that is not a template."""
        member = _spelt(name.identifiers[-1])
        scope = [part for part in name.identifiers[:-1] if part.isidentifier()]
        pattern = rf"(?<![\w:.>~])((?:\w+\s*::\s*)*){member}(?:{_PARAMETERS}{_BODY}|\s*(?:\[\w*\])*\s*[=;])"
        for source, hit in self._search(name.identifiers, pattern):
            lead, written = source.lead(hit.start()), re.findall(r"\w+", hit[1])
            is_variable = hit[2] is None
            declares = re.fullmatch(r"[\w\s:<>,*&\[\]()]*", lead) and not re.search(
                r"\b(return|else|case|template|typedef|using)\b|\([^)]*$", lead
            )
            if is_variable and (
                name.parameters is not None or "extern" in lead or not _is_top(source, hit)
            ):
                continue
            in_scope = not name.mangled or [*source.scopes(hit.start()), *written] == scope
            if declares and in_scope and (lead.strip() or written):
                hidden = source.path.endswith(_HEADERS) or re.search(r"\b(inline|static)\b", lead)
                if not (is_variable and hidden):
                    yield source.found(hit.start(), bool(hidden), hit[2] or "")

    def key_function(self, cls: str) -> tuple[str, str] | None:
        """The class's first virtual function that is neither pure nor defined in the class."""
        for source, hit in self._search(
            (cls,),
            rf"\b(?:struct|class)\b[^;{{}}()]{{0,80}}?\b{re.escape(cls)}\b[^;{{}}()]{{0,300}}\{{",
        ):
            body = source.block(hit.end() - 1)
            for member in re.finditer(
                rf"(~?\w+){_PARAMETERS}((?:\s*(?:const|noexcept|override|final))*)\s*;", body
            ):
                at = hit.end() - 1 + member.start()
                if re.search(r"\b(virtual|override)\b", source.lead(at) + " " + member[3]):
                    return member[1], source.found(at).place
        return None

    def in_class_specialization(self, name: CxxName) -> Found | None:
        """`template <> struct F<X> { void f() {...} };` in a file that nobody includes."""
        if len(name.parts) < 2 or (owner := name.parts[-2]).arguments is None:
            return None
        pattern = rf"\btemplate\s*<\s*>\s*(?:struct|class)\s+(?:\w+::)*{_spelt(owner.identifier)}\s*{_ARGUMENTS}[^;{{}}]{{0,200}}\{{"
        member = rf"(?<![\w~]){_spelt(name.identifiers[-1])}{_PARAMETERS}{_BODY}"
        for source, hit in self._search((owner.identifier,), pattern):
            if self._same_arguments(hit[1], owner) and re.search(
                member, source.block(hit.end() - 1)
            ):
                return source.found(hit.start())
        return None

    def explicit_instantiation(self, name: CxxName) -> Found | None:
        """`template struct F<X>;`, or a member defined for exactly these arguments."""
        template = next(part for part in reversed(name.parts) if part.arguments is not None)
        is_function = template is name.parts[-1]
        member = rf"\s*::\s*{_spelt(name.identifiers[-1])}"
        defined = ("" if is_function else member) + _PARAMETERS + _BODY
        ending = rf"{_PARAMETERS}[\w\s]*;" if is_function else r"\s*;"
        pattern = rf"\b{_spelt(template.identifier)}\s*{_ARGUMENTS}(?:({defined})|{ending})"
        for source, hit in self._search((template.identifier,), pattern):
            explicit = hit[2] or re.match(r"\s*template\s+\w", source.lead(hit.start()) + "x")
            if explicit and self._same_arguments(hit[1], template):
                return source.found(hit.start())
        return None

    def generic_definition(self, name: CxxName) -> Found | None:
        owner = name.parts[-2] if name.parts[-1].arguments is None else None
        qualifier = rf"{_spelt(owner.identifier)}\s*(?:{_ARGUMENTS})?\s*::\s*" if owner else ""
        pattern = rf"\b{qualifier}{_spelt(name.identifiers[-1])}{_PARAMETERS}{_BODY}"
        for source, hit in self._search(name.identifiers, pattern):
            if re.search(r"\btemplate\s*<\s*\w", source.lead(hit.start())):
                return source.found(hit.start())
        return None

    def _search(
        self, identifiers: Sequence[str], pattern: str
    ) -> Iterator[tuple[_Source, re.Match[str]]]:
        clue = next((name for name in reversed(identifiers) if name.isidentifier()), "operator")
        for source in self._sources:
            if clue in source.code:
                yield from ((source, hit) for hit in re.finditer(pattern, source.code))

    def _same_arguments(self, written: str, template: Part) -> bool:
        def plain(text: str) -> list[str]:
            for _ in range(3):
                text = re.sub(r"\w+", lambda word: self._aliases.get(word[0], word[0]), text[:2000])
            return sorted(
                re.findall(r"[A-Za-z_]\w*|\d+|[*&]", re.sub(r"\w*::|(?<=\d)[ul]+\b", "", text))
            )

        return plain(written) == plain(", ".join(template.arguments or ()))

    @cached_property
    def _aliases(self) -> dict[str, str]:
        hits = (hit for source in self._sources for hit in _ALIAS.finditer(source.code))
        return {hit[2] or hit[3]: hit[1] or hit[4] for hit in hits} | _FIXED_WIDTH

    @cached_property
    def _sources(self) -> list[_Source]:
        sources, budget = [], _MOST_BYTES
        for path in self._paths:
            with suppress(OSError):
                if os.path.isfile(path) and (size := os.path.getsize(path)) <= min(
                    _LARGEST_FILE, budget
                ):
                    budget -= size
                    text = _NOT_CODE.sub(
                        _blank, Path(path).read_text("utf-8-sig", errors="replace")
                    )
                    sources.append(_Source(_shown(path), text, _DIRECTIVE.sub(_blank, text)))
        return sources


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


def _spelt(identifier: str) -> str:
    return r"\s*".join(map(re.escape, re.findall(r"\w+|\S", identifier)))


def _is_top(source: _Source, hit: re.Match[str]) -> bool:
    """Outside every function and class."""
    before = source.code[: hit.start()]
    opened = len(re.findall(r"\b(?:namespace[\w\s:]*|extern\s*)\{", before))
    return before.count("{") - before.count("}") <= opened


def _shown(path: str) -> str:
    relative = os.path.relpath(path)
    return path if relative.startswith("..") else relative


def _original_name(recorded: str) -> str:
    """Undo nvcc's temporary names, and drop the C runtime's start-up files."""
    if generated := re.fullmatch(r"tmpxft_\w+-\d+_(.+)\.cudafe1\.cpp", recorded):
        return f"{generated[1]}.cu"
    is_source = re.search(r"\.(c|cc|cpp|cxx|cu|hip|mm)$", recorded)
    return recorded if is_source and not recorded.startswith("crt") else ""
