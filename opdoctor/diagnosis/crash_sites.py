"""Where a process crashed or hung, and whose code that is."""

from __future__ import annotations

import os
import re
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from ..formats.cxx_names import parse_symbol
from ..formats.elf import ElfImage
from ..formats.elf.addresses import Function, Line, function_at, line_at
from ..formats.elf.unwinding import Frame, Stack, unwind
from ..formats.files import MalformedError
from ..privacy import excerpt
from ..target.ownership import is_installed_file
from ..text import Catalogue, Text
from .traced_libraries import belongs_to_a_runtime

say = Catalogue(__file__, "crash_messages.toml")

_OTHERS_HEADERS = r"^/usr/(local/)?(include|lib)|-packages/|/include/(c\+\+|migraphx)/|/cuda[^/]*/"
_ALLOCATOR = rb"(__libc_)?(c?free|[mc]alloc|realloc|posix_memalign|aligned_alloc)"
_MOST_LOOKED_UP, _LONGEST_NAME = 8, 60
_NEAR_NULL, _NEAR_STACK = 1 << 16, 256


class Site(NamedTuple):
    place: Text
    """The nearest frame in a plugin, or else the innermost."""
    path: str
    is_in_plugin: bool
    is_users: bool
    evidence: tuple[Text, ...]
    is_at_null: bool


def site_of(dumps: Sequence[Mapping[str, Any]], plugins: Iterable[str]) -> Site | None:
    """`plugins` are the paths of what is under diagnosis. Of a hang's threads, the first in one."""
    owners, image_of = _Owners(plugins), cache(_image)
    for dump in dumps:
        stack = unwind(dump, image_of)
        nearest = next((each for each in stack.frames if owners.is_plugin(each.path)), None)
        if stack.frames and (nearest or dump["signal"]):
            return _Reading(stack, owners, image_of).site(dump, nearest)
    return None


class _Owners:
    def __init__(self, plugins: Iterable[str]) -> None:
        self._given = set(map(os.path.realpath, plugins))
        self._installed = cache(_is_installed)
        self._folders = {os.path.dirname(each) for each in self._given if not self._installed(each)}

    def is_plugin(self, path: str) -> bool:
        return path in self._given or self.is_users(path)

    def is_users(self, path: str) -> bool:
        """One of their own files, or a library that lies beside one."""
        return os.path.dirname(path) in self._folders and not self._installed(path)

    def whose(self, path: str) -> Text:
        if self.is_users(path):
            return say("yours")
        if path in self._given:
            return say("installed-plugin")
        return say("not-yours" if path and self._installed(path) else "not-a-plugin")


class _Reading:
    def __init__(
        self, stack: Stack, owners: _Owners, image_of: Callable[[str], ElfImage | None]
    ) -> None:
        self._stack, self._owners, self._image_of = stack, owners, image_of
        self._function, self._line = cache(self._find_function), cache(self._find_line)

    def site(self, dump: Mapping[str, Any], nearest: Frame | None) -> Site:
        frames, whose = self._stack.frames, self._owners.whose
        at = frames.index(nearest) if nearest else len(frames)
        # libc's innermost functions have no names, or none that says anything.
        is_libc = re.match(r"libc[.-]|ld-musl", os.path.basename(frames[0].path))
        inner = self._entry_to(frames[0].path) if is_libc and at else frames[0]
        verb = "died" if dump["signal"] else "waits"
        place = self._place(inner) if at else self._own_place(frames)
        evidence = [say(f"{verb}-in", place=place, whose=whose(inner.path))]
        if nearest and at:
            place = self._own_place(frames[at:])
            evidence.append(say("called-from", place=place, whose=whose(nearest.path)))
        elif not nearest:
            evidence += self._caller_of_libc() if is_libc else []
            evidence.append(say("no-plugin-frame" if self._stack.is_whole else "stack-cut"))
        evidence += filter(None, [self._manner(dump, inner)])
        path = (nearest or inner).path
        is_users, address = self._owners.is_users(path), dump.get("address")
        is_at_null = (
            dump["signal"] == signal.SIGSEGV and address is not None and address < _NEAR_NULL
        )
        return Site(place, path, nearest is not None, is_users, tuple(evidence), is_at_null)

    def _entry_to(self, path: str) -> Frame:
        """The outermost of the frames on top that are in this file."""
        frames = self._stack.frames
        count = next((at for at, each in enumerate(frames) if each.path != path), len(frames))
        return frames[count - 1]

    def _caller_of_libc(self) -> list[Text]:
        system = r"lib(c|stdc\+\+|c\+\+(abi)?|gcc_s|pthread)[.-]"
        for frame in self._stack.frames:
            if not re.match(system, os.path.basename(frame.path)):
                whose = self._owners.whose(frame.path)
                return [say("called-from", place=self._place(frame), whose=whose)]
        return []

    def _own_place(self, frames: Sequence[Frame]) -> Text:
        """A template of another's is compiled into the plugin, and its caller says more."""
        first = self._place(frames[0], with_line=True)
        for frame in frames[:_MOST_LOOKED_UP]:
            if frame.path != frames[0].path:
                break
            if not self._is_borrowed(frame):
                caller = self._place(frame, with_line=True)
                return first if frame is frames[0] else say("through", place=caller)
        return first

    def _is_borrowed(self, frame: Frame) -> bool:
        function = self._function(frame)
        line = self._line(frame)
        if line:
            return _is_header(line.file)
        return bool(function and re.match(rb"_ZN?K?(St|9__gnu_cxx)", function.name))

    def _place(self, frame: Frame, with_line: bool = False) -> Text:
        if not frame.path.startswith("/"):
            return say("in-no-file")
        library = os.path.basename(frame.path)
        if frame.address is None:
            return say("library-alone", library=library)
        if name := self._name(frame):
            place = say("function-of", function=name, library=library)
        else:
            place = say("offset-in", offset=hex(frame.address), library=library)
        if line := self._line(frame) if with_line else None:
            key = "at-line" if line.is_exact else "near-line"
            return say(key, place=place, file=line.file, line=line.number)
        return place

    def _name(self, frame: Frame) -> str | None:
        function = self._function(frame)
        if function is None:
            return None
        name = parse_symbol(function.name)
        is_long = len(name.text) > _LONGEST_NAME and name.parameters is not None
        return excerpt("::".join(name.identifiers) if is_long else name.text, 160)

    def _manner(self, dump: Mapping[str, Any], inner: Frame) -> Text | None:
        address, function = dump.get("address"), self._function(inner)
        if self._stack.called_null:
            return say("called-null")
        if function and re.fullmatch(_ALLOCATOR, function.name) and dump["signal"]:
            return say("heap-damaged")
        if dump["signal"] == signal.SIGABRT and self._has_frame(
            rb"__cxa_(re)?throw|_ZSt9terminatev"
        ):
            return say("uncaught")
        if dump["signal"] in (signal.SIGILL, signal.SIGFPE):
            return say("bad-instruction" if dump["signal"] == signal.SIGILL else "division")
        if address is None or dump["signal"] != signal.SIGSEGV:
            return None
        if address < _NEAR_NULL:
            return say("null-pointer", address=hex(address))
        return say("stack-overflow") if abs(address - dump["sp"]) < _NEAR_STACK else None

    def _has_frame(self, pattern: bytes) -> bool:
        functions = map(self._function, self._stack.frames[:_MOST_LOOKED_UP])
        return any(each and re.fullmatch(pattern, each.name) for each in functions)

    def _find_function(self, frame: Frame) -> Function | None:
        image = self._image_of(frame.path)
        with suppress(MalformedError):
            return function_at(image, frame.address) if image and frame.address else None
        return None

    def _find_line(self, frame: Frame) -> Line | None:
        image, function = self._image_of(frame.path), self._function(frame)
        if not (image and frame.address):
            return None
        return line_at(
            image, frame.address, function.start if function else frame.address, _is_header
        )


def _is_installed(path: str) -> bool:
    is_pythons = re.search(r"/lib-dynload/|/(lib)?python[\d.]*\w?(\.so[\d.]*)?$", path)
    return bool(is_pythons) or is_installed_file(path) or belongs_to_a_runtime(path)


def _is_header(path: str) -> bool:
    return bool(re.search(_OTHERS_HEADERS, path))


def _image(path: str) -> ElfImage | None:
    try:
        return ElfImage(path) if path.startswith("/") and os.path.isfile(path) else None
    except (OSError, MalformedError):
        return None
