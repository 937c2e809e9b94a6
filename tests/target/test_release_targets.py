"""Dating a library by the release tables: against `--target NAME==VERSION`, and as installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ids, opdoctor, report_of, wording

import opdoctor as api

MARK = "_ZN3c1019UndefinedTensorImpl10_singletonE"
ONLY_2_1_AND_2_2 = "_ZN3c104cuda9SetDeviceEi"
OLD_STRINGS = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
IN_NO_RELEASE = "_ZN3c1011from_a_forkEv"
STACK = '.section .note.GNU-stack,"",@progbits\n.data\n'


def assemble(path, source, *flags):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    command = ["cc", "-shared", "-nostdlib", "-xassembler", "-", "-xnone", "-o", path, *flags]
    subprocess.run(command, input=STACK + source, text=True, check=True)


def provider(path, *names):
    source = "".join(f".globl {name}\n{name}: .quad 0\n" for name in names)
    assemble(path, source, f"-Wl,-soname,{Path(path).name}")


def plugin(path, *names, needs="libc10.so"):
    provider(f"../sdk/{needs}", MARK)
    imports = "".join(f".quad {name}\n" for name in (MARK, *names))
    assemble(path, imports, "-Wl,--no-as-needed", f"../sdk/{needs}")
    Path(f"../sdk/{needs}").unlink()


def verdicts(*paths, targets):
    report = api.check(paths, target=targets)
    return {each.name: each.report.verdict for each in report.targets}


def test_the_table_of_plugin_against_release(work):
    plugin("libop.so", ONLY_2_1_AND_2_2)
    targets = ["torch==2.0", "torch==2.1", "torch==2.2.2", "torch==2.3", "torch==2.99", "none"]
    expected = ["fail", "pass", "pass", "fail", "incomplete", "incomplete"]
    assert list(verdicts("libop.so", targets=targets).values()) == expected
    (finding,) = api.check("libop.so", target=targets).findings
    assert finding.message == "libop.so binds only on torch 2.1 to 2.2"
    assert finding.targets == ("torch==2.0", "torch==2.3")


def test_a_pattern_and_a_companion_stand_for_releases(work):
    plugin("libop.so", ONLY_2_1_AND_2_2)
    found = verdicts("libop.so", targets=["torch==2.*", "torchvision==0.16.0"])
    passed = [name for name in found if found[name] == "pass"]
    assert passed == ["torch==2.1.2", "torch==2.2.2", "torchvision==0.16.0"]
    assert len(found) > 10


@pytest.mark.parametrize("name", [IN_NO_RELEASE, "its_own_helper"])
def test_a_name_in_no_release_is_undecided(name, work):
    plugin("libop.so", name)
    report = report_of("check", "libop.so", "--target", "torch==2.6")
    assert (report["verdict"], ids(report)) == ("incomplete", [])


@pytest.mark.parametrize(
    "target", ["torch==2.8.0.dev20250501", "torch==2.6.0+vendor", "numpy==2.0", "tensorflow==2.17"]
)
def test_a_target_that_the_tables_cannot_judge_it_on_is_undecided(target, work):
    plugin("libop.so")
    report = report_of("check", "libop.so", "--target", target)
    assert (report["verdict"], ids(report)) == ("incomplete", [])


@pytest.mark.parametrize(
    ("name", "target", "found"),
    [
        (OLD_STRINGS, "torch==2.6", []),
        (OLD_STRINGS, "torch==2.6.0+cu126", ["cxx11-abi-mismatch"]),
        (OLD_STRINGS, "torch==2.7", ["cxx11-abi-mismatch"]),
        (ONLY_2_1_AND_2_2, "torch==2.1.0+cpu", ["cpu-gpu-build-mismatch"]),
    ],
)
def test_the_builds_of_one_release_differ(name, target, found, work):
    plugin("libop.so", name)
    assert ids(report_of("check", "libop.so", "--target", target)) == found


def test_a_soname_tells_the_release(work):
    provider("../sdk/libnvinfer.so.8", "getPluginRegistry")
    assemble("libop.so", ".quad getPluginRegistry\n", "../sdk/libnvinfer.so.8")
    found = verdicts("libop.so", targets=["tensorrt==8.6", "tensorrt==10.3"])
    assert list(found.values()) == ["incomplete", "fail"]


@pytest.mark.parametrize(
    ("target", "said"), [("troch==2.6", "Did you mean torch==2.6?"), ("torch==new", "no version")]
)
def test_a_misspelt_target_is_refused(target, said, work):
    plugin("libop.so")
    done = opdoctor("check", "libop.so", "--target", target)
    assert done.returncode == 2
    assert said in done.stderr


def test_a_file_of_that_name_wins_and_a_policy_names_releases(work):
    plugin("libop.so", ONLY_2_1_AND_2_2)
    (work / "opdoctor.toml").write_text('paths = ["libop.so"]\ntargets = ["torch==2.3"]')
    assert ids(report_of("check")) == ["framework-version-skew"]
    (work / "torch==2.3").write_text("no snapshot")
    assert "is none of these" in opdoctor("check").stderr


@pytest.fixture
def installed(work):
    """Checks a file beside a torch that has only its version and one name."""

    def check(path, version):
        provider("site/torch/lib/libc10.so", MARK)
        assemble("site/torch/lib/libtorch_python.so", "", "-Wl,--no-as-needed,-rpath,$ORIGIN",
                 "site/torch/lib/libc10.so")  # fmt: skip
        (work / "site/torch/__init__.py").touch()
        cuda = "" if "+cpu" in version else "cuda = '12.6'"
        (work / "site/torch/version.py").write_text(f"__version__ = '{version}'\n{cuda}")
        arguments = ("check", path, "--static", "--python", sys.executable)
        report = report_of(*arguments, environ={"PYTHONPATH": str(work / "site")})
        return [each for each in report["findings"] if each["severity"] != "note"]

    return check


def wheel(name, version, *requirements, tag="manylinux_2_28_x86_64"):
    info = Path(f"site/{name}-{version}.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text("".join(f"Requires-Dist: {each}\n" for each in requirements))
    (info / "RECORD").write_text(f"{name}/libop.so,,\n")
    (info / "WHEEL").write_text(f"Tag: py3-none-{tag}\n")
    (info / "INSTALLER").write_text("pip\n")
    plugin(f"site/{name}/libop.so", ONLY_2_1_AND_2_2)
    return f"site/{name}/libop.so"


def test_a_bare_library_is_dated_and_its_author_rebuilds(installed):
    plugin("build/libop.so", ONLY_2_1_AND_2_2)
    (finding,) = installed("build/libop.so", "2.7.1")
    assert (
        finding["message"]
        == "libop.so was built for torch 2.1 to 2.2, and torch 2.7.1 is installed"
    )
    assert (finding["confidence"], finding["fix"]["commands"]) == ("confirmed", [])
    assert finding["fix"]["text"].startswith("Rebuild")
    shown = opdoctor("check", "build/libop.so", "--target", "none", "-v").stdout
    assert "framework: binds on torch 2.1 to 2.2" in shown


def test_a_name_in_no_release_dates_nothing(installed):
    plugin("build/libop.so", ONLY_2_1_AND_2_2, IN_NO_RELEASE)
    assert "binds on" not in wording(installed("build/libop.so", "2.7.1")[0])


@pytest.mark.parametrize(
    ("name", "tag", "arguments"),
    [
        ("torchvision", "manylinux1_x86_64", "install torchvision==0.22.1"),
        ("acme", "manylinux1_x86_64", "install torch==2.2.2"),
        ("acme", "linux_x86_64", "--no-build-isolation --no-binary acme acme==0.16.0"),
    ],
)
def test_a_wheels_user_installs(name, tag, arguments, installed):
    (finding,) = installed(wheel(name, "0.16.0", tag=tag), "2.7.1+cu126")
    (command,) = finding["fix"]["commands"]
    assert command.endswith(arguments)


def test_the_framework_is_not_moved_from_under_another_package(installed):
    wheel("other", "1.0", "torch>=2.7")
    (finding,) = installed(wheel("acme", "1.0"), "2.7.1+cu126")
    assert finding["fix"]["commands"] == []
    assert "other 1.0 needs torch>=2.7" in finding["fix"]["text"]


def test_a_library_of_no_framework_opens_no_table(work):
    provider("libplain.so", "f")
    code = "import sys, opdoctor; opdoctor.check('libplain.so', static=True); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "knowledge.libraries" in modules
    assert "knowledge.releases" not in modules


def test_a_model_against_releases_of_onnx_runtime(work):
    import onnx

    ends = [[onnx.helper.make_tensor_value_info(name, 1, [1])] for name in "xy"]
    graph = onnx.helper.make_graph([onnx.helper.make_node("Relu", ["x"], ["y"])], "g", *ends)
    opsets = [onnx.helper.make_opsetid("", 17)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), "m.onnx")
    (finding,) = report_of("check", "m.onnx", "--target", "onnxruntime==1.17")["findings"]
    assert finding["id"] == "runtime-older-than-model"
    assert "onnxruntime 1.18.1" in finding["fix"]["text"]
    assert ids(report_of("check", "m.onnx", "--target", "onnxruntime==1.18")) == []


def test_the_gpu_wheel_of_onnx_runtime_for_this_cudnn(work):
    needed = ["../sdk/libcudnn.so.9", "../sdk/libcudart.so.12"]
    for each in (*needed, "toolkit/libcudnn.so.8", "toolkit/libcudart.so.11.0"):
        provider(each)
    path = "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    assemble(f"site/{path}", "", "-Wl,--no-as-needed", *needed)
    shutil.rmtree("../sdk")
    (info := work / "site/onnxruntime_gpu-1.19.2.dist-info").mkdir()
    (info / "RECORD").write_text(f"{path},,\n")
    environ = {"LD_LIBRARY_PATH": str(work / "toolkit"), "PYTHONPATH": str(work / "site")}
    finding = report_of("check", f"site/{path}", "--static", environ=environ)["findings"][0]
    assert "onnxruntime-gpu 1.19.2 is built for CUDA 12 and cuDNN 9" in finding["evidence"]
    assert finding["fix"]["commands"][0].endswith("install onnxruntime-gpu==1.18.1")


def test_the_same_file_is_not_installed_again(installed):
    (finding,) = installed(wheel("torchvision", "0.22.1"), "2.7.1+cu126")
    assert finding["fix"]["commands"] == []
