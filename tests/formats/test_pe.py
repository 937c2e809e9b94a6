"""The PE reader beside llvm-readobj, its skeleton, and MSVC's names."""

import re
import struct
import subprocess

import pytest
from support import ids, report_of

from opdoctor.formats.cxx_names import demangle, parse_symbol
from opdoctor.formats.gpu_code import read_gpu_code
from opdoctor.formats.loadable import open_elf, open_pe
from opdoctor.formats.pe import Export, PeImage
from opdoctor.snapshot.pe_skeleton import PeSkeleton
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS, load_case

pytestmark = pytest.mark.runtime

# From Microsoft's own compiler and linker.
REAL = ["msvcp140.dll", "python311.dll", "python3.dll", "DLLs/_ssl.pyd", "python.exe"]


def facts(image):
    exports = [image.look_up(name) for name in (*image.exported_names(), b"#7")]
    return image.imports, image.delayed_imports, exports, image.file_version, image.toolset


@pytest.mark.parametrize("name", REAL)
def test_imports_and_exports_are_those_that_llvm_lists(name):
    image = PeImage(str(RUNTIME_ENVIRONMENTS / "windows" / name))

    def listed(what):
        return subprocess.check_output(["llvm-readobj", f"--coff-{what}", image.path], text=True)

    imports = [
        (library, symbol or f"#{number}")
        for library, block in re.findall(
            r"(?ms)^Import \{\s+Name: (\S+)(.*?)^\}", listed("imports")
        )
        for symbol, number in re.findall(r"Symbol: (\S*) \((\d+)\)", block)
    ]
    assert [(each.library, each.name.decode()) for each in image.imports] == imports
    exports = {each.encode() for each in re.findall(r"Name: (\S+)", listed("exports"))}
    assert set(image.exported_names()) == exports
    assert all(map(image.exports, exports))
    assert {each for each in exports if image.exports(each[:-1])} == {
        each for each in exports if each[:-1] in exports
    }


def test_the_version_the_toolset_and_a_forwarder():
    python, stable = (PeImage(str(RUNTIME_ENVIRONMENTS / "windows" / x)) for x in REAL[1:3])
    assert (python.file_version[:2], python.toolset[0]) == ((3, 11), 14)
    assert stable.look_up(b"Py_Initialize") == Export(b"Py_Initialize", "python311.dll")
    assert python.look_up(b"Py_Initialize") == Export(b"Py_Initialize")


def test_a_skeleton_reads_as_its_file_and_holds_no_code(work, store):
    load_case("windows/healthy-indirect-imports").build("healthy", work, store)
    assert PeImage("op.dll").delayed == ["absent.dll"]
    for path in [
        work / "op.dll",
        work / "front.dll",
        *(RUNTIME_ENVIRONMENTS / "windows" / x for x in REAL),
    ]:
        data = path.read_bytes()
        kept = bytearray(len(data))
        for offset, content, _ in PeSkeleton(data).pieces:
            kept[offset : offset + len(content)] = content
        (copy := work / f"skeleton-{path.name}").write_bytes(kept)
        original = PeImage(str(path))
        assert facts(PeImage(str(copy))) == facts(original)
        code = original.sections.get(".text", range(0))
        assert not any(kept[code.start : code.stop])


def test_a_dll_cut_anywhere_is_truncated(sh, work):
    sh('helpers_of windows; dll op.dll "$DLL_ALONE"')
    data = (work / "op.dll").read_bytes()
    for size in range(8, len(data), 37):
        (cut := work / f"{size}.dll").write_bytes(data[:size])
        assert open_pe(str(cut)).kind == "truncated"
    assert ids(report_of("check", cut)) == ["corrupt-or-placeholder-file"]


def test_a_dependency_whose_imports_run_out_of_the_file(sh, work):
    sh("""helpers_of windows; check_dll
        dll dep.dll 'IMPORT int GetTickCount(); EXPORT int dep() { return GetTickCount(); }' $(imports kernel32.dll GetTickCount)
        dll op.dll "$DLL_USES_DEP" dep.lib""")
    data = bytearray((work / "dep.dll").read_bytes())
    struct.pack_into(
        "<I", data, PeImage("dep.dll")._offset(PeImage("dep.dll")._thunks[0][1]), 1 << 30
    )
    (work / "dep.dll").write_bytes(data)
    for given in ("op.dll", "dep.dll"):
        report = report_of("check", given, "--python", "env/Scripts/python.exe")
        assert ids(report) == ["corrupt-or-placeholder-file"]


def test_cuda_code_is_read_as_in_elf(sh):
    sh(r"""helpers_of gpu; helpers_of windows
        cuda_lib libop.so $(cubin 80)
        objcopy -O binary --only-section .nv_fatbin libop.so code
        dll op.dll "$DLL_ALONE"' __asm__(".section .nv_fatb,\"dr\"\n.incbin \"code\"");'""")
    assert (
        read_gpu_code(PeImage("op.dll")).containers
        == read_gpu_code(open_elf("libop.so")).containers
    )
    assert ids(report_of("check", "op.dll", "--gpu-arch", "sm_86")) == []
    assert ids(report_of("check", "op.dll", "--gpu-arch", "sm_75")) == ["gpu-arch-not-compiled"]


@pytest.mark.parametrize(
    ("decorated", "text"),
    [
        ("?size@TensorBase@at@@QEBA_J_J@Z", "at::TensorBase::size(long long) const"),
        ("??0IValue@c10@@QEAA@$$QEAU01@@Z", "c10::IValue::IValue(c10::IValue&&)"),
        ("??1Node@autograd@torch@@UEAA@XZ", "torch::autograd::Node::~Node()"),
        ("??8c10@@YA_NAEBUType@0@0@Z", "c10::operator==(c10::Type const&, c10::Type const&)"),
        ("??BCode@jit@torch@@QEBA_NXZ", "torch::jit::Code::operator bool() const"),
        ("??$data_ptr@M@TensorBase@at@@QEBAPEAMXZ", "at::TensorBase::data_ptr<float>() const"),
        ("??_7QSchemeType@c10@@6B@", "vtable for c10::QSchemeType"),
        ("?name@add@_ops@at@@2QEBDEB", "at::_ops::add::name"),
        ("?f@@YAXP6AHH@Z@Z", "f(int (*)(int))"),
        ("?f@@YAXAEBV?$basic_string@DU?$char_traits@D@std@@V?$allocator@D@2@@std@@@Z", "f(std::string const&)"),
        ("?not a name", "?not a name"),
    ],
)  # fmt: skip
def test_msvc_names_are_spelt_as_gcc_spells_them(decorated, text):
    assert demangle(decorated.encode()) == text


def test_a_decorated_name_is_split_into_its_parts():
    name = parse_symbol(b"??$data_ptr@M@TensorBase@at@@QEBAPEAMXZ")
    assert (name.identifiers, name.template_arguments) == (
        ("at", "TensorBase", "data_ptr"),
        ("float",),
    )


def test_back_references_that_would_fill_the_memory_are_left_alone():
    part = "?$a@H@"
    for _ in range(20):
        part = f"?$a@V{part}@{'V1@' * 9}@"
    name = f"?f@@YAXV{part}@@Z"
    assert demangle(name.encode()) == name
