"""The Paddle backend on the real wheels, beyond the gallery's cases."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
from support import ids, opdoctor, report_of, wording

from opdoctor.formats.files import MalformedError, TruncatedError
from opdoctor.formats.protobuf import encode
from opdoctor_checks.backends.paddle.programs import Op, check_weights, read_program
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

PYTHON = RUNTIME_ENVIRONMENTS / "paddle/bin/python"
OLD_PYTHON = RUNTIME_ENVIRONMENTS / "paddle-2.6/bin/python"
slow = pytest.mark.slow


def check(*arguments, python=PYTHON, environ=None):
    return report_of("check", *arguments, "--python", python, environ=environ)


def lines(report):
    return [line for detail in report["details"] for line in detail["lines"]]


@pytest.fixture
def pd(sh):
    return lambda script: sh(f"helpers_of paddle\n{script}")


def pir(path, *ops, version=4):
    program = {"regions": [{"blocks": [{"ops": list(ops)}]}]}
    whole = {"base_code": {"magic": "pir", "version": version}, "program": program}
    Path(path).write_text(json.dumps(whole))
    return path


def pdmodel(path, *ops, version=2006002):
    block = encode(1, 0) + b"".join(encode(4, encode(3, op)) for op in ops)
    Path(path).write_bytes(encode(1, block) + encode(4, encode(1, version)))
    return path


def test_ops_are_listed_and_called_and_the_home_folder_stays_empty(pd, work):
    pd("""pd_plugin libop.so "$TWICE"'mixed("mixed"); with_attribute("scaled", "by: float");'""")
    (home := work / "home").mkdir()
    environ = {"HOME": str(home), "XDG_CACHE_HOME": str(work / "cache")}
    report = check("libop.so", "--call", "-v", environ=environ)
    assert (report["verdict"], report["findings"], report["stages"]["run"]) == ("pass", [], "pass")
    assert {
        "twice(X) -> Out, with a gradient",
        "mixed(All@VECTOR, Bias@OPTIONAL, mode, axes) -> Out, without a gradient",
        "scaled(float32[4,4] X) returned",
    } <= set(lines(report))
    assert os.listdir(home) == []


def test_an_op_inside_control_flow_is_read(work):
    body = {"blocks": [{"ops": [{"#": "3.twice"}, {"#": "2.yield"}]}]}
    program = read_program(pir("m.json", {"#": "p"}, {"#": "1.while", "regions": [body]}))
    assert program.ops == [Op("pd_op", "while"), Op("custom_op", "twice")]


@pytest.mark.parametrize(
    "content",
    [
        '{"base_code": {"version": 1}, "program": {"regions": 3}}',
        '{"base_code": {"version": "x"}, "program": {}}',
        '{"base_code": {"version": 1e999}, "program": {}}',
        '{"base_code": {}, "program": {"regions": [{"blocks": [{"ops": [{"#": 1}]}]}]}}',
        '{"base_code": ' + "[" * 100_000,
    ],
    ids=["regions", "version", "infinite", "op", "deep"],
)
def test_a_misshapen_program_is_a_finding(work, content):
    Path("m.json").write_text(content)
    assert ids(check("m.json", "--static")) == ["corrupt-or-placeholder-file"]


@pytest.mark.parametrize("name", ["m.pdmodel", "m.json", "m.pdiparams"])
def test_a_pointer_of_git_lfs_is_named(work, name):
    Path("m.pdiparams").write_bytes(b"")
    pdmodel("m.pdmodel", "relu")
    Path(name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    (finding,) = check(".", "--static")["findings"]
    assert (finding["id"], finding["subject"]) == ("corrupt-or-placeholder-file", name)
    assert "LFS" in wording(finding)


def test_weights_that_end_inside_a_tensor_are_truncated(work):
    description = encode(1, 5) + encode(2, 2) + encode(2, 3)
    tensor = bytes(16) + len(description).to_bytes(4, "little") + description + bytes(24)
    for size in range(2 * len(tensor) + 1):
        Path("m.pdiparams").write_bytes((tensor * 2)[:size])
        if size % len(tensor):
            with pytest.raises(TruncatedError):
                check_weights("m.pdiparams")
        else:
            check_weights("m.pdiparams")


def test_a_program_without_ops_is_malformed(work):
    with pytest.raises(MalformedError):
        read_program(pdmodel("m.pdmodel"))


def test_other_json_in_a_folder_is_no_model(work):
    Path("config.json").write_text('{"program": 1}')
    pdmodel("m.pdmodel", "feed", "conv2d", "fetch")
    report = check(".", "--static")
    assert (report["verdict"], report["stages"]["model"]) == ("pass", "pass")


def test_an_unknown_op_from_a_newer_paddle_may_be_its_own(work):
    (finding,) = check(pdmodel("m.pdmodel", "novel", version=9001000), "--static")["findings"]
    assert (finding["id"], finding["confidence"]) == ("op-library-not-loaded", "likely")
    assert "Paddle 9.1.0" in wording(finding)


@pytest.mark.parametrize(
    ("release", "version", "verdict"), [("2.6.2", 1, "fail"), ("3.0.0", 2, "incomplete")]
)
def test_a_newer_format_is_judged_for_a_named_release(work, release, version, verdict):
    model = pir("m.json", {"#": "1.relu"}, version=version)
    report = report_of("check", model, "--target", f"paddlepaddle=={release}")
    assert report["verdict"] == verdict
    assert "PIR format" in json.dumps([report["findings"], report["skipped"]])


def test_a_library_that_was_installed_without_its_module(pd, work):
    pd('mkdir site site/acme-0.0.0.egg-info; pd_plugin site/acme.so "$TWICE"')
    (finding,) = check("site/acme.so", "--static")["findings"]
    assert finding["id"] == "entry-point-missing"
    assert "PyInit_acme" in wording(finding)


@slow
def test_a_newer_format_is_put_to_paddle_itself(pd):
    pd("pd_models")
    model = Path("plain/model.json")
    newer = json.loads(model.read_text())
    newer["base_code"]["version"] = 99
    model.write_text(json.dumps(newer))
    assert check("plain")["verdict"] == "pass"
    assert check("plain", "--static")["verdict"] == "incomplete"
    model.write_text(json.dumps(newer).replace('"0.a_i32"', '"0.a_i64"'))
    (finding,) = check("plain")["findings"]
    assert finding["id"] == "runtime-older-than-model"
    assert "Type of attribute" in wording(finding)


@slow
@pytest.mark.parametrize("python", [PYTHON, OLD_PYTHON], ids=["3", "2.6"])
def test_every_op_that_paddle_lists_is_built_in_without_asking_it(work, python):
    code = "import paddle; print(*paddle.base.core.get_all_op_names())"
    environ = {**os.environ, "HOME": str(work)}
    names = subprocess.check_output([python, "-c", code], env=environ, text=True).split()
    assert len(names) > 1000
    report = check(pdmodel("m.pdmodel", *names, "novel"), "--static", python=python)
    assert [each["subject"] for each in report["findings"]] == ["novel"]


@slow
def test_crashes_forward_and_backward_are_located(pd):
    calls = 'crashing("boom"); forward("fine"); crashing_gradient("fine"); unwritten("blank");'
    pd(f"pd_plugin libop.so '{calls}'")
    found = {each["subject"]: each for each in check("libop.so", "--call")["findings"]}
    assert found["blank"]["id"] == "output-not-written"
    for op in ("boom", "fine"):
        assert found[op]["id"] == "crash-on-call"
        assert "NullWrite" in wording(found[op])
        assert "ops.cpp:" in wording(found[op])
    assert "backward float32" in wording(found["fine"])


@slow
def test_a_crash_is_located_despite_paddles_signal_handler(pd, work):
    pd("""pd_plugin libop.so 'crashing("boom");'; cp "$PD_SOURCES/use.py" app.py""")
    command = [PYTHON, "app.py", 'load("libop.so")["boom"](x)']
    done = opdoctor("run", "--", *command, environ={"HOME": str(work)})
    assert "detected by the operating system" in done.stdout
    assert "SIGSEGV in NullWrite" in done.stderr, done.stderr


@slow
def test_given_arrays_reach_inputs_and_attributes(pd):
    pd("""pd_plugin libop.so 'with_attribute("scaled", "by: float");'""")
    numpy.savez("good.npz", X=numpy.ones(3, "float32"), by=2.0)
    assert "scaled(float32[3] X) returned" in lines(check("libop.so", "--inputs", "good.npz"))
    numpy.savez("bad.npz", X=numpy.ones(3, "int64"), by=2.0)
    assert check("libop.so", "--inputs", "bad.npz")["verdict"] == "fail"


@slow
@pytest.mark.parametrize("name", ["paddle", "paddle-2.6"])
def test_a_model_is_run_in_either_format(pd, name):
    pd(f'on_paddle {name}; pd_models; pd_plugin libop.so "$TWICE"')
    before = sorted(os.listdir("custom"))
    python = RUNTIME_ENVIRONMENTS / name / "bin/python"
    report = check("custom", "libop.so", "--call", python=python)
    assert (report["findings"], report["stages"]["run"]) == ([], "pass")
    assert sorted(os.listdir("custom")) == before


@slow
def test_the_control_kernel_runs_and_is_kept(work):
    report = report_of("probe", "paddle", "--python", PYTHON, "--keep", "kept")
    assert (report["verdict"], report["stages"]["run"]) == ("pass", "pass")
    environ = {**os.environ, "HOME": str(work)}
    shown = subprocess.check_output("sh build.sh && sh run.sh", shell=True, cwd="kept", env=environ)
    assert json.loads(shown) == [-0.5, 1.0, 3.0, 41.25]


@slow
def test_a_device_plugin_that_stops_the_import_is_named(pd, work):
    pd("""lib gone/libvendor.so "$DEP"; pd_plugin libop.so "$TWICE"
       pd_device devices/libacme.so -Wl,--no-as-needed -Lgone -lvendor""")
    (finding,) = check("libop.so", environ={"CUSTOM_DEVICE_ROOT": f"{work}/devices"})["findings"]
    assert finding["id"] == "runtime-broken"
    assert "devices/libacme.so" in finding["fix"]["text"]
    assert check("libop.so", environ={"CUSTOM_DEVICE_ROOT": ""})["verdict"] == "pass"


@slow
def test_a_device_plugins_neighbours_are_not_loaded(pd):
    pd("""pd_device build/libacme.so
       lib build/libother.so 'void abort(void); __attribute__((constructor)) void f(void) { abort(); }'""")
    report = check("build/libacme.so", "-v")
    (finding,) = report["findings"]
    assert (finding["id"], finding["fix"]["commands"]) == ("plugin-misplaced", [])
    assert "acme: 1 visible" in lines(report)


@slow
def test_a_device_wheel_for_another_release_is_not_sought_on_pypi(pd, work):
    pd("""pd_device site/paddle_custom_device/libacme.so
       mkdir site/paddle_custom_acme-3.1.0.dist-info; cd site/*.dist-info
       printf 'Name: paddle-custom-acme\\nVersion: 3.1.0\\n' > METADATA; echo pip > INSTALLER
       echo paddle_custom_device/libacme.so,, > RECORD; echo Tag: py3-none-linux_x86_64 > WHEEL""")
    root = f"{work}/site/paddle_custom_device"
    environ = {"CUSTOM_DEVICE_ROOT": root, "PYTHONPATH": f"{work}/site"}
    (finding,) = check(f"{root}/libacme.so", environ=environ)["findings"]
    assert (finding["id"], finding["severity"]) == ("framework-version-skew", "warning")
    assert finding["fix"]["commands"] == []
    assert "same release of both" in finding["fix"]["text"]


@slow
def test_scripts_are_followed(pd, work):
    pd('pd_models; pd_plugin libop.so "$TWICE"; pd_device devices/libacme.so')
    load = 'paddle.utils.cpp_extension.load_op_meta_info_and_register_op("./libop.so")'
    config = 'config = paddle.inference.Config("custom/model.json", "custom/model.pdiparams")'
    scripts = {
        f"{config}\n{load}\npaddle.inference.create_predictor(config)": [],
        f'paddle.jit.load("custom/model")\n{load}': ["op-library-not-loaded"],
        'paddle.utils.load_op_library("./libop.so")': ["api-does-not-exist"],
    }
    (home := work / "home").mkdir()
    environ = {"HOME": str(home), "XDG_CACHE_HOME": str(work / "cache")}
    for code, expected in scripts.items():
        Path("app.py").write_text(f"import paddle\n{code}\n")
        assert ids(check("app.py", environ=environ)) == expected
    assert os.listdir(home) == []
    Path("app.py").write_text(
        'import os\nos.environ["CUSTOM_DEVICE_ROOT"] = "devices"\nimport paddle'
    )
    assert ids(check("app.py", "devices/libacme.so", "--static")) == []


@slow
def test_a_snapshot_has_the_built_in_ops(pd):
    pd('pd_models; pd_plugin libop.so "$TWICE"')
    assert opdoctor("snapshot", "--python", PYTHON, "--output", "there.snapshot").returncode == 0
    shutil.copytree("plain", "odd")
    model = Path("odd/model.json")
    model.write_text(model.read_text().replace("1.pool2d", "1.pool9d"))
    expected = {
        "libop.so": [],
        "plain": [],
        "odd": ["runtime-older-than-model"],
        pdmodel("m.pdmodel", "conv2d", "novel"): ["op-library-not-loaded"],
    }
    for path, rules in expected.items():
        report = report_of("check", path, "--target", "there.snapshot")
        assert (ids(report), report["verdict"]) == (rules, "fail" if rules else "pass")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("root", "found"),
    [
        ("deployed", []),
        ("others", [("plugin-misplaced", "warning")]),
        ("not-made-yet", [("env-var-invalid", "warning")]),
        ("deployed/libacme.so", [("env-var-invalid", "error")]),
    ],
)
def test_a_snapshot_shows_whether_paddle_finds_a_device_plugin(pd, work, root, found):
    pd("pd_device built/libacme.so; cp -r built deployed; pd_device others/libother.so")
    arguments = "snapshot", "--python", PYTHON, "--output", "there.snapshot"
    assert opdoctor(*arguments, environ={"CUSTOM_DEVICE_ROOT": str(work / root)}).returncode == 0
    findings = report_of("check", "built/libacme.so", "--target", "there.snapshot")["findings"]
    assert [(each["id"], each["severity"]) for each in findings] == found
    assert not any(each["fix"]["commands"] for each in findings)  # The path here is not one there.


@slow
def test_paddles_own_libraries_pass():
    report = check("paddlepaddle")
    assert (report["verdict"], ids(report, "error", "warning")) == ("pass", [])
