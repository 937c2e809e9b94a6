"""`opdoctor env`."""

import json
import platform
import re
import subprocess
import sys
from importlib.metadata import version

import pytest
from rich.cells import cell_len
from support import ids, opdoctor, report_of, wording

from opdoctor.diagnosis.registry import backends


@pytest.fixture
def site(sh, work):
    """The packages of an empty environment, whose Python is bare/bin/python."""
    sh('"$PYTHON" -m venv --without-pip bare')
    return next(work.glob("bare/lib/python*/site-packages"))


def install(site, *wheels, code=""):
    (site / "onnxruntime").mkdir(parents=True)
    (site / "onnxruntime/__init__.py").write_text(f'__version__ = "1.17.0"\n{code}')
    for wheel in wheels:
        (site / f"{wheel}-1.17.0.dist-info").mkdir()
        (site / f"{wheel}-1.17.0.dist-info/RECORD").write_text("onnxruntime/__init__.py,,\n")


def output_of(*command):
    return subprocess.check_output(command, text=True).strip()


def test_it_describes_this_machine():
    report = report_of("env", environ={"CC": "gcc -O0"})
    environment, runtimes = report["environment"], report["target"]["runtimes"]
    assert (report["schema"], report["target"]["python"]) == (1, platform.python_version())
    assert environment["machine"] == platform.machine()
    assert tuple(environment["libc"].values()) == platform.libc_ver()
    defined = output_of("readelf", "-V", environment["libstdcxx_path"])
    assert (
        environment["libstdcxx"] == f"3.4.{max(map(int, re.findall(r'XX_3.4.([0-9]+)', defined)))}"
    )
    assert environment["compilers"][0]["version"] == output_of("gcc", "-dumpfullversion")
    assert environment["pythons"][0]["path"].startswith(sys.prefix)
    assert environment["packages"]["onnx"] == version("onnx")
    assert {each["backend"]: each["version"] for each in runtimes}["onnxruntime"] == version(
        "onnxruntime"
    )


def test_a_framework_that_does_not_import_is_listed_and_not_run(site, work):
    install(site, "onnxruntime", code="open('ran', 'w'); raise ImportError")
    report = report_of("env", "--python", "bare/bin/python")
    assert "1.17.0" in [each["version"] for each in report["target"]["runtimes"]]
    assert (ids(report, "warning"), (work / "ran").exists()) == ([], False)


def test_a_backend_that_crashes_costs_only_its_own_line(monkeypatch):
    monkeypatch.setattr(backends()["migraphx"], "find_runtime", lambda case: 1 / 0)
    report = report_of("env")
    assert [skip["id"] for skip in report["skipped"]] == ["check-crashed"]
    assert "onnxruntime" in [each["backend"] for each in report["target"]["runtimes"]]


def test_toolkits_and_the_driver(sh, work):
    sh("""mkdir -p cuda dtk-23.10/.info; echo 23.10.1 > dtk-23.10/.info/rocm_version
          echo '{"cuda": {"name": "CUDA SDK", "version": "12.1.1"}}' > cuda/version.json
          lib driver/libcuda.so.535.54.03 "$ALONE"; ln -s libcuda.so.535.54.03 driver/libcuda.so.1""")
    folders = {"CUDA_HOME": "cuda", "ROCM_PATH": "dtk-23.10", "LD_LIBRARY_PATH": "driver"}
    environ = {name: str(work / folder) for name, folder in folders.items()}
    environment = report_of("env", environ=environ)["environment"]
    found = {(each["name"], each["version"]) for each in environment["toolkits"]}
    assert found >= {("CUDA", "12.1.1"), ("DTK", "23.10.1")}
    assert environment["drivers"][0]["version"] == "535.54.03 (CUDA 12.2)"


def test_two_wheels_in_one_folder(site):
    install(site, "onnxruntime", "onnxruntime_gpu")
    [finding] = report_of("env", "--python", "bare/bin/python")["findings"]
    assert (finding["id"], finding["severity"]) == ("shadowed-library", "warning")
    assert finding["fix"]["commands"][0].endswith("pip uninstall -y onnxruntime onnxruntime-gpu")


def test_a_package_that_hides_another(site, work):
    install(site)
    install(work / "old")
    report = report_of("env", "--python", "bare/bin/python", environ={"PYTHONPATH": "old"})
    assert "/work/old/onnxruntime is found first" in wording(report["findings"][0])


def test_two_releases_on_the_library_path(sh, work):
    sh('lib a/libmigraphx.so.2 "$DEP"; lib b/libmigraphx.so.2 "$ALONE"; ln -s a link')
    assert ids(report_of("env", environ={"LD_LIBRARY_PATH": "a:link"})) == []
    assert ids(report_of("env", environ={"LD_LIBRARY_PATH": "a:b"})) == ["shadowed-library"]


def test_faulty_variables(work):
    environ = {
        "LD_LIBARY_PATH": "/opt/ops",
        "CUDA_VISIBLE_DEVICE": "0",
        "MIGRAPHX_LOAD_CUSTOM_OPS": "1",
        "LD_LIBRARY_PATH": f"{work}::/no/such:$ORIGIN/lib",
        "PYTHONPATH": f"{work}:~/ops",
        "CUDA_HOME": "/no/cuda",
        # These are in order.
        "LD_PRELOAD": "libm.so.6",
        "PYTHON_PATH": sys.executable,
        "LD_LIBRARY_PATH2": "/opt/saved",
        "OLD_LIBRARY_PATH": "/opt/saved",
    }
    findings = report_of("env", environ=environ)["findings"]
    assert {each["subject"]: (each["id"], each["severity"]) for each in findings} == {
        "LD_LIBARY_PATH": ("env-var-unknown", "warning"),
        "CUDA_VISIBLE_DEVICE": ("env-var-unknown", "warning"),
        "MIGRAPHX_LOAD_CUSTOM_OPS": ("env-var-unknown", "warning"),
        "LD_LIBRARY_PATH": ("env-var-invalid", "note"),
        "PYTHONPATH": ("env-var-invalid", "warning"),
        "CUDA_HOME": ("env-var-invalid", "warning"),
    }
    assert findings[-1]["message"].endswith(": /no/such")


def test_check_names_a_misspelt_variable_only_beside_an_error(sh):
    sh("""lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP" far/libdep.so""")
    environ = {"LD_LIBARY_PATH": "far"}
    assert ids(report_of("check", "far/libdep.so", "--static", environ=environ)) == []
    found = ids(report_of("check", "libop.so", "--static", environ=environ))
    assert found == ["dependency-not-found", "env-var-unknown"]


@pytest.mark.parametrize("form", ["text", "json", "markdown"])
def test_no_format_prints_a_secret_or_an_unknown_variable(form):
    environ = {
        "SESAME_HOME": "/opt/x",
        "TF_VAR_database": "SESAME",
        "MIGRAPHX_SESAME_TOKEN": "x",
        "MIGRAPHX_NO_SUCH": "SESAME",
        "LD_LIBARY_PATH": "SESAME",
        "HF_TOKEN": "open-SESAME",
        "PYTHONPATH": "/mnt/open-SESAME/ops",
        "LD_LIBRARY_PATH": "/opt/kept:https://me:SESAME@mirror.example/lib",
        "CXXFLAGS": "-DLICENSE_KEY=SESAME \x1b[2J",
    }
    done = opdoctor("env", "--format", form, environ=environ)
    assert (done.returncode, "/opt/kept" in done.stdout) == (0, True)
    assert not re.search("SESAME|\x1b", done.stdout + done.stderr)


def test_the_columns_line_up_in_chinese():
    rows = re.search(r"(?m)^系统 (.+\n)+", opdoctor("env", "--lang", "zh").stdout)[0].splitlines()
    labels = [re.match(r".*?  +", row)[0] for row in rows]
    assert {"系统", "C++ 库", "环境变量"} <= set(map(str.strip, labels))
    assert len(set(map(cell_len, labels))) == 1


def test_its_json_serves_as_the_target_of_a_check(sh, work):
    sh('lib libop.so "$ALONE"')
    report = report_of("env")
    (work / "env.json").write_text(json.dumps(report))
    checked = report_of("check", "libop.so", "env.json")
    assert checked["target"]["runtimes"][0]["location"] == "env.json"
    assert checked["target"]["platform"] == report["target"]["platform"]


def test_a_cuda_toolkit_with_no_version_file(sh, work):
    sh("mkdir -p cuda/include; echo '#define CUDA_VERSION 12080' > cuda/include/cuda.h")
    toolkits = report_of("env", environ={"CUDA_HOME": str(work / "cuda")})["environment"][
        "toolkits"
    ]
    # The start of the path may hold the user's name, which `env` hides.
    own = [each for each in toolkits if each["path"].endswith("/work/cuda")]
    assert [(each["name"], each["version"]) for each in own] == [("CUDA", "12.8")]
