"""A temporary environment that is the target's, with a plan's installs on top."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from ..diagnosis.actions import Change, Install, Uninstall
from ..diagnosis.case import Case
from ..diagnosis.declared import all_copies
from ..formats.files import matching
from ..probe.tether import tethered
from ..target.distributions import Distribution
from .installs import uses_uv, wheel_commands

_STAND_IN = "opdoctor-stand-in"
_SECONDS_TO_INSTALL = 3600
# Each would send the installer to another place than the overlay.
_ELSEWHERE = ("PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON", "UV_SYSTEM_PYTHON")


class InstallerError(Exception):
    """With what the installer printed."""


class Overlay:
    """The installer sees only copies of the metadata, so it cannot touch the target's files.

    Those files are linked in afterwards, but for the packages that were replaced.
    """

    def __init__(self, case: Case, folder: Path) -> None:
        assert case.target.python
        self.case, self.target_python, self.folder = case, case.target.python, folder
        extra = case.target.environ.get("PYTHONPATH", "").split(os.pathsep)
        self.sites = [
            each
            for each in self.target_python.search_path
            if each.endswith(("site-packages", "dist-packages")) and each not in extra
        ]
        self.python = str(folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))

    @property
    def site(self) -> str:
        found = matching(str(self.folder), "lib/*/site-packages")
        return found[0] if found else str(self.folder / "Lib" / "site-packages")

    def build(self, changes: Sequence[Change]) -> None:
        """Raises `InstallerError` and `OSError`."""
        self._run([self.target_python.command, "-m", "venv", "--without-pip", str(self.folder)])
        for name in ("pip.conf", "pip.ini"):
            settings = self.target_python.prefix / name
            if settings.is_file():
                shutil.copy(settings, self.folder)
        removals = [each for each in changes if isinstance(each, Uninstall)]
        copies = [each for each in all_copies(self.case) if each.root in self.sites]
        gone = {each for each in copies if any(removal.takes(each) for removal in removals)}
        kept = {each.name: each for each in reversed(copies) if each not in gone}
        stand_ins = {wheel: self._stand_in(wheel) for wheel in kept.values()}

        installs = [each for each in changes if isinstance(each, Install)]
        with_uv = uses_uv(self.case)
        # pip's own settings may name another place too.
        here = () if with_uv else ("--target=", f"--prefix={self.folder}")
        for words, variables in wheel_commands(installs, self.python, with_uv, here):
            self._run(words, dict(variables) | self._with_pip(kept.get("pip")))

        for wheel, stand_in in stand_ins.items():
            if (stand_in / _STAND_IN).exists():
                shutil.rmtree(stand_in)
            else:
                gone.add(wheel)
        self._link_all_but(gone)

    def place_of(self, path: str) -> str:
        """Where a file of the target's packages is in the overlay."""
        whole = Path(os.path.abspath(path))
        inside = (whole.relative_to(each) for each in self.sites if whole.is_relative_to(each))
        return next((os.path.join(self.site, each) for each in inside), path)

    def _stand_in(self, wheel: Distribution) -> Path:
        info = Path(self.site, f"{wheel.name.replace('-', '_')}-{wheel.version}.dist-info")
        info.mkdir()
        texts = {name: wheel.text(name) for name in ("WHEEL", "direct_url.json")}
        texts = {name: text for name, text in texts.items() if text}
        texts |= {"METADATA": wheel.text("METADATA") or wheel.text("PKG-INFO"), _STAND_IN: ""}
        texts["RECORD"] = "".join(f"{info.name}/{name},,\n" for name in (*texts, "RECORD"))
        for name, text in texts.items():
            (info / name).write_text(text, encoding="utf-8")
        return info

    def _with_pip(self, pip: Distribution | None) -> dict[str, str]:
        """The target's own, and nothing else of its packages."""
        tools = self.folder / "installer"
        if pip and not tools.exists():
            shutil.copytree(os.path.join(pip.root, "pip"), tools / "pip")
        return {"PYTHONPATH": str(tools)}

    def _link_all_but(self, gone: Collection[Distribution]) -> None:
        """File by file, so that `$ORIGIN/..` leads into the overlay. Windows allows hard links."""
        link = os.link if os.name == "nt" else os.symlink
        left_out = {os.path.normpath(f"{e.root}/{path}") for e in gone for path in e.recorded}
        left_out |= {each.info for each in gone}
        for site in self.sites:
            for path in _files_in(site, left_out):
                place = os.path.join(self.site, os.path.relpath(path, site))
                if not os.path.lexists(place):
                    os.makedirs(os.path.dirname(place), exist_ok=True)
                    link(path, place)

    def _run(self, words: Sequence[str], variables: Mapping[str, str] = {}) -> None:
        environ = {k: v for k, v in self.case.target.environ.items() if k not in _ELSEWHERE}
        environ |= {
            "PYTHONDONTWRITEBYTECODE": "1",
            "PIP_NO_INPUT": "1",
            "PIP_USER": "0",
            **variables,
        }
        with tethered(words, environ) as child:
            try:
                printed = child.communicate(timeout=_SECONDS_TO_INSTALL)[0]
            except subprocess.TimeoutExpired as error:
                raise InstallerError(str(error)) from None
        if child.returncode:
            raise InstallerError(printed.decode(errors="replace"))


def _files_in(top: str, left_out: Collection[str]) -> Iterator[str]:
    for entry in os.scandir(top) if os.path.isdir(top) else ():
        if entry.path in left_out:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_in(entry.path, left_out)
        # Alone, such a cache would make a namespace package of what was removed.
        elif not entry.name.endswith(".pyc") or _source_of(entry.path) not in left_out:
            yield entry.path


def _source_of(cached: str) -> str:
    folder, name = os.path.split(cached)
    return os.path.join(os.path.dirname(folder), name.partition(".")[0] + ".py")
