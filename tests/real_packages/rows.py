"""The rows of packages.toml, and the environment of each."""

import json
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass, field
from pathlib import Path

from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

HOME = RUNTIME_ENVIRONMENTS / "real-packages"


@dataclass
class Row:
    name: str
    about: str = ""
    install: list = field(default_factory=list)
    wheel_for: dict = field(default_factory=dict)
    with_dependencies: bool = False
    conda: list = field(default_factory=list)
    within: str = ""
    beside: list = field(default_factory=list)
    remove: str = ""
    never_had: str = ""
    truncate: str = ""
    module: str = ""
    use: str = ""
    op_package: str = ""
    causes: list = field(default_factory=list)
    subject: str = ""
    unexplained: int = 0

    def __post_init__(self):
        self.module = self.module or self.name.replace("-", "_")

    @property
    def environment(self):
        return _environment(self.within) if self.within else HOME / self.name

    @property
    def python(self):
        return self.environment / "bin/python"

    @property
    def folder(self):
        return _site(self.environment) / (self.op_package or self.module)

    @property
    def release(self):
        if self.install:
            return self.install[0].replace("==", " ")
        info = next(_site(self.environment).glob(f"{self.module}-*-info"))
        return " ".join(info.stem.split("-")[:2]).replace("_", "-")


ROWS = {
    name: Row(name, **keys)
    for name, keys in tomllib.loads(Path(__file__).with_name("packages.toml").read_text()).items()
}


def prepare(row):
    """Does nothing if the row was installed from the same recipe before."""
    for other in (row.within, *row.beside):
        if other in ROWS and other != row.name:
            prepare(ROWS[other])
    stamp = row.environment / ".recipe"
    recipe = json.dumps(
        [
            row.install,
            row.wheel_for,
            row.conda,
            row.beside,
            row.remove + row.never_had,
            row.truncate,
        ]
    )
    if row.within or (stamp.exists() and stamp.read_text() == recipe):
        return
    print(f"Installing {row.name}", file=sys.stderr, flush=True)
    shutil.rmtree(row.environment, ignore_errors=True)
    if row.conda:
        create = [
            "micromamba",
            "create",
            "--yes",
            "--quiet",
            "--no-pyc",
            "--channel",
            "conda-forge",
        ]
        subprocess.run([*create, "--prefix", row.environment, *row.conda], check=True)
    else:
        _install_wheels(row)
    stamp.write_text(recipe)


def _install_wheels(row):
    venv.create(row.environment, symlinks=True)
    site = _site(row.environment)
    options = ["--quiet", "--no-compile", "--only-binary", ":all:", "--target", site]
    if not row.with_dependencies:
        # Else pip would repair each mismatch, and fetch a CUDA build of torch.
        options.append("--no-deps")
    options += [f"--{key}={value}" for key, value in row.wheel_for.items()]
    environ = {**os.environ, "PIP_ROOT_USER_ACTION": "ignore"}
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, *row.install], env=environ, check=True
    )
    (site / "beside.pth").write_text(
        "".join(f"{_site(_environment(each))}\n" for each in row.beside)
    )
    if row.remove:
        (path,) = site.glob(row.remove)
        path.unlink()
    for path in list(site.glob(row.never_had)) if row.never_had else ():
        path.unlink()
        (record,) = site.glob("*-info/RECORD")
        lines = record.read_text().splitlines(keepends=True)
        record.write_text("".join(each for each in lines if path.name not in each))
    if row.truncate:
        (path,) = site.glob(row.truncate)
        os.truncate(path, path.stat().st_size // 2)


def _environment(name):
    """One of the tests' runtimes, or else another row's."""
    runtime = RUNTIME_ENVIRONMENTS / name
    return runtime if runtime.exists() else HOME / name


def _site(environment):
    return next(environment.glob("lib/python3.??/site-packages"))
