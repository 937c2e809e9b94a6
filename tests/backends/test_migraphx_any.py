"""What holds on any MIGraphX: the stand-in, or the real one that GALLERY_ROCM names."""

import os
import subprocess

import pytest
from support import ids, opdoctor, report_of, wording

from opdoctor_gallery.gallery import GalleryCase

CHECK = ("check", "lib_RegionProposal.so", "model.onnx")
MODEL = "model 't = RegionProposal(x) y = Relu(t)'"


@pytest.fixture
def sh(work, store):
    def run(script):
        return GalleryCase("migraphx", {"healthy": script}).build("healthy", work, store)

    return run


@pytest.fixture
def installed(sh):
    """A real installation must be found with no variable set."""
    environ = sh('setenv ROCM_PATH "$(rocm)"').environ
    return {} if os.environ.get("GALLERY_ROCM") else environ


@pytest.mark.parametrize(
    ("flags", "call"),
    [("-DON_LOAD", ""), ("", "custom_op_entry_point"), ("-O2 -s", "custom_op_entry_point")],
)
def test_the_fix_is_verified_without_init_and_pasting_it_ends_the_problem(sh, flags, call):
    sh(f"migraphx_plugin lib_RegionProposal.so {flags}; {MODEL}")
    use = f"use migraphx lib_RegionProposal.so model.onnx {call}"
    with pytest.raises(subprocess.CalledProcessError) as failure:
        sh(use)
    assert "Unknown operator: RegionProposal" in failure.value.output
    (finding,) = report_of(*CHECK)["findings"]
    assert (finding["id"], finding["fix"]["verified"]) == ("op-parser-missing", True)
    assert ("an empty op stood in" in wording(finding)) == bool(call)
    preload = 'setenv LD_PRELOAD "$PWD/libRegionProposal_bridge.so"'
    sh("\n".join([*finding["fix"]["commands"], preload, use]))
    again = (*CHECK, "libRegionProposal_bridge.so")
    assert report_of(*again)["verdict"] == ("incomplete" if call else "pass")
    if call:
        assert report_of(*again, "--init", call)["verdict"] == "pass"


@pytest.mark.parametrize(
    ("name", "text", "flags"),
    [
        ("rpn", "loaded RegionProposal", ""),
        ("region_proposal", "RegionProposal", "-O2"),
        ("RegionProposal2", "", "-O2"),
    ],
)
def test_a_bridge_to_a_name_that_the_op_may_not_have_is_not_verified(sh, name, text, flags):
    sh(f"""echo 'const char *banner = "{text}";' > banner.cc; {MODEL}
           migraphx_plugin lib_RegionProposal.so banner.cc {flags} '-DOP_NAME="{name}"'""")
    (finding,) = report_of(*CHECK)["findings"]
    assert (finding["id"], finding["fix"]["verified"]) == ("op-parser-missing", False)


def test_one_op_on_loading_does_not_hide_another_on_a_call(sh):
    sh(f"""migraphx_flags; {MODEL}
           $CXX -std=c++17 -w -fPIC -c "$COMMON/region_proposal.cpp" "${{FLAGS[@]}}" \
             -DON_LOAD '-DOP_NAME="Crop"' -Dregion_proposal=crop -o crop.o
           migraphx_plugin lib_RegionProposal.so crop.o""")
    assert ids(report_of(*CHECK)) == ["op-parser-missing"]


def test_probe_passes_and_the_example_that_it_keeps_computes(sh, installed, work):
    report = report_of("probe", "migraphx", "--keep", "kept", environ=installed)
    assert set(report["stages"].values()) == {"pass"}
    sh("kept/build.sh; kept/run.sh > output")
    assert "[-0.5, 1.0, 3.0, 41.25]" in (work / "output").read_text()


def test_a_snapshot_knows_the_version_and_its_ops(sh, installed):
    sh("model 'y = MXQuantizeDequantize(x)'")
    assert opdoctor("snapshot", "--output", "a.snapshot", environ=installed).returncode == 0
    report = report_of("check", "model.onnx", "--backend", "migraphx", "--target", "a.snapshot")
    assert ids(report) == ["runtime-older-than-model"]
    assert report["target"]["runtimes"][0]["version"].startswith("2.")


def test_a_model_and_each_op_are_called_or_said_not_to_be(sh):
    sh(f"migraphx_plugin lib_RegionProposal.so -DON_LOAD ${{BRIDGED[@]}}; {MODEL}")
    report = report_of(*CHECK, "--call")
    assert (report["verdict"], report["stages"]["run"]) == ("incomplete", "skipped")
    if not os.environ.get("GALLERY_ROCM"):  # The stand-in cannot build or run a program.
        return
    assert ids(report) == ["no-kernel-for-device"]
    sh("""migraphx_flags; model 'y = RegionProposal(x)'
          build libop.so "$COMMON/../calls/migraphx_ops.cpp" "${FLAGS[@]}" "${BRIDGED[@]}" \
            -DLOADS='"sound"' -lmigraphx""")
    assert report_of("check", "libop.so", "model.onnx", "--call")["stages"]["run"] == "pass"
    found = {each["subject"]: each for each in report_of("check", "libop.so", "--call")["findings"]}
    assert found.keys() == {"null_write", "longer", "shape_only"}
    assert found["shape_only"]["id"] == "no-kernel-for-device"
    # Debian's build asserts that an output has its shape.
    assert found["longer"]["id"] != "crash-on-call" or "Assertion" in wording(found["longer"])
    assert "null_write::compute of libop.so" in wording(found["null_write"])
