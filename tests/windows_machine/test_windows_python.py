"""A Python for Windows, read from Linux; and the flags for Microsoft's compiler."""

import shutil
import subprocess
from pathlib import Path

import pytest

from opdoctor.probe.compiler import Recipe
from opdoctor.snapshot.windows_recording import below_drives, with_drive
from opdoctor.target.target import choose_target


@pytest.fixture
def drive(sh, work):
    sh(r"""helpers_of windows
        program c/Python312/python.exe 'extern "C" int start() { return 0; }'
        mkdir -p c/Python312/lib/site-packages c/src/acme c/app/.venv/{Scripts,Lib/site-packages}
        touch c/Python312/python3{,12}.dll
        cp c/Python312/python.exe c/app/.venv/Scripts""")
    return work / "c"


def target_of(python):
    return choose_target(static=False, target=None, python=str(python), host=None, sysroot=None)


def packages(python, drive):
    folders = (Path(each).relative_to(drive).as_posix() for each in python.search_path)
    return [each for each in folders if not each.endswith("DLLs")]


def test_an_installation_is_read_and_not_run(drive, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(drive))
    target = target_of(drive / "Python312/python.exe")
    assert (target.platform, target.system, target.runs_code) == ("Windows x86_64", None, False)
    assert target.python.version == (3, 12)
    assert packages(target.python, drive) == ["Python312/lib/site-packages"]
    assert (target.shell.name, target.python_command) == ("powershell", "python")


def test_a_virtual_environment_leads_to_its_python_on_the_same_drive(drive):
    venv = drive / "app/.venv"
    (venv / "pyvenv.cfg").write_text("home = C:\\PYTHON312\r\nversion = 3.12.4\r\n")
    (venv / "Lib/site-packages/acme.pth").write_text("C:\\Src\\acme\r\nimport os\r\nD:\\gone\r\n")
    target = target_of(venv / "Scripts/python.exe")
    assert target.windows.program == str(drive / "Python312/python.exe")
    assert packages(target.python, drive) == ["app/.venv/Lib/site-packages", "src/acme"]


def test_a_virtual_environment_without_its_python_is_still_read(drive):
    (drive / "app/.venv/pyvenv.cfg").write_text("home = C:\\gone\nversion_info = 3.10.1\n")
    assert target_of(drive / "app/.venv/Scripts/python.exe").python.version == (3, 10)


@pytest.mark.parametrize("site", ["#import site", "import site"])
def test_the_embedded_python_has_only_the_path_that_it_lists(drive, site):
    (drive / "Python312/python312._pth").write_text(f"..\\src\n.\n{site}\n")
    found = packages(target_of(drive / "Python312/python.exe").python, drive)
    assert found == ["src", "Python312", *["Python312/lib/site-packages"] * (site[0] != "#")]


@pytest.mark.parametrize(
    ("native", "recorded", "shown"),
    [
        ("c:\\a b\\..\\..\\x\\", "/C/x", "C:/x"),
        ("D:\\", "/D", "D:/"),
        ("\\\\?\\C:\\x", "/C/x", "C:/x"),
        ("\\\\server\\share\\x", "/UNC/server/share/x", "//server/share/x"),
        ("\\\\?\\UNC\\server\\share", "/UNC/server/share", "//server/share"),
    ],
)
def test_a_snapshot_spells_drives_as_folders(native, recorded, shown):
    assert (below_drives(native), with_drive(recorded)) == (recorded, shown)


def test_a_recipe_builds_with_microsofts_flags(sh, work):
    sh('helpers_of windows; dll lib/dep.dll "$DLL_DEP"; mkdir include')
    (work / "include/dep.h").write_text('extern "C" int dep();')
    (work / "op.cpp").write_text(
        "#include <dep.h>\nstatic_assert(_MSVC_LANG == 201703 && _DLL);\n"
        "__declspec(dllexport) int op() { return dep() + ONE; }"
    )
    (work / "clang-cl").symlink_to(shutil.which("clang"))
    flags = ("-std=c++17", "-DONE=1", "-Iinclude", "-fuse-ld=lld", "-WX")
    links = ("-Llib", "-ldep", "-Wl,-rpath,lib", "-nodefaultlib", "-noentry", "-WX")
    subprocess.run(Recipe("op.cpp", "", "op.dll", flags, links).command(["./clang-cl"]), check=True)
    assert b"?op@@YAHXZ" in (work / "op.dll").read_bytes()
