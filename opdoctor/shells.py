"""Spell a command for the shell that it will be pasted into. Text in it stays text."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path

from .text import UNPRINTABLE, prepending, shell_word

Variables = Iterable[tuple[str, str]]


class Shell(ABC):
    name: str
    """As in the JSON."""

    @abstractmethod
    def word(self, word: str) -> str: ...

    @abstractmethod
    def line(self, words: Sequence[str], variables: Variables = ()) -> str:
        """A program with its arguments, and variables that it is to see."""

    @abstractmethod
    def export(self, settings: Iterable[tuple[str, str, bool]]) -> str:
        """Each is a name, a value, and whether that goes before what the list holds already."""

    @abstractmethod
    def unset(self, name: str) -> str: ...

    @abstractmethod
    def copy_variable(self, old: str, new: str) -> str:
        """The names are plain words."""

    @abstractmethod
    def then(self, first: str, second: str) -> str:
        """The second command only if the first succeeds."""

    @abstractmethod
    def in_folder(self, folder: str, command: str) -> str:
        """The reader's working directory stays as it is."""

    @abstractmethod
    def rename(self, old: str, new: str) -> str:
        """Without overwriting a file."""

    @abstractmethod
    def script(self, stem: Path, commands: Iterable[Sequence[str]]) -> str:
        """Write one that runs in its own folder and stops at a failure. Returns its command."""


class _Posix(Shell):
    name = "posix"

    def word(self, word: str) -> str:
        return shell_word(word)

    def line(self, words: Sequence[str], variables: Variables = ()) -> str:
        settings = (f"{name}={self.word(value)}" for name, value in variables)
        return " ".join([*settings, *map(self.word, words)])

    def export(self, settings: Iterable[tuple[str, str, bool]]) -> str:
        return "export " + " ".join(
            prepending(name, value) if prepends else f"{name}={self.word(value)}"
            for name, value, prepends in settings
        )

    def unset(self, name: str) -> str:
        return self.line(["unset", name])

    def copy_variable(self, old: str, new: str) -> str:
        return f'export {new}="${old}"'

    def then(self, first: str, second: str) -> str:
        return f"{first} && {second}"

    def in_folder(self, folder: str, command: str) -> str:
        return f"(cd {self.word(folder)} && {command})"

    def rename(self, old: str, new: str) -> str:
        return self.line(["mv", "-n", "--", old, new])

    def script(self, stem: Path, commands: Iterable[Sequence[str]]) -> str:
        lines = ["#!/bin/sh", "set -e", 'cd "$(dirname "$0")"', *map(self.line, commands)]
        (path := stem.with_suffix(".sh")).write_text("\n".join(lines) + "\n", encoding="utf-8")
        path.chmod(0o755)
        return f"sh {path.name}"


class _PowerShell(Shell):
    """Keeps to version 5.1, which comes with Windows."""

    name = "powershell"

    def word(self, word: str) -> str:
        # PowerShell splits an option at a dot or a colon.
        is_plain = re.fullmatch(r"[\w./\\][\w./\\:+=-]*|--?\w[\w=-]*", word, re.ASCII)
        return word if is_plain else self._string(word)

    def line(self, words: Sequence[str], variables: Variables = ()) -> str:
        spelt = " ".join(map(self.word, words))
        command = f"& {spelt}" if spelt.startswith(("'", '"')) else spelt
        settings = self.export((name, value, False) for name, value in variables)
        return f"{settings}; {command}" if settings else command

    def export(self, settings: Iterable[tuple[str, str, bool]]) -> str:
        return "; ".join(
            f"{self._variable(name)} = {self._string(value + ';' * prepends)}"
            + f" + {self._variable(name)}" * prepends
            for name, value, prepends in settings
        )

    def unset(self, name: str) -> str:
        return f"{self._variable(name)} = $null"

    def copy_variable(self, old: str, new: str) -> str:
        return f"$env:{new} = $env:{old}"

    def then(self, first: str, second: str) -> str:
        return f"{first}; if ($?) {{ {second} }}"

    def in_folder(self, folder: str, command: str) -> str:
        enter = f"Push-Location -LiteralPath {self._string(folder)}"
        return self.then(enter, f"{command}; Pop-Location")

    def rename(self, old: str, new: str) -> str:
        return f"Move-Item -LiteralPath {self._string(old)} -Destination {self._string(new)}"

    def script(self, stem: Path, commands: Iterable[Sequence[str]]) -> str:
        steps = (f"{self.line(each)}; if (-not $?) {{ exit 1 }}" for each in commands)
        text = "\n".join(["Set-Location -LiteralPath $PSScriptRoot", *steps, ""])
        # Without the mark, it is read in the system's code page.
        (path := stem.with_suffix(".ps1")).write_text(text, encoding="utf-8-sig")
        return f"powershell -ExecutionPolicy Bypass -File {path.name}"

    def _variable(self, name: str) -> str:
        if re.fullmatch(r"\w+", name, re.ASCII):
            return f"$env:{name}"
        return "${env:" + re.sub("([`{}])", r"`\1", UNPRINTABLE.sub("?", name)) + "}"

    def _string(self, text: str) -> str:
        """In double quotes where those will do, since cmd.exe reads them too.

        PowerShell takes typographic quotes for plain ones.
        """
        if re.search('[$`"“”„%!]', text) and not UNPRINTABLE.search(text):
            return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"
        escaped = re.sub('[$`"“”„]', r"`\g<0>", text)
        return '"' + UNPRINTABLE.sub(lambda sign: f"$([char]{ord(sign[0]):#x})", escaped) + '"'


POSIX: Shell = _Posix()
POWERSHELL: Shell = _PowerShell()
HERE = POWERSHELL if os.name == "nt" else POSIX
"""For a command that runs where opdoctor does. One that changes the target takes `Target.shell`."""
