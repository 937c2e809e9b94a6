"""DLLs from Linux, beyond the gallery: alone, in wheels, against releases and against a drive."""

import shutil
import sys

import pytest
from support import ids, report_of, wording

pytestmark = pytest.mark.runtime

PYTHON = ("--python", "env/Scripts/python.exe")
ON_DRIVE = ("--sysroot", "drive", "--python", "/Python/python.exe")
PARSE_2_3 = "?parseSchemaOrName@jit@torch@@YA?AV?$variant@UOperatorName@c10@@UFunctionSchema@2@@std@@AEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@4@@Z"


@pytest.fixture
def win(sh):
    return lambda script: sh(f"helpers_of windows\n{script}")


@pytest.fixture
def drive(win):
    """A Windows with an empty System32, and a Python that is not conda's."""
    win("""mkdir -p drive/Windows/System32 drive/Python/Lib/site-packages
        dll drive/Python/python311.dll "$DLL_DEP"
        program drive/Python/python.exe 'IMPORT int dep(); extern "C" int start() { return dep(); }' drive/Python/python311.lib""")


def test_a_dll_on_linux_is_judged_alone_unless_it_is_meant_to_load_here(win, work):
    win('dll op.dll "$DLL_ALONE"')
    alone = report_of("check", "op.dll")
    assert (alone["verdict"], ids(alone), alone["stages"]["symbols"]) == ("incomplete", [], "pass")
    assert "--python DIR/python.exe" in str(alone["skipped"])
    assert report_of("check", "op.dll", "--target", "none")["verdict"] == "pass"
    assert ids(report_of("check", "op.dll", "--python", sys.executable)) == ["wrong-platform"]
    (work / "site-packages").mkdir()
    installed = shutil.move("op.dll", "site-packages")
    report = report_of("check", installed, environ={"PYTHONPATH": str(work / "site-packages")})
    assert ids(report) == ["wrong-platform"]


def test_a_linux_library_does_not_fit_windows(win):
    win('check_dll; lib op.dll "$ALONE"')
    assert ids(report_of("check", "op.dll", *PYTHON)) == ["wrong-platform"]


@pytest.mark.parametrize(
    ("code", "warnings"), [("", ["dependency-not-found"]), ("os.add_dll_directory(libs)", [])]
)
def test_a_wheel_must_put_its_own_dlls_in_reach(win, code, warnings):
    win(f"""dll w/acme/libs/dep.dll "$DLL_DEP"
        dll w/acme/op.pyd "$DLL_USES_DEP EXPORT int PyInit_op() {{ return 0; }}" w/acme/libs/dep.lib
        echo '{code}' > w/acme/__init__.py
        mkdir w/acme-1.dist-info; echo acme/__init__.py,, > w/acme-1.dist-info/RECORD
        rm w/acme/*.lib w/acme/libs/*.lib""")
    wheel = shutil.move(shutil.make_archive("w", "zip", "w"), "acme-1-cp311-cp311-win_amd64.whl")
    assert ids(report_of("check", wheel, "--target", "none")) == warnings


@pytest.mark.parametrize(
    ("dll", "expected"),
    [("python311", []), ("python3", []), ("python312", ["python-version-mismatch"])],
)
def test_a_virtual_environment_whose_python_is_not_at_hand(win, dll, expected):
    win(f"""check_dll; printf 'home = C:/Nowhere\\nversion = 3.11.9\\n' > env/pyvenv.cfg
        dll op.pyd 'IMPORT int Py_Main(); EXPORT int PyInit_op() {{ return Py_Main(); }}' $(imports {dll}.dll Py_Main)""")
    assert ids(report_of("check", "op.pyd", *PYTHON)) == expected


def test_a_function_is_missed_even_alone(win):
    win(
        """dll op.dll "$DLL_USES_DEP" $(imports dep.dll 'dep @9 NONAME'); dll dep.dll "$DLL_DEP" """
    )
    (finding,) = report_of("check", "op.dll", "--target", "none")["findings"]
    assert (finding["severity"], "#9 from dep.dll" in wording(finding)) == ("error", True)


def test_names_that_differ_only_in_the_return_type(win):
    win("""dll dep.dll '__declspec(dllexport) int dep() { return 1; }'
        dll op.dll 'int dep(); EXPORT int op() { return dep(); }' dep.lib
        dll dep.dll '__declspec(dllexport) long dep() { return 1; }'""")
    (finding,) = report_of("check", "op.dll")["findings"]
    assert (finding["id"], "return type" in wording(finding)) == ("signature-mismatch", True)


def test_the_release_table_has_the_names_of_windows(win):
    win(f"""dll op.dll "$(calling '{PARSE_2_3}')" $(imports torch_cpu.dll '{PARSE_2_3}')""")
    assert report_of("check", "op.dll", "--target", "torch==2.3.1")["verdict"] == "pass"
    (finding,) = report_of("check", "op.dll", "--target", "torch==2.4.0")["findings"]
    assert finding["message"] == "op.dll binds only on torch 2.2 to 2.3"


def test_a_folder_that_a_module_adds_when_python_starts(win):
    win("""check_dll; dll $WINDOWS_SITE/acme_dlls/dep.dll "$DLL_DEP"
        dll op.dll "$DLL_USES_DEP" $WINDOWS_SITE/acme_dlls/dep.lib
        echo 'import os, acme_dlls; os.add_dll_directory(*acme_dlls.__path__)' > $WINDOWS_SITE/acme_start.py""")
    assert ids(report_of("check", "op.dll", *PYTHON)) == ["dependency-not-found"]
    win("echo import acme_start > $WINDOWS_SITE/acme.pth; use_dll op.dll op")
    assert ids(report_of("check", "op.dll", *PYTHON)) == []


def test_a_script_that_adds_the_folder_is_no_error(win, work):
    win('check_dll; dll lib/dep.dll "$DLL_DEP"; dll op.dll "$DLL_USES_DEP" lib/dep.lib')
    for folder, expected in ((repr(f"Z:{work}/lib"), []), ("somewhere()", ["warning"])):
        (work / "app.py").write_text(f"import os\nos.add_dll_directory({folder})\n")
        findings = report_of("check", "op.dll", "app.py", *PYTHON)["findings"]
        assert [each["severity"] for each in findings] == expected


@pytest.mark.parametrize(
    ("needed", "severity", "advice"),
    [
        ("MSVCP140.dll", "error", "winget install --exact --id Microsoft.VCRedist.2015+.x64"),
        ("msvcr120.dll", "error", "Microsoft.VCRedist.2013.x64"),
        ("MFPlat.DLL", "error", "Media Feature Pack"),
        ("cudnn64_9.dll", "error", "comes with cuDNN 9"),
        ("nvcuda.dll", "note", "driver"),
    ],
)
def test_what_to_install_for_a_missing_dll(win, drive, needed, severity, advice):
    win(f'check_dll; dll op.dll "$DLL_USES_DEP" $(imports {needed} dep)')
    (finding,) = report_of("check", "op.dll", *ON_DRIVE)["findings"]
    assert (finding["severity"], advice in wording(finding)) == (severity, True)


@pytest.mark.parametrize("needed", ["msvcr120.dll", "MFPlat.DLL", "nvcuda.dll"])
def test_a_system32_that_was_not_read_may_have_it(win, needed):
    win(f'check_dll; dll op.dll "$DLL_USES_DEP" $(imports {needed} dep)')
    assert ids(report_of("check", "op.dll", *PYTHON)) == []


@pytest.mark.parametrize(
    ("place", "advice"),
    [("Windows/System32", "winget install"), ("Python", "conda install vs2015_runtime")],
)
def test_a_runtime_that_lacks_a_function_is_updated_where_it_lies(win, drive, place, advice):
    win(f"""mkdir drive/Python/conda-meta
        dll drive/{place}/msvcp140.dll "$DLL_ALONE" $(version 14,16,0,0)
        dll op.dll "$DLL_USES_DEP" $(imports msvcp140.dll dep)""")
    (finding,) = report_of("check", "op.dll", *ON_DRIVE)["findings"]
    assert (finding["id"], advice in wording(finding)) == ("msvc-runtime-too-old", True)


@pytest.mark.parametrize(("minor", "also"), [(39, ""), (44, "_Mtx_init_in_situ")])
def test_an_old_runtime_suffices_for_the_old_mutex(win, drive, minor, also):
    win(f"""NAMES=(_Mtx_lock {also})
        dll drive/Python/msvcp140.dll 'EXPORT void _Mtx_lock() {{}} EXPORT void _Mtx_init_in_situ() {{}}' $(version 14,29,0,0)
        dll op.dll "$DLL_ALONE" drive/Python/msvcp140.lib "${{NAMES[@]/#//include:__imp_}}"; toolset op.dll {minor}""")
    assert ids(report_of("check", "op.dll", *ON_DRIVE)) == []


def test_the_gaps_in_wines_own_dlls_are_no_fault(win, drive):
    win("""cp "$ENVS/wine/drive_c/windows/system32/opencl.dll" drive/Windows/System32
        dll op.dll "$DLL_USES_DEP" $(imports OpenCL.dll dep)""")
    assert ids(report_of("check", "op.dll", *ON_DRIVE)) == []


def test_a_cuda_dll_that_the_gpu_build_would_bring_is_no_fault_of_its_own(win):
    win("""check_dll; torch_stand_in 2.5.1 dep
        dll a.dll "$DLL_USES_DEP" $(imports c10_cuda.dll dep)
        dll b.dll "$DLL_USES_DEP IMPORT int f(); EXPORT int g() { return f(); }" \
          $(imports torch_cpu.dll dep) $(imports cudart64_12.dll f)""")
    assert ids(report_of("check", "b.dll", *PYTHON), "error") == ["dependency-not-found"]
    assert ids(report_of("check", "a.dll", "b.dll", *PYTHON), "error") == ["cpu-gpu-build-mismatch"]


def test_onnx_runtime_searches_path_and_not_the_added_folders(win):
    win("""check_dll; mkdir $WINDOWS_SITE/onnxruntime
        echo "__version__ = '1.20.1'" > $WINDOWS_SITE/onnxruntime/__init__.py
        dll op.dll 'IMPORT int dep(); EXPORT int RegisterCustomOps() { return dep(); }' $(imports dep.dll dep)""")
    report = report_of("check", "op.dll", *PYTHON)
    assert (ids(report), report["verdict"]) == ([], "incomplete")
    assert "PATH" in str(report["skipped"])
