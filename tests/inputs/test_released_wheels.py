"""Small likenesses of what published packages showed; tests/real_packages has the packages."""

from support import ids, report_of, wording

from opdoctor_checks.stages.symbols import causes

PACKAGE = "helpers_of packages; project tree pass; rm tree/setup.py\n"
WHEEL = "acme-1.0-py3-none-linux_x86_64.whl"
OPENS = "import ctypes; ctypes.CDLL(__path__[0] + '/libop.so')\n"


def test_a_neighbour_may_hold_the_rest_of_a_class(sh):
    sh("""cxxlib liblog.so 'struct Acme { void log(int); }; void Acme::log(int) {}'
          cxxlib libop.so 'struct Acme { Acme(); void log(int); }; Acme::Acme() { log(1); }'""")
    judged = ("check", "libop.so", "--target", "none")
    assert ids(report_of(*judged), "error") == []
    sh("rm liblog.so")
    assert ids(report_of(*judged), "error") == ["source-left-out"]


def test_a_name_that_the_framework_stopped_exporting_is_another_release(sh, work):
    sh(f"""{PACKAGE}
        lib site-packages/frame/libframe.so "$DEP"
        lib tree/acme/libop.so "$USES_DEP" site-packages/frame/libframe.so "$(runpath "$PWD/site-packages/frame")"
        lib site-packages/frame/libframe.so "$DEP" -fvisibility=hidden
        wheel tree $ANY_PYTHON""")
    report = report_of("check", WHEEL, "--static", environ={"PYTHONPATH": f"{work}/site-packages"})
    assert ids(report) == ["framework-version-skew"]


def test_the_imports_of_a_wheel_that_lacks_a_library_are_not_compared(sh, monkeypatch):
    sh(f"""{PACKAGE}
        lib libdep.so "$DEP"; lib tree/acme/libop.so "$USES_DEP" libdep.so; rm libdep.so
        wheel tree $ANY_PYTHON""")
    monkeypatch.setattr(causes, "find_similar", None)
    assert ids(report_of("check", WHEEL, "--static")) == ["dependency-not-found"]


def test_only_the_library_that_stopped_the_import_is_an_error(sh, work):
    sh(f"""{PACKAGE}
        lib libdep.so "$DEP"; lib tree/acme/libop.so "$USES_DEP" libdep.so
        lib libsox.so "$DEP"; lib tree/acme/libaudio.so "$USES_DEP" libsox.so; rm lib*.so""")
    (work / "tree/acme/__init__.py").write_text(OPENS)
    findings = report_of("check", "tree/acme")["findings"]
    assert [(each["severity"], each["subject"]) for each in findings] == [
        ("error", "libdep.so"),
        ("warning", "libsox.so"),
    ]


def test_a_build_for_each_toolkit_is_one_warning(sh):
    sh(f"""{PACKAGE}
        for release in 8 9; do
          lib libnccl.so.$release "$DEP"; lib libnvToolsExt.so.$release "$ALONE"
          lib tree/acme/libcuda$release.so "$USES_DEP" lib*.so.$release; rm lib*.so.$release
        done""")
    (finding,) = report_of("check", "tree/acme")["findings"]
    assert finding["severity"] == "warning"
    assert "needs one of libnccl.so.8, libnccl.so.9" in finding["message"]


def test_a_package_that_raises_the_error_again_needs_its_binary(sh, work):
    sh("helpers_of packages; project .; extension acme/native.cpython-36m-x86_64-linux-gnu.so")
    code = "try:\n  from . import native\nexcept ImportError:\n  raise RuntimeError('rebuild')"
    (work / "acme/__init__.py").write_text(code)
    assert ids(report_of("check", "acme", "--static"), "error") == ["python-version-mismatch"]


def test_a_wrapped_error_names_the_library_that_failed_and_not_one_that_is_missing(sh, work):
    sh(f"""{PACKAGE}
        lib libavcodec.so "$DEP"; lib libavutil.so "$ALONE"
        lib tree/acme/libdecoder.so "$USES_DEP" libav*.so; rm libav*.so
        lib tree/acme/libop.so "$ALONE" tree/acme/libdecoder.so; cp tree/acme/lib{{op,other}}.so""")
    code = "raise RuntimeError('Could not load this library: libdecoder.so')"
    (work / "tree/acme/__init__.py").write_text(code)
    first, *others = report_of("check", "tree/acme")["findings"]
    assert (first["severity"], first["subject"]) == ("error", "libavcodec.so")
    assert "libavutil.so" in wording(first)
    assert [each["severity"] for each in others] == ["warning", "warning"]


def test_kernels_that_expect_the_npu_runtime_in_their_host_are_one_warning(sh):
    sh(f"""{PACKAGE}
        lib tree/acme/libadd.so 'int rtFunctionRegister(); int op() {{ return rtFunctionRegister(); }}'
        cp tree/acme/lib{{add,cast}}.so""")
    (finding,) = report_of("check", "tree/acme")["findings"]
    assert (finding["severity"], finding["id"]) == ("warning", "missing-link-library")
    assert all(name in wording(finding) for name in ("libruntime", "libcast.so"))
