"""dyld, as far as the files alone can tell: bundled libraries and two-level imports."""

from __future__ import annotations

import os
from typing import NamedTuple

from ..formats.binary import Import
from ..formats.files import MalformedError
from ..formats.identify import identify
from ..formats.macho import MachO, read_slices

_SHARED_CACHE = ("/usr/lib/", "/System/Library/")


class DyldOpening(NamedTuple):
    root: MachO
    found: dict[str, MachO]
    """By install name."""
    elsewhere: list[str]
    """Libraries that only the Mac, or the host process, can supply."""

    def unbound_imports(self) -> list[Import]:
        """Flat imports that nothing here exports, and those that their named library lacks."""
        return [wanted for wanted in self.root.imports if not self._may_bind(wanted)]

    def _may_bind(self, wanted: Import) -> bool:
        if wanted.name == b"dyld_stub_binder":
            return True
        if wanted.library is None:
            return any(image.exports(wanted.name) for image in (self.root, *self.found.values()))
        provider = self.found.get(wanted.library)
        if provider is None or any(dylib.reexported for dylib in provider.dylibs):
            return True
        return provider.exports(wanted.name)


def dyld_open(root: MachO) -> DyldOpening:
    opening, queue = DyldOpening(root, {}, []), [(root, _rpaths(root))]
    for image, rpaths in queue:
        for name, weak, _ in image.dylibs:
            if name in opening.found or name in opening.elsewhere or name.startswith(_SHARED_CACHE):
                continue
            slices = (_slice(path, root.cpu) for path in _candidates(name, image, rpaths))
            if found := next(filter(None, slices), None):
                opening.found[name] = found
                queue.append((found, _rpaths(found) + rpaths))
            elif not weak:
                opening.elsewhere.append(name)
    return opening


def _rpaths(image: MachO) -> list[str]:
    return [folder for entry in image.rpaths for folder in _candidates(entry, image, [])]


def _candidates(name: str, image: MachO, rpaths: list[str]) -> list[str]:
    token, _, rest = name.partition("/")
    folders = {"@rpath": rpaths, "@loader_path": [os.path.dirname(image.path)]}.get(token, [])
    return [os.path.join(folder, rest) for folder in folders]


def _slice(path: str, cpu: str) -> MachO | None:
    try:
        slices = read_slices(path) if identify(path).kind == "macho" else []
    except (OSError, MalformedError):
        return None
    return next((image for image in slices if image.cpu == cpu), None)
