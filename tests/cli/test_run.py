"""`opdoctor run`: the command stays as it is, and what it loaded is diagnosed."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pytest
from support import ids, opdoctor, wording

from opdoctor.probe import tracing
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS, all_cases

RUN = [sys.executable, "-m", "opdoctor", "run"]
NEEDS_DEP = 'lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP" far/libdep.so'
NEEDS_APP = """lib far/libdep.so "$DEP"
    echo "int main() { return dep(); }" | $CC -w -x c - -x none far/libdep.so -o app"""
HOST = """echo 'int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW); }' |
    $CC -x c - -include dlfcn.h -o host -ldl"""


def run(*command, environ=None):
    done = opdoctor(
        "run", "--format", "json", "--output", "report.json", "--", *command, environ=environ
    )
    assert os.path.exists("report.json"), done.stderr
    report = json.loads(Path("report.json").read_text())
    assert done.returncode == report["command"]["status"]
    assert "check-crashed" not in [skip["id"] for skip in report["skipped"]], report["skipped"]
    return report


def run_python(code, environ=None):
    """The code is in a module, so that only the trace can tell what it loads."""
    Path("hidden.py").write_text(f"import contextlib, ctypes, os\n{code}\n")
    return run(sys.executable, "-B", "-m", "hidden", environ=environ)


def checked_further(report, environ=None):
    """The report of the `check` that this one suggests, pasted into a shell."""
    reason = next(each["reason"] for each in report["skipped"] if each["id"] == "not-loaded-again")
    script = f'opdoctor() {{ "$0" -m opdoctor "$@" --format=json; }}; {reason.partition(": ")[2]}'
    command, environ = ["bash", "-c", script, sys.executable], os.environ | (environ or {})
    return json.loads(subprocess.run(command, env=environ, capture_output=True, check=False).stdout)


def fates(report):
    return {os.path.basename(each["path"]): each["fate"] for each in report["command"]["libraries"]}


def test_input_output_and_status_are_the_commands(work):
    data = bytes(range(256)) * 4096
    script = 'cat; printf "\\377no newline" >&2; printf %s "$1" > said; exit 7'
    command = [*RUN, "sh", "-c", script, "sh", "--lang"]
    done = subprocess.run(command, input=data, capture_output=True, check=False)
    assert (done.returncode, done.stdout, (work / "said").read_text()) == (7, data, "--lang")
    assert done.stderr.startswith(b"\xffno newline")
    assert done.stderr.endswith(b"\nincomplete\n")


def test_order_and_descriptors_are_kept(work):
    script = "for n in 1 2 3; do echo o$n; echo e$n >&2; done; cat <&5; exec 3> mine; echo ok >&3"
    (work / "job.sh").write_text(script)
    shell = '"$@" bash job.sh 2>&1 5<<< five'
    shown = subprocess.check_output(["bash", "-c", shell, "bash", *RUN], text=True)
    assert shown.startswith("o1\ne1\no2\ne2\no3\ne3\nfive\n")
    assert (work / "mine").read_text() == "ok\n"


def test_a_reader_that_leaves_ends_the_command(work):
    shell = '"$@" yes | head -n 1; exit "${PIPESTATUS[0]}"'
    done = subprocess.run(["bash", "-c", shell, "bash", *RUN], capture_output=True, check=False)
    assert (done.returncode, done.stdout) == (128 + signal.SIGPIPE, b"y\n")


def test_what_stays_in_the_background_is_not_waited_for_and_can_print(work):
    os.mkfifo("gate")
    command = [*RUN, "sh", "-c", "(read x < gate; /bin/echo late) &"]
    environ = {**os.environ, "TMPDIR": str(work)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environ) as child:
        assert child.wait() == 0
        Path("gate").write_text("\n")
        assert child.stdout.read() == b"late\n"


def test_a_terminal_stays_one_and_ctrl_c_reaches_the_command_once(work):
    code = """import os, signal, sys, time
presses = []
signal.signal(signal.SIGINT, lambda *_: presses.append(1))
print(*map(os.isatty, (0, 1, 2)), os.get_terminal_size(1).columns, "ready")
while not presses: time.sleep(0.01)
time.sleep(0.3)
sys.exit(40 + len(presses))"""
    ours, theirs = pty.openpty()
    subprocess.run(["stty", "cols", "97"], stdin=theirs, check=True)
    assert termios.tcgetattr(theirs)[1] & termios.ONLCR
    command = ["setsid", "--ctty", *RUN, sys.executable, "-c", code]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as child:
        os.close(theirs)
        with open(ours, "r+b", buffering=0) as terminal:
            assert terminal.readline() == b"True True True 97 ready\r\n"
            terminal.write(b"\x03")
            with suppress(OSError):
                while terminal.read(4096):
                    pass
            assert child.wait() == 41


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_opdoctor_is_passed_on(work, number):
    command = [*RUN, "sh", "-c", "echo; exec sleep 600"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen(command, **pipes) as child:
        child.stdout.readline()
        child.send_signal(number)
        assert f"killed by {number.name}" in child.communicate()[1].decode()
        assert child.returncode == 128 + number


def test_a_command_that_cannot_start_and_a_report_that_cannot_be_written(work):
    (work / "plain").touch()
    for command, status in [("no-such-command", 127), ("./plain", 126)]:
        done = opdoctor("run", "--", command)
        assert (done.returncode, f"Cannot start {command}" in done.stderr) == (status, True)
    done = opdoctor("run", "--output", "/dev/full", "--", "sh", "-c", "exit 5")
    assert (done.returncode, "Cannot write" in done.stderr) == (5, True)
    assert opdoctor("run", "--output", "plain", "--", "sh", "plain").returncode == 2


def test_it_starts_what_a_shell_would(work):
    for name, content in [("job", b'echo "$1$WORD"'), ("foreign", b"\x7fELF\0\necho no")]:
        (work / name).write_bytes(content)
        (work / name).chmod(0o755)
    on_path = {"PATH": f"{work}:{os.environ['PATH']}"}
    assert opdoctor("run", "job", "a", environ=on_path).stdout == "a\n"
    assert opdoctor("run", "WORD=b", "./job", "a").stdout == "ab\n"
    assert opdoctor("run", "./foreign").returncode == 126


@pytest.mark.parametrize(
    "code",
    [
        "import curses; key = curses.wrapper(lambda screen: (screen.addstr('ready'), screen.getch())[1])",
        # As less and more do.
        "import os, tty; tty.setcbreak(2); os.write(1, b'ready'); key = os.read(2, 1)[0]",
    ],
    ids=["curses", "pager"],
)
def test_a_full_screen_program_gets_its_keys(work, code):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(ours)
    command = ["setsid", "--ctty", *RUN, sys.executable, "-c", f"{code}; exit(key)"]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with (
        subprocess.Popen(command, **streams, env={**os.environ, "TERM": "xterm"}) as child,
        open(ours, "r+b", buffering=0) as terminal,
    ):
        os.close(theirs)
        shown = b""
        while b"ready" not in shown:
            shown += terminal.read(4096)
        terminal.write(b"q")
        with suppress(OSError):
            while select.select([terminal], [], [], 60)[0]:
                terminal.read(4096)
        assert (child.wait(10), termios.tcgetattr(ours)) == (ord("q"), before)


@pytest.mark.parametrize("redirection", ["> /dev/full", ">&-", "1< mine", "1< <(:)"])
def test_output_that_cannot_be_written_fails_the_command(work, redirection):
    (work / "mine").touch()
    shell = ["bash", "-c", f'"$@" /bin/echo results {redirection}', "-", *RUN]
    done = subprocess.run(shell, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "write error" in done.stderr or "could not be passed on" in done.stderr


def test_output_in_a_file_is_read_from_where_the_command_began(sh, work):
    sh(f"""{NEEDS_APP}; echo "OSError: ./libold.so: invalid ELF header" > log
          "$PYTHON" -m opdoctor run --also=json=report.json ./app >> log 2>&1 || true""")
    assert ids(json.loads((work / "report.json").read_text())) == ["dependency-not-found"]


def test_an_unusable_temporary_folder_is_worked_round_or_named(sh):
    sh(f"{NEEDS_DEP}; {HOST}")
    report = run("./host", "./libop.so", environ={"TMPDIR": "/proc/none"})
    assert fates(report) == {"libop.so": "refused"}
    shell = ["bash", "-c", 'ulimit -f 0; "$@" --format=json sh -c "exit 3"', "-", *RUN]
    done = subprocess.run(shell, capture_output=True, check=False)
    reasons = {each["id"]: each["reason"] for each in json.loads(done.stderr)["skipped"]}
    assert (done.returncode, "ulimit -f" in reasons["not-traced"]) == (3, True)


def test_constructors_run_once_and_the_suggested_check_goes_further(sh, work):
    sh(f"""{HOST}; lib far/libdep.so "$DEP"
        lib libop.so "$USES_DEP"'__attribute__((constructor)) void start(void) {{
            FILE *log = fopen("starts", "a"); fputs("x", log); fclose(log); }}' -include stdio.h far/libdep.so""")
    report = run("env", f"LD_LIBRARY_PATH={work}/far", "./host", "./libop.so")
    assert (report["verdict"], report["stages"]["load"]) == ("pass", "pass")
    assert (work / "starts").read_text() == "x"
    assert checked_further(report)["verdict"] == "pass"
    assert (work / "starts").read_text().startswith("xx")


@pytest.mark.parametrize(
    ("script", "verdict", "errors"),
    [
        ("./app 2>&1 | cat", "fail", ["dependency-not-found"]),
        ("./host ./libok.so; ./app 2> /dev/null; true", "incomplete", []),
        ("./host ./libcrash.so; true", "fail", ["crash-on-load"]),
        ("./host ./libok.so; echo 'OSError: ./libx.so: invalid ELF header'", "incomplete", []),
        ("./host ./libok.so; echo './libx.so: invalid ELF header'; seq 400000", "incomplete", []),
        (f"./host ./libok.so; '{sys.executable}' -c 1/0 | cat", "incomplete", []),
        ("env -i ./host ./libok.so", "incomplete", []),
        ("true", "incomplete", []),
        ("./host ./libok.so", "pass", []),
    ],
)
def test_status_0_alone_is_no_pass(sh, script, verdict, errors):
    sh(f"""{NEEDS_APP}; {HOST}; lib libok.so "$ALONE"
        lib libcrash.so '__attribute__((constructor)) void start(void) {{ __builtin_trap(); }}' """)
    report = run("sh", "-c", script)
    assert (report["command"]["status"], report["verdict"]) == (0, verdict)
    assert ids(report, "error") == errors


def test_no_temporary_path_is_named(sh, work):
    sh('lib libop.so "$USES_DEP"; mkdir scratch')
    code = "import ctypes; ctypes.CDLL('./libop.so')"
    report = json.dumps(run(sys.executable, "-c", code, environ={"TMPDIR": str(work / "scratch")}))
    assert "the code after -c:1" in report
    assert ("scratch" in report, os.listdir("scratch")) == (False, [])


def test_a_secret_that_only_a_child_has_is_hidden(work):
    code = """import os, time; time.sleep(0.3)
exit("OSError: ./libop.so: invalid ELF header, for " + os.environ["ACME_TOKEN"])"""
    (work / "hidden.py").write_text(code)
    (work / "start.sh").write_text(f"ACME_TOKEN=wxyz0003abcd '{sys.executable}' -B -m hidden")
    assert "invalid ELF header, for <secret>" in json.dumps(run("sh", "start.sh"))


def test_an_error_that_the_program_swallows(sh):
    sh(NEEDS_DEP)
    report = run_python("with contextlib.suppress(OSError): ctypes.CDLL('./libop.so')")
    assert (report["command"]["status"], fates(report)) == (0, {"libop.so": "refused"})
    assert ids(report, "error") == ["dependency-not-found"]


def test_a_swallowed_error_that_the_script_shows_too(sh, work):
    sh(NEEDS_DEP)
    (work / "app.py").write_text(
        "import ctypes\ntry: ctypes.CDLL('./libop.so')\nexcept OSError: pass"
    )
    assert ids(run(sys.executable, "app.py"), "error") == ["dependency-not-found"]


@pytest.mark.parametrize("condition", ["1", 'getenv("LATE")'])
def test_a_segfault_in_a_constructor(sh, condition):
    sh(f"""lib libop.so '__attribute__((constructor)) void start(void) {{
        if ({condition}) *(volatile int *)0 = 0; }}' -include stdlib.h""")
    report = run_python("os.environ['LATE'] = '1'; ctypes.CDLL('./libop.so')")
    assert report["command"]["status"] == 128 + signal.SIGSEGV
    assert (ids(report), fates(report)) == (["crash-on-load"], {"libop.so": "unfinished"})


def test_optional_libraries_are_no_error(sh):
    sh(f"""{NEEDS_DEP}; lib libcpu.so "$ALONE"; lib site-packages/x/libfast.so "$USES_DEP" """)
    report = run_python("""
for name in ("libcudart.so.12", "/opt/no/libnvinfer.so", "site-packages/x/libfast.so", "./libop.so", "./libcpu.so"):
    with contextlib.suppress(OSError): ctypes.CDLL(name)
print("W Could not load dynamic library 'libcudart.so.12'; dlerror: libcudart.so.12: cannot open shared object file: No such file or directory")
""")
    assert fates(report) == {"libop.so": "refused", "libcpu.so": "loaded"}
    assert (report["verdict"], ids(report, "error")) == ("pass", [])


def test_a_failure_of_the_programs_own_blames_no_library(sh):
    sh('lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP"')
    report = run_python(
        "ctypes.CDLL('far/libdep.so', os.RTLD_GLOBAL); ctypes.CDLL('./libop.so'); 1 / 0"
    )
    assert (report["verdict"], ids(report)) == ("incomplete", [])


def test_the_scope_is_that_at_the_time_of_the_failure(sh):
    sh('lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP"')
    report = run_python("""ctypes.CDLL('far/libdep.so')
with contextlib.suppress(OSError): ctypes.CDLL('./libop.so')
ctypes.CDLL('far/libdep.so', os.RTLD_GLOBAL)""")
    assert ids(report, "error") == ["missing-link-library"]


@pytest.mark.parametrize(
    ("name", "says"), [("libop.so", "./libop.so"), ("./libgone.so", "libgone.so")]
)
def test_a_library_that_the_loader_does_not_find(sh, name, says):
    sh('lib libop.so "$ALONE"')
    report = run_python(f"ctypes.CDLL({name!r})")
    assert ids(report, "error") == ids(report) == ["dependency-not-found"]
    assert says in wording(report["findings"][0])


def test_a_childs_own_variables_folder_and_interpreter_count(sh, work):
    sh("""lib '模型 库/libdep.so' "$DEP"; lib old/libdep.so "$ALONE"
          lib '模型 库/libop.so' "$USES_DEP" '模型 库/libdep.so' "$HERE"
          echo 'import ctypes, time; time.sleep(0.3); ctypes.CDLL("./libop.so")' > '模型 库/hidden.py'
          echo "cd '模型 库'; LD_LIBRARY_PATH=../old '$PYTHON' -m hidden; exit 3" > start.sh""")
    report = run("sh", "start.sh")
    assert ids(report, "error") == ["shadowed-library"]
    assert report["findings"][0]["path"] == str(work / "模型 库/libop.so")
    assert ids(checked_further(report), "error") == ["shadowed-library"]
    assert "opdoctor-" not in json.dumps(report)


def test_a_program_that_ends_before_it_is_seen(sh, work, monkeypatch):
    sh(f'{HOST}; lib far/libop.so "$ALONE"')
    monkeypatch.setattr(tracing._Observer, "_look_at", lambda *_: None)
    programs = tracing.run_traced(
        ["env", f"LD_LIBRARY_PATH={work}/far", "./host", "libop.so"]
    ).programs
    assert programs[-1].executable == "./host"
    assert programs[-1].environ["LD_LIBRARY_PATH"] == f"{work}/far"
    assert [each.mapped for each in programs[-1].trace.dlopens] == [f"{work}/far/libop.so"]


def test_a_library_that_loads_lazily_and_fails_when_called(sh):
    sh(f"""lib libop.so "$USES_DEP"; {HOST.replace("RTLD_NOW", "RTLD_LAZY")}
          echo 'int main(void) {{ int (*op)(void) = dlsym(dlopen("./libop.so", RTLD_LAZY), "op"); op(); }}' |
          $CC -x c - -include dlfcn.h -o caller -ldl""")
    assert ids(run("./host", "./libop.so"), "error") == []
    assert ids(run("./caller"), "error") == ["undefined-symbol"]
    assert ids(run("sh", "-c", "./caller 2>&1 | cat"), "error") == ["undefined-symbol"]


def test_a_model_that_only_the_error_names(sh):
    sh("""ort_plugin libop.so; model 'y = other.AddOne(x)' '"other": 1' """)
    report = run_python("""import onnxruntime as ort
options = ort.SessionOptions()
options.register_custom_ops_library("./libop.so")
ort.InferenceSession("model" + ".onnx", options)""")
    assert (report["verdict"], ids(report, "error")) == ("incomplete", [])
    assert ids(checked_further(report), "error") == ["op-domain-mismatch"]


def test_a_host_that_is_not_python(sh):
    sh(f"{NEEDS_DEP}; {HOST}")
    assert ids(run("./host", "./libop.so")) == ["dependency-not-found"]
    report = run("./host", "./libop.so", environ={"LD_LIBRARY_PATH": "far"})
    assert (report["verdict"], fates(report)) == ("pass", {"libop.so": "loaded"})


def test_a_program_that_lacks_a_library_to_start(sh):
    sh(NEEDS_APP)
    report = run("./app")
    assert (report["command"]["status"], ids(report, "error")) == (127, ["dependency-not-found"])


def test_musl_leaves_no_trace_so_the_arguments_and_output_serve(sh):
    sh(f"CC=musl-gcc; {NEEDS_DEP}; {HOST}")
    report = run("./host", "./libop.so")
    assert "not-traced" in [skip["id"] for skip in report["skipped"]]
    assert ids(report, "error") == ["dependency-not-found"]


IN_CI = {
    "onnxruntime/entry-missing", "onnxruntime/api-never-initialized",
    "onnxruntime/healthy-two-providers",
    "pytorch/namespace-twice",
}  # fmt: skip
PYTHONS = {
    "onnxruntime": sys.executable,
    "pytorch": RUNTIME_ENVIRONMENTS / "torch/bin/python",
    "tensorflow": RUNTIME_ENVIRONMENTS / "tensorflow/bin/python",
}
GALLERY = [
    pytest.param(case, id=case.name, marks=[pytest.mark.slow] * (case.name not in IN_CI))
    for case in all_cases()
    if case.topic in PYTHONS and "--call" not in case.spec.get("setup", "")
]


@pytest.mark.parametrize("case", GALLERY)
def test_the_gallery_from_the_users_script_alone(case, work, store):
    variant = case.variants[0]
    built = case.build(variant, work, store)
    if case.topic == "onnxruntime":
        lines = ["import onnxruntime as ort", "options = ort.SessionOptions()"]
        lines += [
            f"options.register_custom_ops_library('./{name}')"
            for name in built.arguments
            if ".so" in name
        ]
        lines += ["ort.InferenceSession('model.onnx', options, providers=['CPUExecutionProvider'])"]
        (work / "app.py").write_text("\n".join(lines))
    else:
        case.shell(f"TF_PYTHON=true TORCH_PYTHON=true\n{case.spec['use']}", variant, work, store)
    report = run(PYTHONS[case.topic], "app.py", environ=built.environ)
    shown = json.dumps(report, indent=1)
    if variant == "broken":
        if ids(report)[:1] != [case.spec["finding"]]:  # It takes a load to tell.
            errors = [each for each in report["findings"] if each["severity"] == "error"]
            # These say only where and how it failed.
            errors = [
                each for each in errors if each["id"] not in ("command-crashed", "type-refused")
            ]
            assert report["verdict"] != "pass", shown
            assert "confirmed" not in [each["confidence"] for each in errors], shown
            assert ids(checked_further(report, built.environ))[:1] == [case.spec["finding"]], shown
    else:
        assert (report["command"]["status"], ids(report, "error")) == (0, []), shown
