"""`check --call`: the shared mechanism, on the real ONNX Runtime."""

import io
import sys
import zipfile

import numpy as np
import pytest
from support import ids, report_of, wording

import opdoctor
from opdoctor_gallery.gallery import GalleryCase

CALL = ("check", "libop.so", "--python", sys.executable, "--call")
REAL = (*CALL, "--inputs", "inputs.npz")


@pytest.fixture
def sh(work, store):
    return lambda script: GalleryCase("calls", {"healthy": script}).build("healthy", work, store)


def found(report):
    return {each["subject"]: (each["id"], each["severity"]) for each in report["findings"]}


def undecided(report):
    return {each["id"]: each["reason"] for each in report["skipped"] if each["undecided"]}


def test_only_a_call_ticks_the_run_stage(sh):
    sh("kernels 'Sound Gathers'")
    assert report_of(*CALL[:-1])["stages"]["run"] == "skipped"
    report = report_of(*CALL)
    assert (report["verdict"], report["stages"]["run"]) == ("pass", "pass")


def test_each_mistake_is_put_down_to_its_op_and_none_is_an_error(sh):
    sh(
        "kernels 'Sound NullCopy Exits Spins Accumulates HalfWritten NoOutput InPlace SmallBuffer OnlyDoubles'"
    )
    report = report_of(*CALL, "--timeout", "3")
    assert found(report) == {
        f"acme:{op}": (rule, "warning")
        for rule, ops in {
            "crash-on-call": ("NullCopy", "Exits", "SmallBuffer"),
            "hang-on-call": ("Spins",),
            "output-not-written": ("Accumulates", "HalfWritten", "NoOutput"),
            "kernel-breaks-contract": ("InPlace",),
            "type-refused": ("OnlyDoubles",),
        }.items()
        for op in ops
    }
    words = {each["subject"]: wording(each) for each in report["findings"]}
    assert "libc.so" in words["acme:NullCopy"]
    assert "reached from NullCopy of libop.so" in words["acme:NullCopy"]
    assert "Spins of libop.so" in words["acme:Spins"]
    assert (report["verdict"], report["stages"]["run"]) == ("incomplete", "skipped")


def test_a_plugin_with_threads_is_called_without_a_fork(sh):
    sh("kernels 'Sound NullWrite Pooled Exits Unwritten'")
    report = report_of(*CALL)
    assert found(report) == {
        "acme:NullWrite": ("crash-on-call", "warning"),
        "acme:Exits": ("crash-on-call", "warning"),
        "acme:Unwritten": ("output-not-written", "warning"),
    }
    assert report["stages"]["registration"] == "pass"


def test_a_clean_rejection_is_undecided_until_the_rerun_that_it_names(sh):
    sh("kernels 'Sound WantsSeven'")
    report = report_of(*CALL)
    assert not report["findings"]
    assert "'acme:WantsSeven/0'" in undecided(report)["inputs-needed"]
    np.savez("inputs.npz", **{"acme:WantsSeven/0": np.ones(7, "float32")})
    assert report_of(*REAL)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("ops", "arrays", "expected"),
    [
        ("Gathers", {"x": np.full(4, 1e12, "float32")}, ["crash-on-call"]),
        ("Sound", {"arr_0": np.ones(4)}, ["type-refused"]),
        ("Sound WantsSeven", {"WantsSeven/0": np.ones(4, "float32")}, ["call-rejected"]),
        # Arrays without an op's name may be meant for the other one.
        ("Sound WantsSeven", {"x": np.ones(4, "float32")}, []),
    ],
)
def test_a_failure_on_real_inputs_is_an_error(sh, ops, arrays, expected):
    sh(f"kernels '{ops}'")
    np.savez("inputs.npz", **arrays)
    report = report_of(*REAL)
    assert ids(report) == ids(report, "error") == expected
    assert report["verdict"] != "pass"


@pytest.mark.slow
def test_an_attribute_comes_with_the_arrays(sh):
    sh("kernels Sound -DCREATE=wants_scale")
    np.savez("inputs.npz", np.ones(4, ">f4"), scale=2.0)
    assert report_of(*REAL)["stages"]["run"] == "pass"


@pytest.mark.parametrize(
    ("arrays", "says"),
    [({"x": np.ones(4)}, "float64[4]"), ({"a": np.ones(4), "b": np.ones(4)}, "takes x")],
)
def test_arrays_that_do_not_fit_the_model_are_not_its_fault(sh, arrays, says):
    sh("""kernels Sound; model 'y = acme.Sound(x)' "$ACME" """)
    np.savez("inputs.npz", **arrays)
    report = report_of(*REAL, "model.onnx")
    assert not report["findings"]
    assert says in undecided(report)["inputs-unused"]


def test_an_unwritten_output_is_seen_inside_a_model(sh):
    sh("""kernels Unwritten; model 't = acme.Unwritten(x) y = Sigmoid(t)' "$ACME" """)
    (finding,) = report_of(*CALL, "model.onnx")["findings"]
    assert "output t " in finding["message"]


def test_a_runtime_that_cannot_call_says_so(sh):
    sh('lib libop.so "$ALONE"')
    assert "TensorRT" in undecided(report_of(*CALL, "--backend", "tensorrt"))["not-called"]
    assert "not-called" in undecided(report_of(*CALL))


def _cut_short(path):
    np.save(whole := io.BytesIO(), np.ones(100))
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", whole.getvalue()[:-8])


def _with_text(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("notes.txt", "hello")


@pytest.mark.parametrize(
    ("write", "says"),
    [
        (lambda path: np.savez(path, x=np.array([{}])), "pickled"),
        (lambda path: np.savez(path, x=np.zeros(1, "i4,f4")), "neither plain numbers"),
        (lambda path: np.savez(path), "no array"),
        (lambda path: path.write_bytes(b"\x93NUMPY\1\0"), "single array"),
        (lambda path: path.write_bytes(b""), "not an .npz"),
        (lambda path: path.write_bytes(b"PK\3\4"), "cannot be read"),
        (_cut_short, "less data"),
        (_with_text, "not a NumPy array"),
    ],
)
def test_a_bad_file_of_inputs_is_refused(work, write, says):
    (work / "libop.so").touch()
    write(work / "inputs.npz")
    with pytest.raises(opdoctor.InputError, match=says):
        opdoctor.check("libop.so", inputs="inputs.npz")


@pytest.mark.parametrize(
    ("flags", "arrays", "expected"),
    [
        ("", None, []),
        ("'-DFIRST=return 0'", None, ["output-not-written"]),
        ("'-DDECLARE=int gone();' '-DFIRST=gone()'", None, ["symbol-missing-at-call"]),
        ("", {"x": np.ones(8, "f"), "out": np.ones(4, "f")}, ["output-contradicts-declaration"]),
        ("", {"x": np.ones(8, "f"), "out": np.ones(9, "f")}, ["output-not-written"]),
    ],
)
def test_an_aot_kernel_of_mindspore(sh, flags, arrays, expected):
    built = sh(f"helpers_of mindspore; aot libop.so {flags}; custom libop.so:Scale --call")
    np.savez("inputs.npz", **arrays or {})
    report = report_of("check", *built.arguments, *["--inputs=inputs.npz"] * bool(arrays))
    assert ids(report)[:1] == expected
    assert (report["stages"]["run"] == "pass") == (not expected)


def test_no_export_is_called_on_a_guess(sh, work):
    sh("""helpers_of mindspore
          aot libop.so '-DDECLARE=extern "C" int creat(const char *, int); C_API void reset() { creat("called", 0); }'""")
    report = report_of(*CALL, "--backend", "mindspore")
    assert "not-called" in undecided(report)
    assert not (work / "called").exists()


@pytest.mark.slow
def test_an_aot_kernel_with_helpers_goes_through_mindspore(sh):
    built = sh(
        "helpers_of mindspore; aot libop.so -DINIT=C_API -DREADS_ATTRIBUTE; custom libop.so:Scale"
    )
    np.savez("inputs.npz", np.ones(8, "float32"), factor=2.0)
    assert report_of("check", *built.arguments, "--inputs=inputs.npz")["stages"]["run"] == "pass"


@pytest.mark.slow
def test_the_ops_of_openvino(sh):
    built = sh(
        "helpers_of openvino; ov_ops 'Sound Binary NullWrite Unwritten Longer'; check_openvino libop.so"
    )
    assert found(report_of("check", *built.arguments, "--call")) == {
        "NullWrite": ("crash-on-call", "warning"),
        "Unwritten": ("output-not-written", "warning"),
        "Longer": ("output-contradicts-declaration", "warning"),
    }


@pytest.mark.parametrize(
    ("calls", "expected"),
    [("op_class(list)", []), ("class_without_kernel(list)", ["no-kernel-for-device"])],
)
def test_an_op_of_openvino_that_may_lack_its_kernel_is_compiled(sh, calls, expected):
    built = sh(f"helpers_of openvino; ov_plugin libop.so '{calls}'; check_openvino libop.so")
    report = report_of("check", *built.arguments, "--call")
    assert ids(report) == expected
    assert (report["verdict"] == "pass") == (not expected)


@pytest.mark.slow
def test_no_op_of_onnxruntime_extensions_gets_an_error(work):
    path = pytest.importorskip("onnxruntime_extensions").get_library_path()
    report = report_of("check", path, "--python", sys.executable, "--call")
    assert ids(report, "error") == []
    assert "inputs-needed" in undecided(report)


@pytest.mark.slow
def test_an_evaluate_without_has_evaluate_is_no_kernel(sh):
    built = sh("helpers_of openvino; ov_ops Sound -DNO_PROMISE; check_openvino libop.so")
    assert ids(report_of("check", *built.arguments, "--call")) == ["no-kernel-for-device"]
    assert ids(report_of("check", *built.arguments), "note") == ["no-kernel-for-device"]
