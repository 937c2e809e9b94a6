"""Where a process crashed, and that watching for it leaves a command as it is."""

import json
import subprocess
import sys

import pytest
from support import ids, opdoctor, report_of, wording

SOURCE = """\
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>
int *volatile nowhere; void (*volatile nothing)();
static int deep(int n) { volatile char room[200]; room[0] = n; return deep(n + 1) + room[0]; }
static void __attribute__((noinline)) hidden() { *nowhere = 1; }
extern "C" {
void null_write() { *nowhere = 1; }
void in_libc() { memset(nowhere, 0, 4000 + rand() % 2); }
int throws() { return std::vector<int>().at(3); }
int overflows() { return deep(0); }
void null_call() { nothing(); rand(); }
void frees_twice() { void *volatile p = malloc(2000); malloc(8); free(p); free(p); }
void in_thread() { std::thread(hidden).join(); }
void inlined() { ((std::vector<int> *)nowhere)->push_back(1); }
}
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    (folder / "op.cpp").write_text(SOURCE)
    for name, flags in {"debug": "-g", "optimised": "-g -O2", "stripped": "-s -O2"}.items():
        command = f"c++ -w -shared -fPIC -pthread {flags} op.cpp -o lib{name}.so"
        subprocess.run(command, shell=True, cwd=folder, check=True)
    return folder


def run(*command, environ=None):
    done = opdoctor("run", "--format=json", "--output=r.json", "--", *command, environ=environ)
    with open("r.json") as file:
        return done, json.load(file)


def calling(library, function):
    return sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r}).{function}()"


def program(source, *flags):
    subprocess.run(
        ["cc", "-w", "-g", "-xc", "-", "-o", "app", *flags], input=source.encode(), check=True
    )
    return "./app"


@pytest.mark.parametrize(
    ("build", "function", "says"),
    [
        (
            "debug",
            "null_write",
            ["died in null_write of libdebug.so, at op.cpp:9; this is your code"],
        ),
        (
            "debug",
            "in_libc",
            ["libc.so", "not your code", "from in_libc of libdebug.so, at op.cpp:10"],
        ),
        ("debug", "throws", ["SIGABRT", "from throws of libdebug.so, at op.cpp:11", "exception"]),
        ("debug", "overflows", ["deep(int)", "stack had run out"]),
        ("debug", "null_call", ["null_call of", "function through a null pointer"]),
        ("debug", "frees_twice", ["free of libc", "may lie anywhere before"]),
        ("optimised", "inlined", ["inlined of liboptimised.so, near op.cpp:16"]),
        # The export before it is another function.
        ("stripped", "in_thread", ["libstripped.so, in a function without a name"]),
    ],
)
def test_run_names_the_place(libraries, work, build, function, says):
    done, report = run(*calling(libraries / f"lib{build}.so", function))
    (finding,) = report["findings"]
    assert (finding["id"], done.returncode > 128) == ("command-crashed", True)
    for text in says:
        assert text in wording(finding)


def test_a_handler_that_passes_the_signal_on_hides_nothing_and_a_wrapper_neither(libraries, work):
    command = calling(libraries / "libdebug.so", "null_write")
    waiting = (*command[:2], f"import time; time.sleep(1); {command[2]}")
    done, report = run(
        "sh", "-c", '"$@"; exit 3', "-", *waiting, environ={"PYTHONFAULTHANDLER": "1"}
    )
    assert done.returncode == 3
    assert "Fatal Python error" in done.stderr
    assert "null_write of libdebug.so" in report["findings"][0]["message"]


def test_a_plugin_that_is_only_loaded_is_not_blamed(libraries, work):
    command = calling(libraries / "libdebug.so", "__sizeof__")
    (finding,) = run(*command[:2], f"{command[2]}; ctypes.string_at(8)")[1]["findings"]
    assert "libdebug" not in wording(finding)
    assert "no plugin is on" in wording(finding)


def test_a_signal_from_outside_has_no_place(work):
    code = "import os; os.system(f'kill -SEGV {os.getpid()}')"
    done, report = run(sys.executable, "-c", code)
    assert (done.returncode, ids(report)) == (139, [])


def test_a_program_that_recovers_stops_and_executes_is_left_as_it_is(work):
    source = """#include <setjmp.h>
        #include <signal.h>
        #include <unistd.h>
        sigjmp_buf back;
        void recover(int number) { siglongjmp(back, 1); }
        int main() {
          usleep(300000); signal(SIGSEGV, recover);
          if (!sigsetjmp(back, 1)) *(volatile int *)0 = 1;
          int parent = getpid();
          if (!fork()) { while (usleep(99999), getppid() == parent) kill(parent, SIGCONT); _exit(0); }
          raise(SIGSTOP);
          execlp("sh", "sh", "-c", "grep TracerPid /proc/$$/status; exit 7", NULL);
        }"""
    done, report = run(program(source))
    assert (done.returncode, done.stdout.split(), ids(report)) == (7, ["TracerPid:", "0"], [])


@pytest.mark.parametrize(
    ("body", "flags"),
    [("return ptrace(PTRACE_TRACEME, 0, 0, 0);", []), ("return 0;", ["-fsanitize=address"])],
)
def test_a_program_that_needs_ptrace_itself_is_not_watched(work, body, flags):
    source = f"#include <sys/ptrace.h>\nint main() {{ usleep(300000); {body} }}"
    assert run(program(source, *flags))[0].returncode == 0


def test_the_watching_can_be_switched_off(work):
    command = (
        sys.executable,
        "-c",
        "import time; time.sleep(.3); print(open('/proc/self/status').read())",
    )
    assert "TracerPid:\t0\n" not in run(*command)[0].stdout
    assert "TracerPid:\t0\n" in run(*command, environ={"OPDOCTOR_NO_PTRACE": "1"})[0].stdout


def test_a_constructor_that_crashes_a_probe_is_named(work):
    source = "__attribute__((constructor)) static void set_up(void) { *(volatile int *)0 = 1; }"
    program(source, "-shared", "-fPIC", "-o", "libop.so")
    (finding,) = report_of("check", "libop.so")["findings"]
    assert finding["id"] == "crash-on-load"
    assert "set_up of libop.so" in wording(finding)


def test_a_program_that_dies_at_once_is_seen(work):
    (finding,) = run(program("int main() { *(volatile int *)0 = 1; }"))[1]["findings"]
    assert "main of app" in finding["message"]
    assert "this is your code" in wording(finding)
