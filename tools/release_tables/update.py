"""Adds releases to the tables."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPException
from pathlib import Path
from threading import Lock
from zipfile import BadZipFile

import click
from packaging.version import Version

from opdoctor.formats.files import MalformedError
from opdoctor_checks.knowledge.releases.companions import documented_for, has_ceiling
from opdoctor_checks.knowledge.releases.exports import exports_of, recorded_names
from opdoctor_checks.knowledge.releases.packages import entry_of
from opdoctor_checks.knowledge.releases.records import FILE, releases
from opdoctor_checks.knowledge.releases.sorted_lines import FOLDER, shipped
from opdoctor_checks.knowledge.releases.spelling import decorated

from .contents import Contents, Wanted, contents
from .dating import bindings, common_versions
from .describing import Facts, from_index, requirements
from .export_table import ExportTable, write_lines
from .frameworks import READERS
from .index import File, linux_wheel, published, windows_wheel
from .litert_ops import litert_ops
from .onnx_limits import onnx_limits

_DOWNLOADS = 4
# No other library can import what is local to a function, or instantiated with such a lambda.
_UNNAMEABLE = re.compile(r"^_Z(GV|T[VIS])?Z|[ENK]Ul|_GLOBAL__N|<lambda_")
_PROBES = {"onnxruntime": onnx_limits, "ai-edge-litert": litert_ops, "tflite-runtime": litert_ops}
_SHARED = ("string_abi", "api", "ir", "opsets")


class Update:
    """Of one distribution."""

    def __init__(self, name: str, cache: Path | None, folder: Path = FOLDER) -> None:
        self.name, self.entry, self.cache, self.folder = name, entry_of(name), cache, folder
        self.exports = ExportTable(folder / f"{name}.exports.txt")
        self._adding = Lock()

    def missing(self, *, again: bool = False) -> list[str]:
        recorded, since = self._records(), Version(self.entry.get("since", "0"))
        versions = (each for each in published(self.name) if Version(each) >= since)
        return [each for each in versions if again or (self.name, each) not in recorded]

    def add(self, versions: Iterable[str]) -> bool:
        """Whether all could be read. Those that could are written either way."""
        versions = list(versions)
        with ThreadPoolExecutor(_DOWNLOADS) as pool:
            read = dict(zip(versions, pool.map(self._try, versions), strict=True))
        self._write(read)
        for reader in (shipped, releases, exports_of):  # Companions are dated by the new tables.
            reader.cache_clear()
        return None not in read.values()

    def _write(self, read: dict[str, Facts | None]) -> None:
        records = self._records() | {
            (self.name, version): json.dumps({key: value for key, value in facts.items() if value})
            for version, facts in read.items()
            if facts is not None
        }
        if self.exports.keys:
            own = {key[1]: json.loads(text) for key, text in records.items() if key[0] == self.name}
            self.exports.write([each for each in own if own[each].get("string_abi") == "new"])
        order = sorted(records, key=lambda key: (key[0], Version(key[1])))
        write_lines(self.folder / FILE, (" ".join((*key, records[key])) for key in order))

    def _records(self) -> dict[tuple[str, str], str]:
        path = self.folder / FILE
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        return {(name, version): facts for name, version, facts in (e.split(" ", 2) for e in lines)}

    def _try(self, version: str) -> Facts | None:
        try:
            facts = self._read(version)
        except (OSError, HTTPException, BadZipFile, MalformedError) as error:
            click.echo(f"{self.name} {version} could not be read: {error}", err=True)
            return None
        click.echo(f"{self.name} {version}")
        return facts

    def _read(self, version: str) -> Facts:
        files = published(self.name)[version]
        holders = [published(name).get(version) for name in self.entry.get("wheels_of", ())]
        facts = from_index(next(filter(None, holders), files)) | self._inherited(version)
        major = Version(version).major
        if sonames := self.entry.get("sonames"):
            facts["sonames"] = [each.format(major=major) for each in sonames]
        if not (wheel := linux_wheel(files)):
            return facts
        if probe := _PROBES.get(self.name):
            facts |= probe(files)
        if reader := READERS.get(self.name):
            read = contents(wheel, reader.wanted, self.cache)
            if read.libraries:
                facts |= reader.facts(read)
                self._add_exports(version, read, reader.device_libraries)
                self._add_windows_exports(version, files, reader.on_windows)
        if "framework" in self.entry and "rebuild" not in self.entry:
            facts |= self._pairing(version, wheel)
        return facts

    def _inherited(self, version: str) -> Facts:
        """What an alias has in common with the same series under the usual name."""
        series = Version(version).release[:2]
        for (name, other), text in self._records().items():
            if name == self.entry.get("same_as") and Version(other).release[:2] == series:
                return {key: value for key, value in json.loads(text).items() if key in _SHARED}
        return {}

    def _add_exports(self, version: str, read: Contents, device_libraries: str) -> None:
        if "exports" not in self.entry:
            return
        own = recorded_names(self.entry["exports"])
        names: tuple[list[str], list[str]] = [], []
        for library in read.libraries:
            is_device = bool(re.search(device_libraries, library.member))
            recorded = filter(own.match, library.exports)
            names[is_device].extend(name for name in recorded if not _UNNAMEABLE.search(name))
        with self._adding:
            self.exports.add(version, *names)

    def _add_windows_exports(self, version: str, files: list[File], wanted: Wanted | None) -> None:
        if wanted and (wheel := windows_wheel(files)):
            own = recorded_names(self.entry["exports"])
            read = contents(wheel, wanted, self.cache)
            names = [name for each in read.libraries for name in each.exports if decorated(name)]
            kept = [name for name in names if own.match(name) and not _UNNAMEABLE.search(name)]
            with self._adding:
                self.exports.add_decorated(version, kept)

    def _pairing(self, version: str, wheel: File) -> Facts:
        framework = self.entry["framework"]
        declares = requirements(wheel).get(framework, "")
        is_stated = has_ceiling(declares) or documented_for(self.name, version)
        if is_stated or not (table := exports_of(framework)):
            return {"declares": declares}
        found = bindings(wheel, table, self.cache)
        dated_to = table.versions[-1] if found else ""
        return {"declares": declares, "binds": common_versions(found), "dated_to": dated_to}
