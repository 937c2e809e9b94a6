"""An installed package as its user sees it: variants, optional parts, and hidden failures."""

import pytest
from support import ids, report_of, wording

from opdoctor_checks.inputs.packages import wanted

BOTH = pytest.mark.parametrize("mode", [[], ["--static"]], ids=["live", "static"])
ANY_BUILD = """
import ctypes
for release in (RELEASES):
    try:
        ctypes.CDLL(f"{__path__[0]}/libcore{release}.so")
        ctypes.CDLL(f"{__path__[0]}/libops{release}.so")
        break
    except OSError as error:
        last = error
else:
    raise RuntimeError(f"no build loads: {last}")
"""
SWALLOWS = "try:\n  from . import native\nexcept ImportError:\n  native = None"
WITHOUT_DEP = 'lib libdep.so "$DEP"; extension tree/acme/native.so libdep.so; rm libdep.so'


@pytest.fixture
def installed(sh, work, monkeypatch):
    def install(code, build):
        (work / "tree/acme").mkdir(parents=True)
        (work / "tree/acme/__init__.py").write_text(code)
        sh(f"helpers_of packages; {build}; installed $ANY_PYTHON")
        monkeypatch.setenv("PYTHONPATH", str(work / "site"))
        monkeypatch.setenv("LD_LIBRARY_PATH", str(work / "x/y/z/system"))

    return install


def with_builds(installed, soname, releases, present=()):
    """Two libraries for each release, of which the second finds the first only once it is loaded."""
    builds = f"""mkdir -p x/y/z/system
        for n in {" ".join(map(str, releases))}; do
          lib {soname}.$n "$DEP"; lib tree/acme/libcore$n.so "$USES_DEP" {soname}.$n
          lib tree/acme/libops$n.so "$ALONE" tree/acme/libcore$n.so
        done
        {"".join(f"mv {soname}.{each} x/y/z/system; " for each in present)} rm {soname}.*"""
    installed(ANY_BUILD.replace("RELEASES", str(releases[::-1])), builds)


def quiet(report):
    return (report["verdict"], ids(report, "error", "warning")) == ("pass", [])


@BOTH
def test_one_build_of_several_is_enough(installed, mode):
    with_builds(installed, "libmedia.so", (1, 2, 3), present=[2])
    report = report_of("check", "site/acme", *mode)
    assert (report["verdict"], ids(report)) == ("pass", [])


def test_with_none_served_one_finding_lists_the_choices(installed):
    with_builds(installed, "libmedia.so", (1, 2, 3))
    (finding,) = report_of("check", "site/acme")["findings"]
    assert finding["severity"] == "error"
    assert "one of libmedia.so.1, libmedia.so.2, libmedia.so.3" in finding["message"]


@pytest.mark.parametrize(
    ("system", "cures"), [("ubuntu 22.04", True), ("debian 13", False), (None, False)]
)
def test_a_known_product_has_its_name_and_a_command_where_that_cures(
    installed, monkeypatch, system, cures
):
    with_builds(installed, "libavutil.so", (54, 55, 56))
    monkeypatch.setattr(wanted, "_system", lambda _: system)
    (finding,) = report_of("check", "site/acme")["findings"]
    assert "Install FFmpeg 2 to 4" in finding["fix"]["text"]
    assert ("apt-get install -y ffmpeg" in wording(finding)) == cures


def test_a_system_library_gets_its_package(installed, monkeypatch):
    build = 'lib libnuma.so.99 "$DEP"; extension tree/acme/native.so libnuma.so.99; rm libnuma*'
    installed("from . import native", build)
    monkeypatch.setattr(wanted, "_system", lambda _: "debian 12")
    (command,) = report_of("check", "site/acme")["plan"]["commands"]
    assert command.endswith("apt-get install -y libnuma1")


def test_numbered_libraries_that_need_the_same_are_no_choice(installed):
    installed(
        "import ctypes; [ctypes.CDLL(f'{__path__[0]}/libop{n}.so') for n in (1, 2)]",
        """lib tree/acme/libop1.so "$ALONE"; lib libdep.so "$DEP"
           lib tree/acme/libop2.so "$USES_DEP" libdep.so; rm libdep.so""",
    )
    assert ids(report_of("check", "site/acme"), "error") == ["dependency-not-found"]


def with_part(installed, name, needs, code="from . import native"):
    build = f"""extension tree/acme/native.so; lib {needs} "$DEP"
        lib tree/acme/{name} "$USES_DEP" {needs}; rm {needs}"""
    installed(code, build)


@BOTH
def test_an_adapter_for_something_absent_is_a_note(installed, mode):
    with_part(installed, "libacme_vendor.so", "libvendor.so")
    report = report_of("check", "site/acme", *mode)
    assert (quiet(report), ids(report)) == (True, ["dependency-not-found"])


def test_reading_alone_does_not_excuse_any_other_library(installed):
    with_part(installed, "libglue.so", "libGL.so.99")
    assert report_of("check", "site/acme", "--static")["verdict"] == "incomplete"


@BOTH
def test_a_gpu_part_matters_only_where_there_is_a_gpu(installed, sh, mode):
    with_part(installed, "libprovider_cuda.so", "libcudnn.so.99")
    assert quiet(report_of("check", "site/acme", *mode))
    sh('lib x/y/z/system/libcuda.so.1 "$DEP"')
    assert ids(report_of("check", "site/acme", *mode), "warning") == ["dependency-not-found"]


def test_an_extension_that_cannot_load_is_an_error_though_the_import_hides_it(installed):
    adapter = 'lib libsox.so "$DEP"; lib tree/acme/liba_sox.so "$USES_DEP" libsox.so; rm libsox.so'
    installed(SWALLOWS, f"{WITHOUT_DEP}; {adapter}")
    first, second = report_of("check", "site/acme")["findings"]
    assert (first["severity"], first["subject"], second["severity"]) == (
        "error",
        "libdep.so",
        "note",
    )
    assert "goes on without native.so" in wording(first)


def test_one_that_python_code_replaces_is_no_fault(installed):
    code = "try:\n  from .native import dumps\nexcept ImportError:\n  from json import dumps"
    installed(code, WITHOUT_DEP)
    assert quiet(report_of("check", "site/acme"))


def test_a_module_for_later_is_not_excused_by_one_that_loads(installed):
    build = 'lib libdep.so "$DEP"; mkdir tree/acme/later; extension tree/acme/native.so'
    installed(
        "from . import native",
        f"{build}; extension tree/acme/later/native.so libdep.so; rm libdep.so",
    )
    assert ids(report_of("check", "site/acme"), "warning") == ["dependency-not-found"]


@BOTH
def test_libraries_in_another_folder_of_the_wheel_are_the_packages_too(installed, mode):
    build = """extension tree/acme/native.so; lib libsox.so "$DEP"
        lib tree/acmeio/libio_sox.so "$USES_DEP" libsox.so; rm libsox.so
        touch tree/acmeio/__init__.py"""
    installed("from . import native", build)
    report = report_of("check", "acme", *mode)
    assert (quiet(report), ids(report)) == (True, ["dependency-not-found"])


@BOTH
@pytest.mark.parametrize("code", ["", "LATER = 'libcore_tests.so'"])
def test_a_library_of_its_tests_that_was_packed_too(code, installed, mode):
    broken = "lib tree/acme/libcore_tests.so 'int absent(void); int f(void) { return absent(); }'"
    installed(f"from . import native\n{code}", f"extension tree/acme/native.so; {broken}")
    told = "\n".join(map(wording, report_of("check", "site/acme", *mode)["findings"]))
    assert ("belongs to the package's tests" in told) == (not code)
