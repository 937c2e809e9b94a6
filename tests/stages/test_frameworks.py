"""TensorFlow and PyTorch, each on its real wheel: what the gallery's fault and fix do not show."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ids, opdoctor, report_of, wording

from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS, load_case

pytestmark = pytest.mark.runtime

PYTHONS = {
    "tensorflow": RUNTIME_ENVIRONMENTS / "tensorflow/bin/python",
    "pytorch": RUNTIME_ENVIRONMENTS / "torch/bin/python",
}
MODULES = {"tensorflow": "tensorflow", "pytorch": "torch"}
HEALTHY = {
    "tensorflow": 'helpers_of tensorflow; tf_plugin libop.so "$DEFINE $KERNEL $GPU_KERNEL"',
    "pytorch": 'helpers_of pytorch; torch_plugin libop.so "$DEFINE $KERNEL"',
}
slow = pytest.mark.slow
both = pytest.mark.parametrize("backend", PYTHONS)


def check(backend, *arguments, environ=None):
    return report_of("check", *arguments, "--python", PYTHONS[backend], environ=environ)


def details(report):
    return "\n".join(line for each in report["details"] for line in (each["title"], *each["lines"]))


def package(backend):
    return next(PYTHONS[backend].parent.parent.glob(f"lib/*/site-packages/{MODULES[backend]}"))


def on_import(work, backend, statement):
    """Variables with which the framework's import runs a statement first."""
    (work / "hook").mkdir()
    (work / "hook/sitecustomize.py").write_text(
        "import sys\n"
        "def hook(event, arguments):\n"
        f"    if event == 'exec' and arguments[0].co_filename.endswith('-packages/{MODULES[backend]}/__init__.py'):\n"
        f"        {statement}\n"
        "sys.addaudithook(hook)\n"
    )
    return {"PYTHONPATH": str(work / "hook")}


@pytest.mark.parametrize(
    ("backend", "listed"),
    [
        ("tensorflow", ["PassThrough(x: T) -> (y: T)", "device='GPU'; T in [DT_FLOAT]"]),
        (
            "pytorch",
            [
                "acme::twice(Tensor x) -> Tensor",
                "dispatch keys: CPU",
                "lacks them for: autograd, torch.compile",
            ],
        ),
    ],
)
def test_a_healthy_plugin_is_listed_with_one_import(backend, listed, sh, work):
    sh(HEALTHY[backend])
    environ = on_import(work, backend, f"open({str(work / 'imports')!r}, 'a').write('x')")
    report = check(backend, "libop.so", environ=environ)
    notes = ["framework-not-imported-first"] * (backend == "pytorch")
    assert (report["verdict"], ids(report)) == ("pass", notes)
    assert (work / "imports").read_text() == "x"
    assert [each["backend"] for each in report["target"]["runtimes"]] == [backend]
    for text in [*listed, "compiler: GCC", "(_GLIBCXX_USE_CXX11_ABI): 1; installed: 1"]:
        assert text in details(report)


@both
def test_a_framework_that_does_not_import_is_blamed_with_its_cause(backend, sh, work):
    sh(HEALTHY[backend])
    environ = on_import(work, backend, "import ctypes; ctypes.CDLL('libgone.so.1')")
    for command in (["check", "libop.so"], ["probe", backend]):
        report = report_of(
            *command, "--python", PYTHONS[backend], environ=environ | {"CXX": "false"}
        )
        assert ids(report, "error") == ["runtime-broken"]
        assert "libgone.so.1" in wording(report["findings"][0])
        assert "dependency-not-found" in wording(report["findings"][0])
        assert report["target"]["runtimes"][0]["version"].startswith("2.")
    assert check(backend, "libop.so", "--static", environ=environ)["verdict"] == "pass"


@both
def test_the_control_kernel_runs_and_is_left_as_an_example(backend, work):
    report = report_of("probe", "--python", PYTHONS[backend], "--keep", "kept")
    assert set(report["stages"].values()) == {"pass"}
    assert sorted(os.listdir("kept")) == ["build.sh", "control.cpp", "example.py", "run.sh"]


@slow
@both
def test_the_example_builds_and_runs(backend, work):
    report_of("probe", backend, "--python", PYTHONS[backend], "--keep", "a folder")
    subprocess.run(["a folder/build.sh"], check=True)
    assert subprocess.check_output(["a folder/run.sh"], text=True) == "[-0.5, 1.0, 3.0, 41.25]\n"


def test_keep_overwrites_nothing(work):
    (work / "notes.txt").write_text("mine")
    done = opdoctor("probe", "--keep", ".")
    assert (done.returncode, os.listdir(work)) == (2, ["notes.txt"])
    assert "is not empty" in done.stderr


@both
def test_a_broken_compiler_is_not_the_framework(backend):
    report = report_of("probe", backend, "--python", PYTHONS[backend], environ={"CXX": "false"})
    assert ids(report) == ["toolchain-broken"]


@both
def test_without_the_framework_the_verdict_is_incomplete(backend, sh):
    sh(HEALTHY[backend])
    report = report_of("check", "libop.so")
    assert (report["verdict"], ids(report)) == ("incomplete", ["runtime-not-found"])


def test_a_plugin_may_bring_its_own_libtorch(sh):
    sh(HEALTHY["pytorch"] + '; patchelf --set-rpath "$TORCH/lib" libop.so')
    report = report_of("check", "libop.so", "--python", sys.executable)
    assert (report["verdict"], report["stages"]["load"]) == ("pass", "pass")


@slow
@pytest.mark.parametrize("compiler", ["c++", "nvcc"])
@pytest.mark.parametrize("fix", [0, 1, 2, 3])
def test_each_fix_for_an_in_class_specialization_works(fix, compiler, work, store):
    case = load_case("tensorflow/in-class-specialization")
    gpu_compiler = {"c++": "c++ -fPIC", "nvcc": '"$CUDA/bin/nvcc" -x cu -Xcompiler -fPIC'}[compiler]
    script = f"""helpers_of gpu
        tf_object op.o "$(cat "$SRC/augment_op.cc")" -I"$SRC" -DFIX={fix if fix == 3 else 0}
        {gpu_compiler} -DFIX={fix} -c "$SRC/augment.cu.cc" -o gpu.o
        cuda_lib libop.so op.o gpu.o "${{TF_LINK[@]}}" && rm op.o gpu.o"""
    case.shell(script, "broken", work, store).check_returncode()
    assert ids(check("tensorflow", "libop.so", "--static"), "error") == [
        "template-not-instantiated"
    ] * (fix == 0)
    assert (case.shell(case.spec["use"], "broken", work, store).returncode == 0) == (fix != 0)


@pytest.mark.parametrize(
    "model", ["saved", "saved/saved_model.pb", "graph.pb", "graph.pbtxt", "called.pb", "renamed"]
)
def test_every_form_of_a_graph_names_its_custom_op(model, sh):
    sh("helpers_of tensorflow; tf_models; cp graph.pb renamed")
    report = check("tensorflow", model, "--static")
    assert report["verdict"] == "fail"
    assert [(each["id"], each["subject"]) for each in report["findings"]] == [
        ("op-library-not-loaded", "PassThrough")
    ]


@pytest.mark.parametrize(
    ("backend", "model"),
    [
        ("tensorflow", "graph.pb"),
        ("tensorflow", "saved/saved_model.pb"),
        ("pytorch", "model.pt"),
        ("pytorch", "model.pt2"),
    ],
)
@pytest.mark.parametrize(
    "damage",
    ["truncate -s -30", "truncate -s 0", "echo 'version https://git-lfs.github.com/spec/v1' >"],
)
def test_a_damaged_model_is_a_finding(backend, model, damage, sh):
    sh(
        f"helpers_of {backend}; {'tf' if backend == 'tensorflow' else 'torch'}_models; {damage} {model}"
    )
    assert ids(check(backend, model, "--static")) == ["corrupt-or-placeholder-file"]


def test_a_checkpoint_names_no_ops_and_text_is_no_call(work):
    for name, members in (
        ("weights.pth", {}),
        ("script.pt", {"m/code/__torch__.py": 'x = "ops.acme.f(1)"\nops.aten.relu(x)'}),
    ):
        with zipfile.ZipFile(name, "w") as archive:
            for member, text in {"m/data.pkl": "", **members}.items():
                archive.writestr(member, text)
        assert ids(check("pytorch", name, "--static")) == []


def test_another_frameworks_model_in_a_folder_is_not_judged(sh):
    sh("helpers_of pytorch; torch_models; ort_plugin libop.so")
    assert report_of("check", ".", "--python", sys.executable)["verdict"] == "pass"


@pytest.mark.parametrize(
    "name", ["acme::twice", "acme.twice", "acme:twice", "torch.ops.acme.twice.default", "twice"]
)
@slow
def test_every_spelling_of_an_expected_op(name, sh):
    sh(HEALTHY["pytorch"])
    assert check("pytorch", "libop.so", "--expect-op", name)["stages"]["model"] == "pass"


@slow
@both
def test_no_error_on_the_frameworks_own_libraries(backend):
    folder = package(backend)
    report = check(backend, folder)
    assert ids(report, "error") == []
    assert report["stages"]["file"] == "pass"


@pytest.mark.parametrize(
    "name",
    [
        "libtorchbind_test.so",
        *(
            pytest.param(each, marks=slow)
            for each in (
                "libaoti_custom_ops.so",
                "libjitbackend_test.so",
                "libtorch_global_deps.so",
                "libtorch_python.so",
                "libtorch_cpu.so",
            )
        ),
    ],
)
def test_the_libraries_that_torch_ships_pass(name):
    report = check("pytorch", package("pytorch") / "lib" / name)
    assert (report["verdict"], ids(report, "error", "warning")) == ("pass", [])


def real_wheel(name):
    return next((RUNTIME_ENVIRONMENTS / "wheels").glob(f"{name}-*.whl"))


@pytest.mark.parametrize("form", ["wheel", "import", "library"])
def test_cuda_torchvision_beside_a_cpu_torch(form, work):
    shutil.unpack_archive(real_wheel("torchvision-0.28.0"), "site", "zip")
    given = {
        "wheel": [real_wheel("torchvision-0.28.0")],
        "import": ["--import", "torchvision"],
        "library": ["site/torchvision/_C.so", "--static"],
    }
    report = check("pytorch", *given[form], environ={"PYTHONPATH": str(work / "site")})
    assert ids(report, "error") == ["cpu-gpu-build-mismatch"]
    assert "0.28.0+cu130" in wording(report["findings"][0])
    assert "/opdoctor-" not in wording(report["findings"][0])


@slow
@pytest.mark.parametrize(
    ("backend", "wheel", "errors", "says"),
    [
        (
            "pytorch",
            "torchvision-0.24.1",
            ["cpu-gpu-build-mismatch", "framework-version-skew"],
            "torch==2.9.1",
        ),
        ("pytorch", "torchaudio-2.11.0", ["cpu-gpu-build-mismatch"], "CPU build"),
        ("pytorch", "torchtext-0.18.0", ["framework-version-skew"], "torch>=2.3.0"),
        ("tensorflow", "tensorflow_text-2.19.0", ["framework-version-skew"], "tensorflow-text==2."),
        (
            "tensorflow",
            "tensorflow_addons-0.23.0",
            ["framework-version-skew", "cpu-gpu-build-mismatch"],
            "under an extra",
        ),
    ],
)
def test_a_prebuilt_wheel_gets_a_release_and_no_flag(backend, wheel, errors, says):
    report = check(backend, real_wheel(wheel))
    assert ids(report, "error") == errors
    assert says in wording(report["findings"][0])
    assert not any("-D_GLIBCXX" in each["fix"]["text"] for each in report["findings"])


def test_a_c_prefix_is_the_frameworks_only_in_a_released_wheel(sh):
    sh("""helpers_of pytorch; helpers_of packages
    object op.o 'extern "C" int torch_launch_add(); int op() { return torch_launch_add(); }'
    torch_link tree/acme/libop.so op.o -Wl,--no-as-needed "${TORCH_LINK[@]}"; rm op.o""")
    assert ids(check("pytorch", "tree/acme/libop.so", "--static"), "error") == ["undefined-symbol"]
    sh('helpers_of packages; wheel tree $ANY_PYTHON; "$PYTHON" -m zipfile -e ./*.whl tree')
    assert ids(check("pytorch", "tree/acme/libop.so", "--static"), "error") == [
        "framework-version-skew"
    ]
