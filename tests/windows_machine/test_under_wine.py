"""opdoctor itself in a Python for Windows, under Wine."""

import json
import os
import pty
import signal
import subprocess
import time
from contextlib import suppress

import jsonschema
import psutil
import pytest
from support import REPORT_SCHEMA, REPOSITORY, ids, report_of, wording

pytestmark = pytest.mark.runtime

WINE = REPOSITORY / "scripts/wine"
PYTHON = f"Z:{(REPOSITORY / '.envs/windows/python.exe').resolve()}"
ELSEWHERE = 'helpers_of windows; dll lib/dep.dll "$DLL_DEP"; dll op.dll "$DLL_USES_DEP" lib/dep.lib'
# Its import starts a process that would outlive it, and then hangs.
HANGS = """import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", {mark!r}])
open("started", "w").close()
time.sleep(600)
"""


def environment(**more):
    others = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "PYTHONPATH")}
    return {**others, **more}


def wine(*arguments, **variables):
    command, environ = [WINE, *arguments], environment(**variables)
    return subprocess.run(
        command, env=environ, input="", capture_output=True, text=True, check=False
    )


def report(*arguments, **variables):
    done = wine("opdoctor", *arguments, "--format", "json", **variables)
    assert done.returncode in (0, 1), done.stderr
    jsonschema.validate(found := json.loads(done.stdout), REPORT_SCHEMA)
    return found


def survivors(mark):
    found = psutil.process_iter(["cmdline"])
    return [each for each in found if mark in (each.info["cmdline"] or ())]


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_a_dll_is_really_loaded_and_its_fix_tried(sh):
    sh(ELSEWHERE)
    found = report("check", "op.dll")
    assert found["target"]["platform"].startswith("Windows x86_64")
    (finding,) = found["findings"]
    assert (finding["id"], finding["fix"]["verified"]) == ("dependency-not-found", True)
    assert "Could not find module" in wording(finding)
    assert found["plan"]["shell"] == "powershell"


def test_a_dll_that_hangs_is_stopped(sh):
    sh("""helpers_of windows
        dll op.dll 'IMPORT void Sleep(unsigned); extern "C" int DllMain() { Sleep(600000); return 1; }
          EXPORT int op() { return 1; }' $(imports kernel32.dll Sleep)""")
    (finding,) = report("check", "op.dll", "--timeout", "0.5")["findings"]
    assert (finding["id"], "still running" in finding["message"]) == ("crash-on-load", True)


def test_no_child_outlives_a_killed_opdoctor(work):
    (work / "acme.py").write_text(HANGS.format(mark=(mark := f"mark-{os.getpid()}")))
    script = (
        "import os, sys; from opdoctor.probe.children import run_child; from opdoctor.text import say;"
        "run_child([sys.executable, 'acme.py'], os.environ, say('none'))"
    )
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([WINE, "python", "-c", script], env=environment(), **quiet) as ours:
        eventually(lambda: (work / "started").exists() and survivors(mark))
        ours.send_signal(signal.SIGKILL)
    eventually(lambda: not survivors(mark))


def test_run_keeps_the_output_and_status_and_checks_the_dll_in_the_error(sh, work):
    sh(ELSEWHERE)
    (work / "app.py").write_text(
        "import ctypes, os\nprint('ours')\nctypes.CDLL(os.path.abspath('po'[::-1] + '.dll'))"
    )
    done = wine("opdoctor", "run", "--format=json", "--output=report", "--", PYTHON, "app.py")
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "ours\n", True)
    finding = json.loads((work / "report").read_text())["findings"][0]
    assert (finding["id"], finding["subject"]) == ("dependency-not-found", "dep.dll")


@pytest.mark.slow
def test_run_names_the_code_of_a_crash():
    exits = "import ctypes; ctypes.windll.kernel32.ExitProcess(0xC0000005)"
    done = wine("opdoctor", "run", "-v", "--", PYTHON, "-c", exits)
    assert (done.returncode, "STATUS_ACCESS_VIOLATION" in done.stderr) == (5, True)
    assert wine("opdoctor", "run", "--", "no-such-program").returncode == 127


@pytest.mark.slow
def test_wines_stub_does_not_overrule_a_missing_function(sh):
    sh(ELSEWHERE + "; dll dep.dll 'EXPORT int other() { return 1; }'")
    assert report("check", "op.dll")["verdict"] == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("taken_by", ["opdoctor", "collector"])
def test_a_snapshot_of_windows_is_a_target_on_linux(sh, work, taken_by):
    sh(ELSEWHERE + "; mkdir plugin; mv op.dll plugin")
    if taken_by == "opdoctor":
        done = wine("opdoctor", "snapshot", "--output=w.snapshot", WINEPATH=f"Z:{work}/LIB")
    else:
        assert wine("opdoctor", "snapshot", "--collector", "--output=c.py").returncode == 0
        done = wine("python", "-S", "c.py", "--output=w.snapshot", WINEPATH=f"Z:{work}/LIB")
    assert done.returncode == 0, done.stderr
    sh("rm -r lib")
    for found in (
        report_of("check", "plugin/op.dll", "--target", "w.snapshot"),
        report("check", "plugin/op.dll", "--target", "w.snapshot"),
    ):
        assert found["target"]["platform"].startswith("Windows x86_64")
        assert (ids(found, "error"), found["plan"]["shell"]) == (
            ["dependency-not-found"],
            "powershell",
        )
        assert f"Z:{work}/lib/dep.dll".lower() in wording(found["findings"][0]).lower()
        assert "recorded-root" not in json.dumps(found)


@pytest.mark.slow
def test_env_describes_windows():
    environment = report("env", PYTHONPATH="C:\\windows;C:\\users")
    assert (environment["environment"]["os"], environment["findings"]) == ("Windows", [])
    assert environment["environment"]["msvc_runtime"][0]["version"].startswith("14.")


@pytest.mark.slow
def test_the_console_gets_colour_and_chinese(work):
    (work / "log").write_text("ImportError: DLL load failed while importing _ops")
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    command = [WINE, "opdoctor", "explain", "log", "--lang", "zh"]
    shown = b""
    with subprocess.Popen(command, env=environment(TERM="xterm"), **streams):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while True:
                shown += terminal.read(4096)
    assert "号错误" in shown.decode()
    assert any(colour in shown for colour in (b"[31m", b"[91m", b";31m"))
