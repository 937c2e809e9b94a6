"""Build a one-file library or program with the user's compiler, and keep it for next time."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..cache import cache_folder
from ..errors import HinderedError
from ..text import Text, say
from . import hindrance
from .children import last_lines, run_child

_COMPILERS = (
    # MinGW's C++ cannot link with the runtimes, which Microsoft's compiler has built.
    {"CC": ("cl", "clang-cl", "clang", "gcc"), "CXX": ("cl", "clang-cl", "clang++")}
    if os.name == "nt"
    else {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}
)
_COMPILER_VARIABLES = (
    "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "INCLUDE", "LIB",
)  # fmt: skip
_DIGEST_SIZE = 32


class Recipe(NamedTuple):
    source_name: str
    source: str
    output_name: str
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()
    runtime_version: str = ""
    """Anything that changes when the headers or libraries do."""
    compiler: tuple[str, ...] = ()
    """A cross compiler's command, to use in place of this machine's."""
    is_program: bool = False

    @property
    def compiler_variable(self) -> str:
        return "CC" if self.source_name.endswith(".c") else "CXX"

    def find_compiler(self, environ: Mapping[str, str]) -> list[str]:
        return list(self.compiler) or find_compiler(self.compiler_variable, environ)

    def command(self, compiler: list[str], folder: str = "") -> list[str]:
        source, output = (
            os.path.join(folder, name) for name in (self.source_name, self.output_name)
        )
        if re.fullmatch(r"(?i)(clang-)?cl(\.exe)?", os.path.basename(compiler[-1])):
            return [*compiler, *self._for_msvc(source, output)]
        shared = ("-shared",) if os.name == "nt" else ("-fPIC", "-shared")
        flags = [*self.compile_flags, *(() if self.is_program else shared)]
        return [*compiler, *flags, source, "-o", output, *self.link_flags]

    def _for_msvc(self, source: str, output: str) -> list[str]:
        """It reads -D and -I as GCC does, and has no search path to record."""
        flags = [re.sub("^-std=", "-std:", each) for each in self.compile_flags]
        flags += ["-nologo", "-MD", "-EHsc", "-utf-8", *["-LD"] * (not self.is_program)]
        links = (
            re.sub("^-l(.+)", r"\1.lib", re.sub("^-L", "-LIBPATH:", x)) for x in self.link_flags
        )
        kept = (each for each in links if not each.startswith("-Wl,"))
        return [*flags, source, f"-Fo{output}.obj", f"-Fe{output}", "-link", *kept]


class BuildError(Exception):
    def __init__(self, reason: Text, output: list[str] | None = None) -> None:
        super().__init__(reason)
        self.reason, self.output = reason, output or []


def find_compiler(variable: str, environ: Mapping[str, str]) -> list[str]:
    chosen, path = environ.get(variable, "").strip(), environ.get("PATH")
    if not chosen:
        names = _COMPILERS[variable]
        for name in names:
            if found := shutil.which(name, path=path):
                return [found if os.name == "nt" else name]  # Windows would search elsewhere first.
        reason = say("no-compiler", names=names, variable=variable)
        raise BuildError(hindrance.say("or-msvc", reason=reason) if os.name == "nt" else reason)
    with suppress(ValueError):
        words = [chosen] if os.path.isfile(chosen) else shlex.split(chosen.replace(os.sep, "/"))
        if shutil.which(words[0], path=path):
            return words
    raise BuildError(say("compiler-not-found", variable=variable, value=chosen))


def build(recipe: Recipe, environ: Mapping[str, str], scratch: Path) -> str:
    """The path of the output, below `scratch`. Raises `BuildError` or `HinderedError`.

    Nothing is loaded from the cache itself, which may be noexec, or be cleaned meanwhile.
    """
    compiler = recipe.find_compiler(environ)
    cached = cache_folder(environ, "builds") / _key(recipe, compiler, environ) / recipe.output_name
    try:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        built = folder / recipe.output_name
        if content := _kept(cached):
            built.write_bytes(content)
            built.chmod(0o700)
            return str(built)
        (folder / recipe.source_name).write_text(recipe.source, encoding="utf-8")
    except OSError as error:
        otherwise = say("cannot-write", path=scratch, reason=error.strerror)
        raise HinderedError(hindrance.hindrance_behind(error) or otherwise) from None
    doing = say("building", name=recipe.output_name)
    # In English, so that a limit's message is recognised.
    settings = {**environ, "TMPDIR": str(folder), "LANGUAGE": "en", "VSLANG": "1033"}
    run = run_child(recipe.command(compiler, str(folder)), settings, doing)
    if run.status != 0 or not built.is_file():
        output = run.output.replace(f"{folder}{os.sep}", "")
        errors = [line for line in last_lines(output, 500) if "error" in line][:3]
        reason = say(
            "build-failed", compiler=compiler[0], name=recipe.source_name, ending=run.ending
        )
        raise BuildError(reason, errors or last_lines(output, 3))
    with suppress(OSError):
        _keep(built.read_bytes(), cached)
    return str(built)


def _keep(content: bytes, cached: Path) -> None:
    cached.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a second run never sees half a file.
    with tempfile.TemporaryDirectory(dir=cached.parent) as staging:
        Path(staging, cached.name).write_bytes(content + _digest(content))
        os.replace(Path(staging, cached.name), cached)


def _kept(cached: Path) -> bytes | None:
    """None unless it is whole: a cleaner or a crash may have emptied or cut it."""
    with suppress(OSError):
        stored = cached.read_bytes() if cached.is_file() else b""
        content, digest = stored[:-_DIGEST_SIZE], stored[-_DIGEST_SIZE:]
        return content if digest == _digest(content) else None
    return None


def _digest(content: bytes) -> bytes:
    import hashlib  # It loads OpenSSL, which a static check can do without.

    return hashlib.sha256(content).digest()


def _key(recipe: Recipe, compiler: list[str], environ: Mapping[str, str]) -> str:
    programs = filter(None, (shutil.which(word, path=environ.get("PATH")) for word in compiler))
    identities = [(os.path.realpath(path), os.stat(path).st_mtime_ns) for path in programs]
    settings = [environ.get(name) for name in _COMPILER_VARIABLES]
    return _digest(ascii((recipe, compiler, identities, settings)).encode()).hex()[:32]
