"""The faults that lie between installed packages."""

import json

import pytest
from support import ids, report_of

GPU = {"module": "onnxruntime", "native": 900}
AGAIN = "install --force-reinstall --no-deps"


def test_a_plain_build_over_the_gpu_one(env):
    env.install("onnxruntime-gpu", "1.22.0", **GPU)
    env.install("onnxruntime", "1.20.1", native=1)
    assert (
        ids(env.report(), "error")
        == ids(env.report("check", "onnxruntime"))
        == ["shadowed-library"]
    )
    assert env.plan() == [
        "uninstall -y onnxruntime onnxruntime-gpu",
        "install onnxruntime-gpu==1.22.0",
    ]


def test_a_wheel_from_a_file_is_uninstalled_only_if_that_file_is_there(env, work):
    env.install("onnxruntime-gpu", "1.22.0", **GPU)
    origin = {"url": (work / "for jetson.whl").as_uri(), "archive_info": {}}
    (env.site / "onnxruntime_gpu-1.22.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    env.install("onnxruntime", "1.20.1", native=1)
    assert env.plan() == []
    (work / "for jetson.whl").touch()
    assert env.plan()[1] == f"install '{work}/for jetson.whl'"


def test_the_variant_comes_back_in_the_release_that_others_need(env):
    env.install("onnxruntime-gpu", "1.22.0", **GPU)
    env.install("onnxruntime", "1.20.1", native=1)
    env.install("app", "1.0", "onnxruntime<1.21")
    assert env.plan()[1].startswith("install onnxruntime-gpu==1.20.")


@pytest.mark.parametrize("mode", [[], ["--static"]])
def test_a_library_that_the_other_release_left_is_no_error(mode, env, sh):
    env.install("onnxruntime", "1.22.0", native=1)
    env.install("onnxruntime-gpu", "1.20.1", **GPU)
    sh(f"lib {env.site}/onnxruntime/libstray.so 'int gone(void); int f(void) {{ return gone(); }}'")
    assert ids(env.report(*mode), "error", "warning") == ["shadowed-library"]
    assert ids(env.report(*mode), "error") == []


def test_the_gpu_build_over_the_plain_one_works(env):
    env.install("onnxruntime", "1.22.0", native=1)
    env.install("onnxruntime-gpu", "1.22.0", **GPU)
    report = env.report()
    assert (report["verdict"], ids(report, "warning")) == ("pass", ["shadowed-library"])
    assert env.report("env")["verdict"] == "incomplete"


def test_uninstalling_one_of_them_takes_the_others_files(env):
    env.install("onnxruntime-gpu", "1.22.0", **GPU)
    env.install("onnxruntime", "1.20.1", native=1)
    env.uninstall("onnxruntime")
    assert ids(env.report("check", "onnxruntime-gpu")) == ["installed-files-missing"]
    assert env.plan() == [f"{AGAIN} onnxruntime-gpu==1.22.0"]


@pytest.mark.parametrize(("code", "severity"), [("", "warning"), ("import base.version", "error")])
def test_a_lost_file_of_a_requirement(code, severity, env):
    env.install("base", "1.0")
    env.install("onnxruntime", "1.20.1", "base", native=1, code=code)
    (env.site / "base/version.py").unlink()
    assert ids(env.report(), severity) == ["installed-files-missing"]
    assert env.plan() == [f"{AGAIN} base==1.0"]


def test_a_requirements_library_that_a_stranger_overwrote(env):
    env.install("blas-cu12", "2.0", module="blas", native=9)
    env.install("blas-cu11", "1.0", module="blas", native=1)
    code = "import blas; assert blas.__version__ == '2.0', 'libother.so: undefined symbol'"
    env.install("onnxruntime", "1.20.1", "blas-cu12", native=1, code=code)
    assert ids(env.report(), "error") == ["shadowed-library"]
    assert env.plan() == [f"{AGAIN} blas-cu12==2.0"]


def test_the_tagged_build_is_reinstalled_from_its_index(env):
    env.install("torch", "2.7.1+cpu", native=1)
    (env.site / "torch/libnative.so").unlink()
    index = "--index-url https://download.pytorch.org/whl/cpu"
    assert env.plan("--static") == [f"{AGAIN} {index} torch==2.7.1+cpu"]


def test_a_cpu_companion_beside_a_gpu_framework(env):
    env.install("torch", "2.7.1+cu118", native=1)
    env.install("torchvision", "0.22.1+cpu", "torch==2.7.1", native=1)
    assert ids(env.report("--static"), "warning") == ["cpu-gpu-build-mismatch"]
    index = "--index-url https://download.pytorch.org/whl/cu118"
    assert env.plan("--static") == [f"{AGAIN} {index} torchvision==0.22.1"]


def test_pip_over_conda(env):
    env.by_conda("onnxruntime", "onnxruntime", "1.16.3", native=1)
    assert env.report()["findings"] == []
    env.uninstall("onnxruntime")
    env.install("onnxruntime", "1.20.1", native=1)
    assert ids(env.report(), "warning") == ["shadowed-library"]
    removal, restoring = env.plan()
    assert removal == "uninstall -y onnxruntime"
    assert restoring.endswith(
        f"install -y -p {env.folder} --force-reinstall -c conda-forge onnxruntime=1.16.3=cpu_0"
    )


def test_a_copy_on_pythonpath(env, work):
    env.install("base", "1.0")
    env.install("base", "2.0", into=work / "extra")
    code = "import base; assert base.__version__ == '1.0', 'base is too new'"
    env.install("onnxruntime", "1.20.1", "base<2", native=1, code=code)
    assert env.plan(PYTHONPATH=f"{work}/extra:/kept") == ["export PYTHONPATH=/kept"]


def test_the_users_site_hides_the_environment(env, work):
    # As in a conda environment, whose Python is no virtual one.
    (env.site / "user.pth").write_text(
        f"import sys; sys.path.insert(1, '{work}/user/site-packages')"
    )
    env.install("onnxruntime", "1.20.1", native=1)
    env.install("onnxruntime", "1.15.1", native=1, into=work / "user/site-packages")
    (finding,) = env.report()["findings"]
    assert (finding["severity"], "user's site" in finding["message"]) == ("warning", True)
    assert env.plan() == ["uninstall -y onnxruntime"]


def test_a_library_on_the_library_path_that_the_runtime_does_not_bind_on(env, sh, work):
    env.install(
        "torch",
        "2.7.1",
        code="import ctypes; ctypes.CDLL(__path__[0] + '/lib/libtorch_global_deps.so')",
    )
    sh(f"""lib old/libjit.so "$ALONE"; lib {env.site}/jit/libjit.so 'int jit(void) {{ return 1; }}'
    lib {env.site}/torch/lib/libtorch_global_deps.so 'int jit(void); int f(void) {{ return jit(); }}' \\
      -L{env.site}/jit -ljit -Wl,--enable-new-dtags,-rpath,{env.site}/jit""")
    assert env.report()["verdict"] == "pass"
    assert env.report(LD_LIBRARY_PATH=f"{work}/old")["verdict"] == "fail"


def test_a_hidden_copy_is_not_uncovered_if_that_breaks_another_package(env, work):
    (env.site / "user.pth").write_text(
        f"import sys; sys.path.insert(1, '{work}/user/site-packages')"
    )
    env.install("base", "1.0")
    env.install("base", "2.0", into=work / "user/site-packages")
    env.install("app", "1.0", "base>=2")
    env.install("onnxruntime", "1.20.1", "base", native=1, code="from base import old")
    plan = env.report("check", "onnxruntime")["plan"]
    assert (plan["commands"], "app 1.0 needs base>=2" in plan["text"]) == ([], True)


@pytest.mark.parametrize("flags", [(), ("--static",)])
def test_an_environment_behind_a_link_is_judged_as_the_real_one(env, sh, work, flags):
    env.install("onnxruntime", "1.20.1", native=1)
    code = "import ctypes\nfor each in ('libbase.so', 'libops.so'): ctypes.CDLL(f'{__path__[0]}/{each}')"
    env.install("acme", "1.0", "onnxruntime", native=1, code=code)
    env.install("acme", "0.9", into=work / "other")
    (env.site / "other.pth").write_text(f"{work}/other\n")
    sh(f"""cd {env.site}/acme; lib libbase.so 'int base(void) {{ return 1; }}' -Wl,-soname,libbase.so
    lib libops.so 'int base(void); int op(void) {{ return base(); }}' -L. -lbase""")
    with (env.site / "acme-1.0.dist-info/RECORD").open("a") as record:
        record.write("acme/libbase.so,,\nacme/libops.so,,\n")
    (work / "link").symlink_to(env.folder)
    package = work / "link" / env.site.relative_to(env.folder) / "acme"
    report = report_of("check", package, "--python", work / "link/bin/python", *flags)
    assert (report["verdict"], ids(report, "error", "warning")) == ("pass", [])
