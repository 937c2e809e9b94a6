"""Which machine and which host a library is judged against."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ids, report_of, wording
from sweep import libraries_below, really_loads, site_folder, static_errors, system_folder

from opdoctor.target.files import Files
from opdoctor.target.python import ask_python, read_python
from opdoctor.target.target import choose_target


def board(glibc="2.31", versions="GLIBC_2.17"):
    """A minimal AArch64 root file system, whose loader holds only the strings that are read."""
    return rf"""
    armlib root/lib/ld-linux-aarch64.so.1 'const char dirs[] = "\0/lib/aarch64-linux-gnu/\0/usr/lib/",
      banner[] = "stable release version {glibc}.";'
    armlib root/lib/aarch64-linux-gnu/libc-real.so 'int puts;' "$(versions '{versions} {{ *; }};')" -Wl,-soname,libc.so.6
    ln -s /lib/aarch64-linux-gnu/libc-real.so root/lib/aarch64-linux-gnu/libc.so.6
    LIBC=root/lib/aarch64-linux-gnu/libc-real.so
    USES_LIBC='extern int puts; int *op = &puts;'
    """


def test_the_loaders_own_settings_are_read_from_its_file():
    system = choose_target(static=True, target=None, python=None, host=None, sysroot=None).system
    text = subprocess.check_output([system.loader, "--help"], text=True)
    folders = [line.split()[0] for line in text.splitlines() if "(system search path)" in line]
    levels = [
        line.split()[0] for line in text.splitlines() if "x86-64-v" in line and "searched" in line
    ]
    assert system.default_folders == folders
    assert [sub.partition("/")[2] for sub in system.subfolders if "hwcaps" in sub] == levels
    assert os.confstr("CS_GNU_LIBC_VERSION") == "glibc {}.{}".format(*system.glibc_version)


@pytest.mark.runtime
def test_a_python_is_read_from_its_layout_as_it_would_answer():
    asked, read = (
        ask_python(sys.executable, os.environ),
        read_python(sys.executable, os.environ, Files()),
    )
    assert (read.executable, read.version) == (asked.executable, asked.version[:2])
    assert read.find("onnxruntime/__init__.py") == asked.find("onnxruntime/__init__.py") != []


def test_a_pyenv_shim_is_followed_without_running_it(work):
    real = work / "pyenv/versions/3.8.18/bin/python3"
    for path in (real, work / "pyenv/shims/python3"):
        path.parent.mkdir(parents=True)
    real.symlink_to(os.path.realpath(sys.executable))
    (work / "pyenv/shims/python3").write_text("#!/bin/sh\nexit 1\n")
    (work / ".python-version").write_text("3.8\n")
    assert read_python(str(work / "pyenv/shims/python3"), {}, Files()).executable == str(
        real.resolve()
    )


def test_the_host_decides_what_binds(sh):
    sh("""lib a/b/c/libdep.so "$DEP"
          lib libop.so "$USES_DEP"
          $CC "$COMMON/host.c" -ldl -o plain
          $CC "$COMMON/host.c" -ldl -o linked -Wl,--no-as-needed a/b/c/libdep.so "$(runpath "$PWD/a/b/c")" """)
    for mode in ([], ["--static"]):
        assert ids(report_of("check", "libop.so", "--host", "./plain", *mode)) == [
            "undefined-symbol"
        ]
        assert report_of("check", "libop.so", "--host", "./linked", *mode)["verdict"] == "pass"


def test_a_hosts_main_never_runs(sh, work):
    sh("""lib libop.so "$ALONE"
          echo 'int main(void) { return creat("ran", 0600); }' | $CC -x c - -include fcntl.h -o host""")
    assert report_of("check", "libop.so", "--host", "./host")["stages"]["load"] == "pass"
    for compiler in ("no-such-compiler", "clang --target=aarch64-linux-gnu"):
        report = report_of("check", "libop.so", "--host", "./host", environ={"CC": compiler})
        assert (report["verdict"], report["stages"]["symbols"]) == ("incomplete", "pass")
    assert not (work / "ran").exists()


def test_a_python_that_does_not_start_blames_no_plugin(sh):
    sh(
        "lib libop.so \"$ALONE\"\nprintf '#!/bin/sh\\necho broken install; exit 1\\n' > python\nchmod +x python"
    )
    report = report_of("check", "libop.so", "--python", "./python")
    assert (report["verdict"], report["findings"]) == ("incomplete", [])
    assert "broken install" in report["skipped"][0]["reason"]


def test_a_sysroot_is_judged_and_not_this_machine(sh):
    sh(board() + """armlib libop.so "$USES_LIBC" $LIBC
        armlib .new/libc.so.6 'int puts;' "$(versions 'GLIBC_2.34 { *; };')"
        armlib libnewer.so "$USES_LIBC" .new/libc.so.6
        lib libpc.so "$ALONE" """)  # fmt: skip
    report = report_of(
        "check", "libop.so", "--sysroot", "root", environ={"LD_LIBRARY_PATH": ".new"}
    )
    assert (report["verdict"], report["target"]["platform"]) == (
        "pass",
        "Linux aarch64 (glibc 2.31)",
    )
    (finding,) = report_of(
        "check", "libnewer.so", "--sysroot", "root", environ={"LD_LIBRARY_PATH": ".new"}
    )["findings"]
    assert (finding["id"], finding["subject"]) == ("glibc-too-old", "GLIBC_2.34")
    assert "goes up to GLIBC_2.17" in wording(finding)
    assert ids(report_of("check", "libpc.so", "--sysroot", "root")) == ["wrong-architecture"]


def test_a_folder_in_ld_so_conf_counts_only_once_it_is_cached(sh):
    sh(board() + """armlib root/opt/sdk/libdep.so "$DEP"
        armlib a/b/libop.so "$USES_DEP" root/opt/sdk/libdep.so
        mkdir -p root/etc/ld.so.conf.d
        echo 'include ld.so.conf.d/*.conf' > root/etc/ld.so.conf
        echo /opt/sdk > root/etc/ld.so.conf.d/sdk.conf""")  # fmt: skip
    assert report_of("check", "a/b/libop.so", "--sysroot", "root")["verdict"] == "pass"
    shutil.copy("/etc/ld.so.cache", "root/etc")
    assert (
        "ldconfig"
        in report_of("check", "a/b/libop.so", "--sysroot", "root")["findings"][0]["fix"]["text"]
    )


@pytest.mark.parametrize(("glibc", "severity"), [("2.40", "warning"), ("2.41", "error")])
def test_an_executable_stack_is_an_error_from_glibc_2_41(sh, glibc, severity):
    sh(board(glibc) + 'armlib libop.so "$ALONE" -Wl,-z,execstack')
    assert ids(report_of("check", "libop.so", "--sysroot", "root"), severity) == [
        "executable-stack"
    ]


def test_bionic_ignores_rpath_and_takes_origin_from_the_real_path(sh):
    sh("""armlib root/system/bin/linker64 "$ALONE"
          armlib root/system/lib64/libc.so 'int puts;' "$(versions 'LIBC { *; };')"
          armlib app/lib/libdep.so "$DEP"
          armlib app/librpath.so "$USES_DEP" app/lib/libdep.so "$(rpath '$ORIGIN/lib')"
          armlib app/librunpath.so "$USES_DEP" app/lib/libdep.so "$(runpath '$ORIGIN/lib')"
          ln -s app/librunpath.so .""")
    assert ids(report_of("check", "app/librpath.so", "--sysroot", "root")) == [
        "dependency-not-found"
    ]
    assert report_of("check", "librunpath.so", "--sysroot", "root")["verdict"] == "pass"


def test_the_tunable_makes_room_for_static_tls(sh):
    sh(
        "lib libop.so '__thread char buffer[4096]; char op(void) { return *buffer; }' -ftls-model=initial-exec"
    )
    environ = {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=8192"}
    assert report_of("check", "libop.so", environ=environ)["findings"] == []


def test_no_error_on_real_libraries_that_load():
    """A sample; scripts/long-tests takes them all."""
    paths = (
        libraries_below(system_folder(), False)[::12]
        + libraries_below(site_folder(sys.executable), True)[::12]
    )
    accused = [path for path in paths if static_errors(sys.executable, path)]
    assert len(paths) > 20
    assert [path for path in accused if really_loads(sys.executable, path)] == []


def test_another_version_is_named_by_its_own_file_and_not_by_the_linkers_link(sh):
    sh("""lib old.so "$DEP" -Wl,-soname,libdep.so.1; lib libop.so "$USES_DEP" old.so "$HERE"; rm old.so
    lib libdep.so.2 "$DEP" -Wl,-soname,libdep.so.2; ln -s libdep.so.2 libdep.so""")
    (finding,) = report_of("check", "libop.so", "--static")["findings"]
    assert finding["evidence"][0].endswith("/libdep.so.2")
