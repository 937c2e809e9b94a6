"""Reads, extends and writes a table of exports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from packaging.version import Version

from opdoctor_checks.knowledge.releases.exports import (
    COLUMNS,
    DEVICE_ONLY,
    HEADER,
    TAGGED,
    runs_of,
)
from opdoctor_checks.knowledge.releases.spelling import key_of, readable

_KEY_SIZE = len(key_of(""))


class ExportTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.keys: dict[str, set[str]] = {}
        """By release."""
        self._tagged: dict[str, set[str]] = {}
        self._without_device: set[str] = set()
        if path.exists():
            self._read()

    def add(self, version: str, names: Iterable[str], device_names: Iterable[str] = ()) -> None:
        general = set(map(_spelt, names))
        spelt = general | set(map(_spelt, device_names))
        self._without_device.update(key for key, _ in general)
        self.keys[version] = {key for key, _ in spelt}
        self._tagged[version] = self.keys[version] - {key for key, tagged in spelt if not tagged}

    def add_decorated(self, version: str, names: Iterable[str]) -> None:
        """MSVC's names, to a release that has been added."""
        keys = {key_of(name).decode() for name in names}
        self.keys[version] |= keys
        self._without_device |= keys

    def write(self, with_new_abi: Collection[str]) -> None:
        """A missing tag shows the old ABI only if no release of the new one lacks it too."""
        tagged: set[str] = set()
        plain: set[str] = set()
        for version in self.keys.keys() & with_new_abi:
            tagged |= self.keys[version] & self._tagged[version]
            plain |= self.keys[version] - self._tagged[version]
        tagged -= plain
        versions = sorted(self.keys, key=Version)
        turns: dict[str, str] = defaultdict(str)
        before: set[str] = set()
        for at, version in enumerate(versions):
            for key in before ^ self.keys[version]:
                turns[key] += COLUMNS[at]
            before = self.keys[version]
        lines = [
            key
            + TAGGED * (key in tagged)
            + DEVICE_ONLY * (key not in self._without_device)
            + turns[key]
            for key in sorted(turns)
        ]
        write_lines(self.path, [HEADER + " ".join(versions), *lines])

    def _read(self) -> None:
        header, *lines = self.path.read_text(encoding="utf-8").splitlines()
        self.keys = {version: set() for version in header.removeprefix(HEADER).split()}
        tagged: set[str] = set()
        self._tagged = dict.fromkeys(self.keys, tagged)
        columns = list(self.keys.values())
        for line in lines:
            key, rest = line[:_KEY_SIZE], line[_KEY_SIZE:]
            if TAGGED in rest:
                tagged.add(key)
            if DEVICE_ONLY not in rest:
                self._without_device.add(key)
            for run in runs_of(rest, len(columns)):
                for at in run:
                    columns[at].add(key)


@cache
def _spelt(name: str) -> tuple[str, bool]:
    text = readable(name)
    return key_of(text).decode(), "[abi:cxx11]" in text


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """In one step, since a running opdoctor may have the old file mapped."""
    partial = path.with_suffix(".part")
    partial.write_bytes("".join(f"{line}\n" for line in lines).encode())
    partial.replace(path)
