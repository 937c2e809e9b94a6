"""`opdoctor explain` with the release tables: dating a symbol, and advice for its reader."""

import subprocess
import sys

import pytest
from support import wording

from opdoctor import explain
from opdoctor.text import LANGUAGES, say
from opdoctor_checks.inputs.logs.messages import advice_for, runtimes
from opdoctor_checks.inputs.logs.stated import Stated
from opdoctor_checks.inputs.logs.with_files import faults_in_output

SITE = "/env/lib/python3.10/site-packages"
SET_DEVICE = "undefined symbol: _ZN3c104cuda9SetDeviceEi"
OLD_ERROR = "undefined symbol: _ZN3c105ErrorC2ENS_14SourceLocationESs"
NO_NMS = "RuntimeError: operator torchvision::nms does not exist"
PIP = "python -m pip install"


def first(log):
    return explain(log).to_dict()["findings"][0]


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("Successfully installed numpy-1.26.4 torch-2.5.1 torchvision-0.20.1", "2.5.1"),
        ("torch         2.7.1+cu118\ntorchaudio    2.5.1", "2.7.1+cu118"),
        ("PyTorch version: 2.1.0a0+32f93b1", "2.1.0a0+32f93b1"),
        ("[pip3] torch==2.3.0\n[pip3] pytorch-lightning==1.9.0", "2.3.0"),
        ("Name: torch\nVersion: 1.13.1", "1.13.1"),
        ("Requirement already satisfied: torch>=1.8 in ./lib (from acme) (2.2.2)", "2.2.2"),
        (f"{SITE}/torch-1.12.0.dist-info/RECORD", "1.12.0"),
        ("/conda/pkgs/pytorch-1.7.1-py3.8_cuda11.0.221_cudnn8.0.5_0/lib", "1.7.1"),
        ("Downloading torch-2.4.0-cp310-cp310-manylinux1_x86_64.whl", "2.4.0"),
        ("acme 1.0 requires torch==2.1.2, but you have torch 2.4.0 which is", "2.4.0"),
        ("built for:\n  PyTorch 2.1.2+cu121 with CUDA 1201 (you have 2.0.1+cu118)", "2.0.1+cu118"),
        ("I use torch 2.1, that is torch==2.1.2", "2.1.2"),
        ("- torch: 2.1.2+cpu -> 2.2.1+cpu", "2.2.1+cpu"),
        ("pytorch   1.13.1-py3.9_cpu_0 --> 2.0.1-py3.9_cpu_0", "2.0.1"),
        ("Bump torch from 2.3.0 to 2.4.1", "2.4.1"),
        ("acme 1.0 requires torch==2.1.2", None),
        ("torch 2.1.2 works and torch 2.2.0 fails", None),
        ("pip install -f https://data.pyg.org/whl/torch-2.1.0+cu121.html", None),
        ("functorch==0.2.1 torchvision==0.17.2", None),
    ],
)
def test_the_installed_version_is_told_from_others(text, version):
    assert Stated(text).version("torch") == version


def test_a_symbol_is_dated():
    assert "exists only in torch 2.1 to 2.2" in wording(first(f"/w/libop.so: {SET_DEVICE}"))


@pytest.mark.parametrize(
    ("installed", "error", "rule"),
    [
        ("2.4.0", SET_DEVICE, "framework-version-skew"),
        ("2.1.2", SET_DEVICE, "missing-link-library"),
        ("2.1.2+cpu", SET_DEVICE, "cpu-gpu-build-mismatch"),
        ("99.0.0", SET_DEVICE, "framework-version-skew"),
        ("2.7.1", OLD_ERROR, "cxx11-abi-mismatch"),
        (
            "2.7.1",
            "undefined symbol: _ZN5torch3jit17parseSchemaOrNameERKSs",
            "framework-version-skew",
        ),
    ],
)
def test_the_stated_release_chooses_the_cause(installed, error, rule):
    assert first(f"torch=={installed}\nOSError: /w/libop.so: {error}")["id"] == rule


@pytest.mark.parametrize(
    ("log", "command"),
    [
        (f"torch==2.5.1\n{NO_NMS}", f"{PIP} torchvision==0.20.1"),
        (NO_NMS, f'{PIP} --upgrade torchvision "torch==$('),
        (
            f"torch 2.7.1+cu118\n{SITE}/torchaudio/lib/a.so: {OLD_ERROR}",
            "whl/cu118 torchaudio==2.7.1",
        ),
        (f"{SITE}/flash_attn_2_cuda.so: {SET_DEVICE}", "--no-binary flash-attn flash-attn"),
        (
            f"torch==2.4.0 mmcv==2.2.0\n{SITE}/mmcv/_ext.so: {SET_DEVICE}",
            "dist/cu121/torch2.4/index.html",
        ),
        (f"{SITE}/acme_cuda.so: {SET_DEVICE}", f"{PIP} torch==2.2.2"),
        (f"/src/vllm/vllm/_C.abi3.so: {OLD_ERROR}", "--no-build-isolation --no-deps -e ."),
        (f"/w/libop.so: {SET_DEVICE}", "opdoctor check /w/libop.so"),
        ("Unsupported model IR version: 10, max supported", "'onnxruntime>=1.18'"),
        ("onnxruntime-gpu 1.10\nUnsupported version '16' in custom op", "'onnxruntime-gpu>=1.16'"),
        ("getPluginCreator could not find plugin: LayerNormalization version", "'tensorrt>=8.6'"),
        ("libopenvino.so.2450: cannot open shared object file", "openvino==2024.5.0"),
        (
            "with CUDA capability sm_120 is not compatible with the current PyTorch installation",
            "whl/cu128",
        ),
        ("libcudnn_ops.so.9: cannot open shared object file", "'nvidia-cudnn-cu12==9.*'"),
        (
            'File "train.py", line 1, in <module>\nlibdep.so: cannot open shared object file',
            "opdoctor run -- python train.py",
        ),
    ],
)
def test_the_command_fits_the_reader(log, command):
    commands = "\n".join(first(log)["fix"]["commands"])
    assert command in commands
    assert "YOUR_" not in commands


def test_a_name_that_is_not_the_frameworks_moves_no_package():
    fix = first(f"torch==2.5.1\n{SITE}/torch_npu/lib/a.so: undefined symbol: _ZN3atb4InitEv")["fix"]
    assert "CANN" in fix["text"]
    assert not any(PIP in each for each in fix["commands"])


def test_a_traced_command_is_not_told_to_trace_itself():
    output = "AttributeError: '_OpNamespace' 'acme' object has no attribute 'twice'"
    assert first(output)["fix"]["commands"] == ["opdoctor run -- YOUR_COMMAND"]
    (fault,) = faults_in_output(output, say("the-log"))
    assert fault.proposal.fix.commands == ()


def test_all_advice_has_both_languages():
    for advice in {each for runtime in runtimes() for each in advice_for(runtime)}:
        assert set(advice.fix) == set(LANGUAGES)


def test_a_log_that_needs_no_table_opens_none():
    script = (
        "import sys, opdoctor\n"
        "assert opdoctor.explain('/w/libop.so: undefined symbol: _Z6helperi').findings\n"
        "assert 'opdoctor_checks.knowledge.releases.records' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("frame", "is_blamed"), [("_ops", True), ("__init__", False)])
def test_a_package_is_blamed_only_for_what_it_asked_the_framework_to_load(frame, is_blamed):
    log = (
        f'torch==2.5.1\n  File "{SITE}/torchaudio/__init__.py", line 1, in <module>\n'
        f'  File "{SITE}/torch/{frame}.py", line 2, in load\n'
        "OSError: [WinError 127] The specified procedure could not be found"
    )
    assert (first(log)["fix"]["commands"] == [f"{PIP} torchaudio==2.5.1"]) == is_blamed


def commands(log):
    return first(log)["fix"]["commands"]


def test_a_gpu_only_wheel_beside_a_cpu_framework_moves_the_framework():
    log = (
        "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions. xFormers was built for:\n"
        "    PyTorch 2.3.1+cu121 with CUDA 1201 (you have 2.3.1+cpu)\n"
    )
    for machine in ("", "PS C:\\work> python app.py\n"):
        assert first(machine + log)["id"] == "cpu-gpu-build-mismatch"
        assert commands(machine + log)[0].endswith(" torch==2.3.1+cu121")


def test_a_package_that_was_renamed_is_never_moved_to_its_newest_release():
    error = "ModuleNotFoundError: No module named 'mmcv._ext'"
    assert commands(error) == ["python -m pip show mmcv mmcv-full"]
    assert commands(f"MMCV: 1.6.2\n{error}")[0].endswith(" mmcv-full==1.6.2")
    assert commands(f"MMCV: 2.0.1\n{error}")[0].endswith(" mmcv==2.0.1")


@pytest.mark.parametrize(("start", "is_checkout"), [("", False), (".../", False), ("/w/", True)])
def test_a_shortened_path_is_no_source_folder(start, is_checkout):
    advice = wording(first(f"ImportError: {start}torchaudio/lib/libtorchaudio.so: {SET_DEVICE}"))
    assert ("source folder" in advice) == is_checkout


def test_pip_is_not_advised_to_a_program_in_another_language():
    error = (
        "The requested API version [20] is not available, only API versions [1, 17] are supported"
    )
    assert commands(error) == [f"{PIP} 'onnxruntime>=1.20'"]
    assert PIP not in wording(first(f"{error}\n\tat app.Main.main(Main.java:7)"))


@pytest.mark.parametrize("error", ["cannot import name '_C'", "No module named 'roi_align_cuda'"])
def test_a_compiled_module_is_not_taken_for_a_distribution(error):
    assert "pip show" not in wording(first(f"ImportError: {error}"))


@pytest.mark.parametrize("end", ["", ": cannot open shared object file: No such file or directory"])
def test_the_library_that_is_missing_is_told_from_the_one_that_needs_it(end):
    found = first(f"Unable to open library: libnvinfer_plugin.so.8 due to libcudnn.so.8{end}")
    assert found["subject"] == "libcudnn.so.8"
    assert "is not in the log" not in wording(found)


def test_an_error_that_was_cut_short_is_still_read():
    assert (
        first("ImportError: DLL load failed while importing _ops")["id"] == "dependency-not-found"
    )
    log = (
        "[I] [TRT] No importer registered for op: GridSample. Attempting to import as plugin.\n"
        "[E] [TRT] ModelImporter.cpp:726: While parsing node number 3 [GridSample -> 'y']:\n"
    )
    assert "8.5" in wording(first(log))
