"""Many libraries are loaded for one start of the host, each as if it were alone."""

import sys

import pytest
from support import ids, report_of

CRASHES = "__attribute__((constructor)) static void start(void) { *(volatile int *)0 = 0; }"
SLOW_HOST = ("--import", "json")


@pytest.fixture
def python(work):
    """A Python that counts the probes that it runs."""
    path = work / "python"
    counts = f'case "$*" in *harness*) echo >> "{work}/starts";; esac'
    path.write_text(f'#!/bin/sh\n{counts}\nexec "{sys.executable}" "$@"\n')
    path.chmod(0o755)
    return path


def starts(work):
    return len((work / "starts").read_text())


def test_one_start_loads_them_all(sh, work, python):
    sh('lib ops/lib0.so "$ALONE"; for n in $(seq 20); do cp ops/lib0.so ops/lib$n.so; done')
    report = report_of("check", "ops", *SLOW_HOST, "--python", python)
    assert (report["stages"]["load"], starts(work)) == ("pass", 2)  # And one for the import itself.


def test_a_crash_is_one_librarys_and_is_seen_again_alone(sh, work, python):
    sh(f'lib ops/liba.so "$ALONE"; lib ops/libb.so \'{CRASHES}\'; lib ops/libc2.so "$ALONE"')
    (finding,) = report_of("check", "ops", *SLOW_HOST, "--python", python)["findings"]
    assert (finding["id"], finding["subject"], starts(work)) == ("crash-on-load", "libb.so", 3)


def test_one_library_does_not_supply_the_next(sh):
    sh("""lib far/a/b/c/libdep.so "$DEP"; lib ops/libb.so "$USES_DEP" far/a/b/c/libdep.so
          lib ops/liba.so "$USES_DEP" far/a/b/c/libdep.so "$(runpath "$PWD/far/a/b/c")" """)
    errors = [
        e for e in report_of("check", "ops", *SLOW_HOST)["findings"] if e["severity"] == "error"
    ]
    assert [each["path"] for each in errors] == ["ops/libb.so"]
    assert any("the real loader says" in line for line in errors[0]["evidence"])


def test_what_hangs_only_in_a_fork_is_not_blamed(sh, work):
    sh("""lib ops/liba.so '#include <stdio.h>
          #include <stdlib.h>
          #include <unistd.h>
          __attribute__((constructor)) static void start(void) {
            if (atoi(getenv("HOST_PID")) != getpid()) pause();
          }'; lib ops/libb.so "$ALONE" """)
    (work / "host.py").write_text("import os; os.environ['HOST_PID'] = str(os.getpid())")
    report = report_of("check", "ops", "--import", "host", "--timeout", "2")
    assert (report["verdict"], ids(report)) == ("pass", [])


def test_a_package_is_imported_once_however_many_of_its_libraries_fail(sh, work, python):
    sh("""helpers_of packages; project .; lib libdep.so "$DEP"
          extension acme/native.so libdep.so; lib acme/liba.so "$USES_DEP" libdep.so
          cp acme/lib{a,b}.so; rm libdep.so""")
    report = report_of("check", "--import", "acme", "--python", python)
    assert (ids(report), starts(work)) == (["dependency-not-found"], 1)


def test_a_crash_in_an_import_is_put_down_to_its_library(sh, work):
    sh(f"helpers_of packages; project .; lib acme/libop.so '{CRASHES}'")
    (work / "acme/__init__.py").write_text("import ctypes; ctypes.CDLL(__path__[0] + '/libop.so')")
    findings = report_of("check", "--import", "acme")["findings"]
    assert [(each["id"], each["subject"]) for each in findings] == [("crash-on-load", "libop.so")]
