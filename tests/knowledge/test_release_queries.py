"""The shipped tables, against facts seen in published wheels and public reports."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from opdoctor_checks.knowledge.releases import builds, companions, packages, records
from opdoctor_checks.knowledge.releases.exports import exports_of
from opdoctor_checks.knowledge.releases.sorted_lines import FOLDER, SortedLines

SET_DEVICE = b"_ZN3c104cuda9SetDeviceEi"
WRAP_DIM = b"_ZN3c106detail19maybe_wrap_dim_slowEllb"
OLD_ERROR = "_ZN3c105ErrorC2ENS_14SourceLocationESs"
NEW_STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


def in_torch(name):
    return exports_of("torch").presence(name)


def dated(name):
    found = in_torch(name)
    return found.framework, records.spans(found.framework, found.versions)


@pytest.mark.parametrize(
    "name",
    [SET_DEVICE, SET_DEVICE.decode(), b"_" + SET_DEVICE, "c10::cuda::SetDevice(int)"],
)
def test_a_name_is_dated_in_any_spelling(name):
    assert dated(name) == ("torch", (("2.1", "2.2"),))
    assert in_torch(name).device_only


def test_a_name_from_macos_is_dated():
    assert dated("__ZN3c106detail19maybe_wrap_dim_slowExxb") == ("torch", (("1.12", "1.13"),))


@pytest.mark.parametrize(
    ("name", "abi"),
    [
        (OLD_ERROR, "old"),
        ("c10::Error::Error(c10::SourceLocation, std::string)", "old"),
        (f"c10::Error::Error(c10::SourceLocation, {NEW_STRING})", "new"),
        ("_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE", "new"),
        ("_ZN3c105ErrorC2ENS_14SourceLocationENSt3__112basic_stringIcNS2_11char_traitsIcEENS2_9allocatorIcEEEE", "libc++"),
    ],
)  # fmt: skip
def test_the_string_abi_is_told_apart_from_the_release(name, abi):
    found = in_torch(name)
    assert found.string_abi == abi
    assert {"2.6.0", "2.7.0"} <= set(found.versions)


def test_a_returned_string_shows_the_abi():
    assert in_torch("_ZNK3c106Device3strEv").string_abi == "old"
    assert in_torch("_ZNK3c106Device3strB5cxx11Ev").string_abi == "new"
    assert in_torch(WRAP_DIM).string_abi is None
    # It returned strings in some releases of the new ABI, and views in later ones.
    assert in_torch("c10::getDtypeNames(c10::ScalarType)").string_abi is None


@pytest.mark.parametrize(
    ("version", "name", "answer"),
    [
        ("2.1.2+cu121", SET_DEVICE, True),
        ("2.3", SET_DEVICE, False),
        ("2.1.0a0+32f93b1", SET_DEVICE, None),
        ("2.3.0.dev20240101", SET_DEVICE, None),
        ("99.0", SET_DEVICE, None),
        ("nonsense", SET_DEVICE, None),
        ("2.3", "c10::never_written()", None),
        ("2.3", "malloc", None),
        ("2.3", b"\xff", None),
    ],
)
def test_what_the_table_lacks_is_unknown(version, name, answer):
    assert exports_of("torch").has(version, name) is answer


def test_imports_bind_where_all_do():
    table = exports_of("torch")
    found = table.binding(
        [b"malloc", b"_ZNSs6appendEPKcm", OLD_ERROR, SET_DEVICE, b"_ZN2at4mineEv"]
    )
    assert records.spans("torch", found.versions) == (("2.1", "2.2"),)
    assert (found.unknown, found.string_abi, found.needs_device) == (("at::mine()",), "old", True)
    assert [each.name for each in found.missing("2.7.1")] == ["c10::cuda::SetDevice(int)"]
    assert found.missing("2.1.0") == ()
    assert found.missing("99.0") is None
    assert table.binding([SET_DEVICE, WRAP_DIM]).versions == ()
    assert table.binding([b"malloc"]).versions == ()


def test_tensorflow_is_dated_under_any_of_its_names():
    name = "_ZN10tensorflow8OpKernel11TraceStringEPNS_15OpKernelContextEb"
    assert exports_of("TensorFlow_CPU").framework == "tensorflow"
    assert exports_of("tensorflow-cpu").has("2.15.0", name) is not True
    assert exports_of("tensorflow").presence("TF_NewStatus").framework == "tensorflow"
    assert exports_of("onnxruntime") is None


def test_a_borrowed_name_alone_points_to_no_framework():
    name = "absl::lts_20230125::Mutex::Lock()"
    table = exports_of("tensorflow")
    assert not table.is_own(name)
    assert table.binding([name]).versions == ()
    assert "2.13.0" in table.binding([name, "TF_NewStatus"]).versions
    assert "2.19.0" not in table.binding([name, "TF_NewStatus"]).versions


def test_facts_of_builds():
    old, new = records.release("torch", "2.6"), records.release("Torch", "2.7.1+cu126")
    assert (old.string_abi, old.cuda, new.string_abi, new.cuda) == ("old", "12.4", "new", "12.6")
    assert "sm_120" in records.release("torch", "2.8.0").gpu_architectures
    gpu = records.release("onnxruntime_gpu", "1.20.0")
    assert (gpu.api, gpu.ir, gpu.opsets["ai.onnx"], gpu.cuda, gpu.cudnn) == (20, 10, 21, "12", "9")
    assert "libnvinfer.so.10" in records.matching("tensorrt", "10.8")[0].sonames
    assert records.releases("torc") == ()


def test_a_series_is_matched_and_shown():
    assert [each.version for each in records.matching("torch", "2.1")] == [
        "2.1.0",
        "2.1.1",
        "2.1.2",
    ]
    shown = records.spans("torch", ["2.5.0", "2.5.1", "2.6.0", "2.7.0", "2.9.1"])
    assert shown == (("2.5", "2.7.0"), ("2.9.1", "2.9.1"))


@pytest.mark.parametrize(
    ("name", "framework", "python", "version"),
    [
        ("torchvision", "2.7.1+cu126", "3.11.7", "0.22.1"),
        ("torchvision", "2.7.1", "3.8", None),
        ("torchvision", "2.7.0.dev20250101", "3.11", None),
        ("torchaudio", "2.1.2", None, "2.1.2"),
        ("torchtext", "2.3.0", "3.11", "0.18.0"),
        ("torchtext", "2.7.1", "3.11", None),
        ("torchcodec", "2.6.0", "3.11", "0.2.1"),
        ("xformers", "2.0.1", "3.10", "0.0.22"),
        ("tensorflow_text", "2.15.1", "3.11", "2.15.0"),
        ("openvino-tokenizers", "2024.6.0", "3.11", "2024.6.0.0"),
        ("jax-cuda12-plugin", "0.9.0", "3.12", "0.9.0"),
        ("flash-attn", "2.6.0", "3.11", None),
    ],
)
def test_the_version_to_install(name, framework, python, version):
    assert companions.version_for(name, framework, python) == version


def test_a_loose_requirement_is_narrowed_by_dating():
    last = companions.last_pairing("torchtext")
    assert (last.basis, last.specifier, last.versions) == ("binds", ">=2.3.0", ("2.3.0", "2.3.1"))
    assert last.admits("2.4.0") is False
    assert last.admits("99.0") is None
    assert packages.package("torchtext").ended
    assert companions.frameworks_for("torchtext", "0.18.0", "3.11")[0].version == "2.3.1"


def test_a_release_recorded_after_the_dating_is_untried():
    found = records.Release("torchao", "0.9.0", binds=["2.6.0"], dated_to="2.7.1")
    paired = companions.pairing_of(found)
    assert [paired.admits(each) for each in ("2.6.0", "2.7.0", "2.8.0")] == [True, False, None]


def test_builds_are_chosen_only_where_one_is_known():
    page = builds.prebuilt("torch_sparse", "2.1.2").options[-1]
    assert page == "https://data.pyg.org/whl/torch-2.1.0+cu121.html"
    assert "/cu118/torch2.1/" in builds.prebuilt("mmcv", "2.1.0+cu118", version="2.1.0").options[-1]
    assert builds.prebuilt("mmcv", "2.3.0", version="2.1.0") is None
    assert builds.prebuilt("mmcv", "2.7.0") is None
    assert builds.prebuilt("torch-scatter", "2.6.0+rocm6.2") is None
    assert builds.rebuild("flash_attn").environment == {"FLASH_ATTENTION_FORCE_BUILD": "TRUE"}
    assert builds.reselect("flash_attn").environment == {}
    assert builds.reselect("mmcv") is builds.rebuild("torchvision") is None


def test_modules_name_their_distributions():
    assert packages.distributions_of("flash_attn_2_cuda") == ("flash-attn",)
    assert packages.distributions_of("onnxruntime.capi")[:2] == ("onnxruntime", "onnxruntime-gpu")
    assert packages.distributions_of("mine") == ()


def test_the_tables_are_whole_and_small():
    for name, known in packages.packages().items():
        assert records.releases(name), name
        entry = packages.entry_of(name)
        if entry.keys() & {"documented", "shares_numbers", "ended", "rebuild", "compile"}:
            assert known.source, name
        for each in records.releases(name):
            SpecifierSet(each.requires_python)
            SpecifierSet(each.declares)
    for table in map(exports_of, ("torch", "tensorflow", "openvino", "paddlepaddle")):
        on_linux = [each.version for each in records.releases(table.framework) if each.has_wheel()]
        assert list(table.versions) == on_linux
    assert sum(path.stat().st_size for path in FOLDER.glob("*.t*")) < 5_000_000


@given(st.lists(st.text("ab ", max_size=4), min_size=1), st.text("ab ", min_size=1, max_size=3))
def test_bisection_finds_what_a_scan_does(tmp_path_factory, lines, prefix):
    path = tmp_path_factory.mktemp("lines") / "lines.txt"
    path.write_text("".join(f"{line}\n" for line in sorted(lines)))
    expected = [line[len(prefix) :] for line in sorted(lines) if line.startswith(prefix)]
    assert list(SortedLines(path).after(prefix.encode())) == expected
