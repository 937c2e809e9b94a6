"""No fix moves or patches an installed file, or breaks what another package declares."""

import shlex

import pytest
from support import ids, report_of, wording

import opdoctor
from opdoctor.target.ownership import is_installed_file
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

PACKAGE = "helpers_of packages; mkdir -p tree/acme; touch tree/acme/__init__.py\n"


def commands(report):
    return [command for each in report["findings"] for command in each["fix"]["commands"]]


@pytest.mark.parametrize(
    ("script", "harm"),
    [
        ("extension tree/acme/other.abi3.so", "mv "),
        (
            'lib tree/acme/lib/libdep.so "$DEP"; extension tree/acme/native.so tree/acme/lib/libdep.so',
            "patchelf ",
        ),
    ],
)
def test_only_the_users_own_file_is_moved_or_patched(script, harm, sh, work):
    sh(PACKAGE + script + "; cp -r tree/acme own; installed $ANY_PYTHON")
    (name,) = (each.name for each in (work / "own").glob("*.so"))
    assert any(each.startswith(harm) for each in commands(report_of("check", f"own/{name}")))
    for given in (f"site/acme/{name}", "site/acme", *work.glob("*.whl")):
        assert not any(each.startswith(harm) for each in commands(report_of("check", given)))


@pytest.mark.parametrize("given", ["site/acme", "site/acme/other.abi3.so"])
def test_a_module_that_its_package_loads_under_its_own_name_needs_nothing(given, sh):
    sh(
        PACKAGE
        + """extension tree/acme/other.abi3.so
        echo 'from importlib.util import *
module_from_spec(spec_from_file_location("native", __path__[0] + "/other.abi3.so"))' > tree/acme/__init__.py
        installed $ANY_PYTHON"""
    )
    report = report_of("check", given)
    assert (ids(report, "error", "warning"), commands(report)) == ([], [])


def test_whose_file_it_is(work):
    (work / "conda/conda-meta").mkdir(parents=True)
    (work / "conda/conda-meta/x.json").write_text('{"files": ["lib/libx.so"]}')
    theirs = ["conda/lib/libx.so", "/usr/lib/libx.so", "v/lib/site-packages/x.egg/x.so"]
    own = ["conda/lib/libmine.so", "/usr/local/lib/libx.so", "build/libx.so"]
    assert list(filter(is_installed_file, theirs + own)) == theirs


@pytest.mark.parametrize(
    ("others", "requirement"),
    [
        ("base", {"<2"}),
        ("base>=1.5", {"<2", ">=1.5"}),
        ("base>=2; extra == 'fast'", {"<2"}),
        ("base==2.1", None),
        ("base>=2,<3", None),
        ("base~=2.0", None),
    ],
)
def test_an_install_command_keeps_to_what_others_declare(others, requirement, sh, work):
    sh(
        PACKAGE
        + """extension tree/acme/native.so; wheel tree $ANY_PYTHON 'Requires-Dist: base<2'"""
    )
    for name, more in (("base-2.1", ""), ("other-1.0", f"Requires-Dist: {others}\n")):
        (work / f"site/{name}.dist-info").mkdir(parents=True)
        (work / f"site/{name}.dist-info/METADATA").write_text(f"Name: x\n{more}")
    report = report_of("check", *work.glob("*.whl"), environ={"PYTHONPATH": str(work / "site")})
    if requirement is None:
        assert commands(report) == []
        assert "other 1.0 needs base" in wording(report["findings"][0])
    else:
        (command,) = commands(report)
        assert set(shlex.split(command)[-1].removeprefix("base").split(",")) == requirement


@pytest.mark.parametrize(
    ("symbol", "is_pytorchs"),
    [
        ("torch_launch_add2", False),
        ("torch_get_my_table", False),
        ("THREAD_COUNT", False),
        ("torch_get_num_threads", True),
        ("torch_new_string_handle", True),
        ("THPVariable_Wrap", True),
    ],
)
def test_a_prefix_does_not_make_a_name_pytorchs(symbol, is_pytorchs):
    report = opdoctor.explain(f"OSError: ./op.so: undefined symbol: {symbol}")
    assert (report.findings[0].id == "framework-version-skew") == is_pytorchs


@pytest.mark.runtime
def test_a_plugin_for_a_newer_stable_abi_is_told_how_to_target_this_one(sh):
    sh("""helpers_of pytorch
    lib libop.so 'int torch_list_from_the_future(void); int op(void) { return torch_list_from_the_future(); }' "${TORCH_LINK[@]}" """)
    python = RUNTIME_ENVIRONMENTS / "torch/bin/python"
    report = report_of("check", "libop.so", "--static", "--python", python)
    assert "-DTORCH_TARGET_VERSION=0x020d000000000000" in wording(report["findings"][0])
