import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

TOOLS = ("cc", "c++", "clang", "ld.lld", "musl-gcc", "patchelf", "readelf")


def pytest_sessionstart(session):
    # In the background or under nohup these are ignored. A child inherits that, but no handler.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.exit(f"The tests need {', '.join(missing)}; scripts/test installs them.", 1)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """One folder for all workers, so that the stand-in and the cached builds are made once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "store"
    folder = Path(os.environ.get("GALLERY_STORE", folder)).absolute()
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, store):
    """The target is the tests' own Python, with nothing of the developer's set-up."""
    for name in list(os.environ):
        if name.startswith(("MIGRAPHX_", "ASCEND_", "MS_", "LC_", "LANGUAGE")) or name in (
            "ROCM_PATH",
            "CONDA_PREFIX",
            "LD_PRELOAD",
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("XDG_CACHE_HOME", str(store / "cache"))


@pytest.fixture
def work(tmp_path, monkeypatch):
    """The working directory, deep enough that no other test's files are near it."""
    folder = tmp_path / "a" / "work"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def sh(work, store):
    """Run a script with the gallery's helpers in the working directory."""
    from opdoctor_gallery.gallery import GalleryCase

    def run(script):
        GalleryCase("common", {"healthy": script}).build("healthy", work, store)

    return run
