"""The JAX backend on the real wheels, beyond the gallery's cases."""

import subprocess
from pathlib import Path

import numpy
import pytest
from support import ids, opdoctor, report_of, wording

from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

PYTHON = RUNTIME_ENVIRONMENTS / "jax/bin/python"
OLD_PYTHON = RUNTIME_ENVIRONMENTS / "jax-0.6/bin/python"
PACKAGE = """
import ctypes, os, jax
lib = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libop.so"))
jax.ffi.register_ffi_target("add_one", jax.ffi.pycapsule(lib.AddOne), platform="PLATFORM")
"""


def check(*arguments, python=PYTHON, environ=None):
    return report_of("check", *arguments, "--python", python, environ=environ)


@pytest.fixture
def jax(sh):
    return lambda script: sh(f"helpers_of jax\n{script}")


def test_a_release_gives_its_verdict_without_being_installed(jax):
    jax("jax_plugin libop.so AddOne -s")
    old = report_of("check", "libop.so", "--target", "jaxlib==0.6.2")
    assert ids(old) == ["plugin-api-too-new"]
    assert "jaxlib 0.6.2 has 0.1" in wording(old["findings"][0])
    verdicts = {"jaxlib==0.12.2": "pass", "jax==0.10.2": "pass", "jaxlib==9.0.0": "incomplete"}
    for release, verdict in verdicts.items():
        report = report_of("check", "libop.so", "--target", release)
        assert (report["verdict"], report["findings"]) == (verdict, [])
    jax("pjrt_plugin libpjrt.so 0 50")
    for more in (["libpjrt.so"], ["--expect-op", "AddOne"]):
        report = report_of("check", "libop.so", *more, "--target", "jaxlib==0.12.2")
        assert report["verdict"] == "incomplete"
    in_chinese = opdoctor("check", "libop.so", "--target", "jaxlib==0.12.2", "--lang", "zh")
    assert "JAX 0.12.2，位于 版本表" in in_chinese.stdout


def test_only_a_run_confirms_an_expected_op(jax):
    jax("jax_plugin libop.so AddOne")
    assert check("libop.so", "--expect-op", "AddOne", "--static")["verdict"] == "incomplete"
    assert check("libop.so", "--expect-op", "AddOne")["verdict"] == "pass"


def test_a_library_that_exports_no_handler_fails_without_a_script(jax):
    jax("jax_plugin hidden.so ''; jax_plugin stripped.so '' -s")
    assert ids(check("hidden.so", "--static")) == ["symbol-hidden"]
    assert ids(check("stripped.so", "--static")) == ["entry-point-missing"]


@pytest.mark.parametrize(
    ("registration", "findings", "verdict"),
    [
        ("$REGISTER", [], "pass"),
        ("import acme_ops", [], "incomplete"),
        (
            "import sys; jax.ffi.register_ffi_target(sys.argv[1], jax.ffi.pycapsule(lib.AddOne))",
            [],
            "incomplete",
        ),
        ("${REGISTER/cpu/CUDA}; $REGISTER", [], "pass"),
        ("${REGISTER/lib.AddOne/lib.Absent}", ["entry-point-missing"], "fail"),
        ("jax.ffi.register_ffi_target('add_one', lib.AddOne)", ["entry-point-signature"], "fail"),
        ("$REGISTER; jax.ffi.ffi_call(input(), None)()", [], "incomplete"),
        ("${REGISTER%)}, api_version=0)", ["op-version-mismatch"], "fail"),
    ],
)
def test_a_script_is_judged_by_what_can_be_seen(jax, registration, findings, verdict):
    jax(f'jax_plugin libop.so AddOne; jax_script "{registration}"')
    report = check("run.py", "--static")
    assert (ids(report), report["verdict"]) == (findings, verdict)


def test_a_call_before_the_registration_is_found(jax):
    jax('jax_plugin libop.so AddOne; jax_script ""; echo "$REGISTER" >> run.py')
    assert ids(check("run.py", "--static")) == ["op-library-not-loaded"]


def test_a_gpu_handler_is_no_fault_where_a_plugin_may_bring_the_gpu(jax):
    jax('jax_plugin libop.so AddOne; jax_script "${REGISTER/cpu/CUDA}"; mkdir -p jax_plugins/gpu')
    environ = {"PYTHONPATH": str(Path.cwd())}
    assert ids(check("run.py", "--static", environ=environ)) == []
    environ["JAX_PLATFORMS"] = "cpu"
    assert ids(check("run.py", "--static", environ=environ)) == ["no-kernel-for-device"]


@pytest.mark.parametrize(
    ("value", "severity"),
    [("a:./libop.so", "error"), ("a:./bad.json", "error"), ("./libop.so", "warning")],
)
def test_a_bad_entry_of_the_plugins_variable(jax, value, severity):
    jax("jax_plugin libop.so AddOne; echo '[1' > bad.json")
    report = check("libop.so", "--static", environ={"PJRT_NAMES_AND_LIBRARY_PATHS": value})
    assert ids(report, severity) == ["env-var-invalid"]


def test_the_bare_command_lists_jax_and_jaxlib():
    shown = opdoctor("--python", PYTHON).stdout
    assert "✓ jax " in shown
    assert "✓ jaxlib " in shown


@pytest.mark.slow
def test_jaxlibs_own_libraries_pass():
    report = check("jaxlib")
    assert (report["verdict"], ids(report, "error", "warning")) == ("pass", [])


@pytest.mark.slow
@pytest.mark.parametrize("python", [PYTHON, OLD_PYTHON])
def test_the_control_kernel_computes_and_its_example_runs(work, python):
    report = report_of("probe", "jax", "--python", python, "--keep", "example")
    assert report["verdict"] == "pass"
    ran = subprocess.run(
        "./build.sh && ./run.sh", shell=True, cwd="example", capture_output=True, check=True
    )
    assert b"[-0.5, 1.0, 3.0, 41.25]" in ran.stdout


@pytest.mark.slow
def test_calls_learn_the_operands_and_locate_a_crash(jax):
    jax("jax_plugin libop.so 'AddOne Crash Scale'")
    report = check("libop.so", "--call")
    assert ids(report, "error", "warning") == ["crash-on-call"]
    assert "write_to_null" in wording(report["findings"][0])
    rows = [line for each in report["details"] for line in each["lines"]]
    assert "Scale(float64[4,4], int32[4]) returned" in rows


@pytest.mark.slow
def test_an_attribute_is_asked_for_among_the_arrays(jax):
    jax("jax_plugin libop.so Shift")
    (reason,) = (
        x["reason"] for x in check("libop.so", "--call")["skipped"] if x["id"] == "inputs-needed"
    )
    assert "attribute's name" in reason
    assert "model" not in reason
    numpy.savez("inputs.npz", numpy.ones(3, "float32"), by=numpy.float32(2))
    assert check("libop.so", "--inputs", "inputs.npz")["verdict"] == "pass"


@pytest.mark.slow
def test_the_users_arrays_make_a_refusal_an_error(jax):
    jax("jax_plugin libop.so AddOne")
    numpy.savez("good.npz", numpy.ones(3, "float32"))
    numpy.savez("bad.npz", numpy.ones(3, "int8"))
    assert check("libop.so", "--inputs", "good.npz")["verdict"] == "pass"
    assert ids(check("libop.so", "--inputs", "bad.npz"), "error") != []


@pytest.mark.slow
def test_a_crash_that_a_guessed_result_may_cause_is_no_error(jax):
    jax("jax_plugin libop.so Spread; jax_plugin libcrash.so Crash")
    given = numpy.ones(4, "float32")
    numpy.savez("input.npz", given)
    numpy.savez("both.npz", given, out=numpy.zeros(4 << 22, "float32"))
    report = check("libop.so", "--inputs", "input.npz")
    assert (ids(report, "error"), ids(report, "warning")) == ([], ["crash-on-call"])
    assert "named out" in wording(report["findings"][0])
    assert check("libop.so", "--inputs", "both.npz")["verdict"] == "pass"
    assert ids(check("libcrash.so", "--inputs", "input.npz"), "error") == ["crash-on-call"]


@pytest.mark.slow
@pytest.mark.parametrize(("platform", "severity"), [("cpu", "error"), ("CUDA", "warning")])
def test_a_package_whose_import_works_has_its_handlers_put_to_jaxlib(jax, platform, severity):
    jax("mkdir acme; jax_plugin acme/libop.so AddOne -s")
    Path("acme/__init__.py").write_text(PACKAGE.replace("PLATFORM", platform))
    report = check("acme", python=OLD_PYTHON)
    assert ids(report, severity) == ["plugin-api-too-new"]
    assert report["findings"][0]["confidence"] == "confirmed"
    assert check("acme", "--expect-op", "add_one")["verdict"] == "pass"


@pytest.mark.slow
def test_a_plugin_that_jax_discovers_is_judged_too(jax):
    jax("jax_plugin libop.so AddOne; mkdir jax_plugins; pjrt_plugin libold.so 0 2")
    Path("jax_plugins/old.py").write_text(
        "from jaxlib import xla_client\n"
        "def initialize(): xla_client.load_pjrt_plugin_dynamically('old', './libold.so')"
    )
    Path("jax_plugins/empty.py").touch()
    jax('jax_script "$REGISTER"')
    report = check("run.py", environ={"PYTHONPATH": str(Path.cwd())})
    assert ids(report) == ["framework-version-skew", "registration-missing", "no-kernel-for-device"]
    assert "jax_plugins.empty" in wording(report["findings"][1])


@pytest.mark.slow
def test_a_newer_pjrt_plugin_is_undecided(jax):
    jax("pjrt_plugin libplugin.so 0 9999")
    report = check("libplugin.so")
    assert (report["verdict"], report["findings"]) == ("incomplete", [])


@pytest.mark.slow
def test_a_snapshot_has_jaxlibs_api(jax):
    jax("jax_plugin libop.so AddOne")
    opdoctor("snapshot", "--python", OLD_PYTHON, "--output", "old.snapshot")
    report = report_of("check", "libop.so", "--target", "old.snapshot")
    assert ids(report) == ["plugin-api-too-new"]
