"""Made-up environments: real metadata and a real Python, with packages of a few lines."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path

import pip
import pytest
from support import report_of


class Environment:
    def __init__(self, folder, library):
        venv.create(folder, symlinks=True)
        self.folder, self.library = folder, library
        self.python = str(folder / "bin/python")
        self.site = next(folder.glob("lib/python*/site-packages"))

    def files(self, name, version, *requires, code="", native=None, module=None, by="pip"):
        module, info = (module or name).replace("-", "_"), f"{name.replace('-', '_')}-{version}"
        declared = "".join(f"Requires-Dist: {each}\n" for each in requires)
        tag = "py3-none-" + ("manylinux_2_17_x86_64" if native else "any")
        files = {
            f"{module}/__init__.py": f'__version__ = "{version}"\n{code}\n'.encode(),
            f"{module}/version.py": f'__version__ = "{version}"\n'.encode(),
            f"{info}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{declared}".encode(),
            f"{info}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        }
        files |= {f"{info}.dist-info/INSTALLER": by.encode()} if by else {}
        files |= {f"{module}/libnative.so": self.library + b"\0" * native} if native else {}
        record = "".join(f"{path},,{len(content)}\n" for path, content in files.items())
        return files | {f"{info}.dist-info/RECORD": f"{record}{info}.dist-info/RECORD,,\n".encode()}

    def install(self, *described, into=None, **more):
        """`native` gives it a library, of so many bytes more than the smallest."""
        for path, content in self.files(*described, **more).items():
            whole = (into or self.site) / path
            whole.parent.mkdir(parents=True, exist_ok=True)
            whole.write_bytes(content)

    def publish(self, name, version, *requires, **more):
        (index := self.folder.parent / "index").mkdir(exist_ok=True)
        path = index / f"{name.replace('-', '_')}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, content in self.files(name, version, *requires, by=None, **more).items():
                wheel.writestr(member, content)

    def made_by(self, installer):
        """With that installer at hand, and with the published wheels as its only index."""
        index = self.folder.parent / "index"
        if installer == "uv":
            with (self.folder / "pyvenv.cfg").open("a") as settings:
                settings.write("uv = 0.9\n")
            (self.folder.parent / "uv.toml").write_text(
                f'no-index = true\nfind-links = ["{index}"]'
            )
            return
        self.install("pip", pip.__version__, module="pip_stand_in")
        (self.site / "pip").symlink_to(Path(pip.__file__).parent)
        (self.folder / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {index}\n")

    def by_conda(self, conda_name, name, version, *requires, **more):
        self.install(name, version, *requires, by="conda", **more)
        (meta := self.folder / "conda-meta").mkdir(exist_ok=True)
        site = self.site.relative_to(self.folder)
        record = {"name": conda_name, "version": version, "build": "cpu_0"}
        record["channel"] = "https://conda.anaconda.org/conda-forge/linux-64"
        record["files"] = [f"{site}/{path}" for path in self.files(name, version, **more)]
        (meta / f"{conda_name}-{version}-cpu_0.json").write_text(json.dumps(record))

    def uninstall(self, name):
        for info in self.site.glob(f"{name.replace('-', '_')}-*.dist-info"):
            for line in (info / "RECORD").read_text().splitlines():
                (self.site / line.partition(",")[0]).unlink(missing_ok=True)
            shutil.rmtree(info)

    def report(self, *arguments, **environ):
        return report_of(*arguments, "--python", self.python, environ=environ)

    def plan(self, *arguments, **environ):
        """Its commands, without the start that they all have."""
        commands = self.report(*arguments, **environ)["plan"]["commands"]
        return [each.removeprefix(f"{self.python} -m pip ") for each in commands]

    def paste(self, commands):
        subprocess.run(["bash", "-ec", "\n".join(commands)], check=True, capture_output=True)

    def contents(self):
        files = (each for each in self.folder.rglob("*") if each.is_file())
        return {each: each.read_bytes() for each in files if not each.is_symlink()}


@pytest.fixture(scope="session")
def smallest_library(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "libnative.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", path], input=b"int one = 1;", check=True)
    return path.read_bytes()


@pytest.fixture
def env(work, smallest_library, monkeypatch):
    for name in [each for each in os.environ if each.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")
    return Environment(work / "env", smallest_library)
