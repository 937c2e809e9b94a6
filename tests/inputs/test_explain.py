"""`opdoctor explain`: what a log alone shows, however it was pasted."""

import json
import re
import subprocess
import sys
import textwrap
from string import Formatter

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support import REPOSITORY, ids, log_examples, opdoctor, wording

from opdoctor import explain
from opdoctor.cli.group import cli
from opdoctor.diagnosis.registry import rules
from opdoctor.formats.log_file import LARGEST_LOG
from opdoctor.text import LANGUAGES
from opdoctor_checks.inputs.logs import say
from opdoctor_checks.inputs.logs.cues import CueSearch, cue_of
from opdoctor_checks.inputs.logs.messages import kinds, runtimes
from opdoctor_checks.inputs.logs.pasting import as_printed

DATA, SHARED = REPOSITORY / "tests" / "explain", REPOSITORY.parent / "shared"
EXAMPLES = log_examples()
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

SYMBOL = "_ZN3c105ErrorC2ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
PLUGIN = (
    "/home/用户/envs/train/lib/python3.10/site-packages/acme_ops/_C.cpython-310-x86_64-linux-gnu.so"
)
TRACEBACK = f"""Traceback (most recent call last):
  File "train.py", line 3, in <module>
    import acme_ops
ImportError: {PLUGIN}: undefined symbol: {SYMBOL}
"""
CHATTER = "2025-03-01 10:00:00 INFO step 12 loss=0.25 no error found in operator\n"
SAMPLES = {
    "library": "/w/libdep.so",
    "plugin": "/w/libop.so",
    "spaced_path": "/my ops/libop.so",
    "dll": "C:\\my ops\\op.dll",
    "msvc": "?helper@@YAHH@Z",
    "symbol": "_Z6helperi",
    "signature": "helper(int)",
    "quoted": "helper(int)",
    "op": "Shift",
    "module": "acme._C",
    "word": "word",
    "version": "1.2",
    "digest": "4f" * 20,
    "number": "7",
}


def findings(log):
    return explain(log).to_dict()["findings"]


def reports(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def explained(*arguments, stdin=None):
    return CliRunner().invoke(cli, ["explain", *map(str, arguments)], input=stdin)


def each_line(prefix):
    return lambda text: textwrap.indent(text, prefix)


def wrapped(width):
    return lambda text: re.sub(rf"(.{{{width}}})(?=.)", "\\1\n", text)


def placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda each: each["log"][:50])
def test_each_kind_of_message(example):
    first = findings(example["log"])[0]
    assert (first["id"], first["severity"]) == (example["id"], "error")
    assert first["subject"] == example.get("subject", first["subject"])
    assert example.get("says", "") in wording(first)


def test_public_reports():
    for report in reports(DATA / "public_reports.jsonl"):
        first = next(iter(ids(explain(report["log"]))), None)
        assert first in (report["cause"], *report["also_ok"]), report


@needs_shared
def test_the_labelled_reports():
    for report in reports(SHARED / "data" / "reports.jsonl"):
        first = findings(report["log"])[0]
        assert first["id"] in (report["cause"], *report["also_ok"]), report["id"]
        assert all(term in wording(first) for term in report["key_terms"]), report["id"]


@needs_shared
@pytest.mark.parametrize(
    ("name", "first", "names"),
    [
        (
            "migraphx-unknown-operator",
            ["op-parser-missing"],
            ["register_op_parser", "load_custom_ops", "list_ops", "MIGRAPHX_LOAD_CUSTOM_OPS"],
        ),
        (
            "tensorflow-symbol-not-found",
            ["template-not-instantiated"],
            ["AugmentFunctor<Eigen::GpuDevice>::operator()", "log:114 specializes the class"],
        ),
        ("rknn-blog", ["api-does-not-exist"], ["RKNNCustomOpPluginInit"]),
        ("cann-package-deployment", [], []),
        ("mindspore-custom", [], []),
    ],
)
def test_whole_posts(name, first, names):
    found = findings((SHARED / "cases" / f"{name}.txt").read_text(encoding="utf-8"))
    assert [each["id"] for each in found[:1]] == first
    assert all(each in "".join(map(wording, found)) for each in names)


@pytest.mark.parametrize(
    "paste",
    [
        each_line("> "),
        each_line("E   "),
        each_line("[rank3]: "),
        each_line("2025-03-01T10:00:00.1234567Z "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("symbol", "\x1b[01;31msymbol\x1b[m\x1b[K"),
        lambda text: text.replace("symbol: ", "symbol:\n    "),
        lambda text: f"大佬们好，报错如下：\n```\n{text}```\n怎么解决？",
        lambda text: json.dumps({"stderr": text}, ensure_ascii=False),
        lambda text: each_line("> > ")(wrapped(80)(text)),
        lambda text: re.sub(r"[_*\[\]<>.()#-]", r"\\\g<0>", text),
        lambda text: re.sub(r"(\w+\.so)\b", r"[\1](http://\1)", text),
        lambda text: re.sub(r"(\w+\.so)\b", r"<http://\1|\1>", text),
        lambda text: re.sub(r"_Z\w+", r"**\g<0>**", text),
        lambda text: re.sub(r"_Z\w+", r"`\g<0>`", text),
        lambda text: re.sub(r"_Z\w+", r'<span style="color: red">\g<0></span>', text),
        lambda text: re.sub(r"_Z\w+", r"[b]\g<0>[/b]", text),
        lambda text: text.replace("_", "&#95;").replace(" ", "&amp;nbsp;").replace("\n", "<br>"),
        lambda text: text.replace("_", "_\xad").replace(" ", "\u202f").replace("fi", "ﬁ"),
        lambda text: text.replace(": ", "："),
        lambda text: text.replace("/", "\\/"),
        *(
            lambda text, esc=esc: re.sub(
                r"/\S+so|_Z\w+", lambda word: f"{esc}[01;35m{esc}[K{word[0]}{esc}[m{esc}[K", text
            )
            for esc in ("", "^[", "\ufffd", "←", "?", "ESC", "#033", "\\u001b", "\\x1b", "&#27;")
        ),
        *map(wrapped, (40, 57, 80, 100, 120)),
    ],
)
def test_pasting_changes_nothing(paste):
    first, clean = findings(paste(TRACEBACK))[0], findings(TRACEBACK)[0]
    assert (clean["id"], clean["path"]) == ("cxx11-abi-mismatch", PLUGIN)
    assert {**first, "evidence": None} == {**clean, "evidence": None}


@pytest.mark.parametrize(
    "text",
    [
        r"C:\_work\.venv\_C.pyd torch\lib\_C.pyd",
        r"""f(char**, int**); g(**kwargs, **more); x = &copy; s = '\\'; v<b> a[0]""",
    ],
)
def test_what_only_resembles_markup_stays(text):
    assert as_printed(text) == text


def test_a_symbol_is_whole_wherever_a_wide_terminal_breaks_it():
    subject = findings(TRACEBACK)[0]["subject"]
    for width in range(135, 165):
        assert findings(wrapped(width)(TRACEBACK))[0]["subject"] == subject, width


@pytest.mark.parametrize(
    "following", ["Aborted (core dumped)", ">>> referenced by op.cc", "root@box:~#"]
)
def test_a_line_that_only_happens_to_fill_the_width_ends_there(following):
    line = "OSError: libop.so: undefined symbol: _Z6helperi".rjust(80, "/")
    assert findings(f"{line}\n{following}")[0]["subject"] == "helper(int)"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_encodings(work, encoding):
    log = "运行失败\r\nImportError: DLL load failed while importing _ext: 找不到指定的程序。\r\n"
    (work / "错误.log").write_bytes(log.encode(encoding))
    expected = explain(log).to_dict()
    assert ids(expected)[0] == "framework-version-skew"
    assert json.loads(explained("错误.log", "--format", "json").stdout) == expected
    assert (
        json.loads(explained("-", "--format", "json", stdin=log.encode(encoding)).stdout)
        == expected
    )


def test_the_root_error_comes_before_what_follows_from_it():
    log = (
        "W tensorflow/stream_executor/platform/default/dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot open shared object file\n"
        "WARNING Failed to import acme._C: ImportError('libdep.so: cannot open shared object file')\n"
        "AttributeError: '_OpNamespace' 'acme' object has no attribute 'twice'\n"
        "NameError: name '_C' is not defined\n"
    )
    assert [(each["subject"], each["severity"]) for each in findings(log)] == [
        ("libdep.so", "error"),
        ("twice", "warning"),
        ("libnvinfer.so.7", "warning"),
    ]


@pytest.mark.parametrize(
    ("fatal", "rule"),
    [
        (TRACEBACK, "cxx11-abi-mismatch"),
        ("Op type not registered 'Shift'", "op-library-not-loaded"),
    ],
)
def test_a_failure_that_the_program_survived_comes_after_the_fatal_one(fatal, rule):
    log = "UserWarning: no plots: libGL.so.1: cannot open shared object file\n" + fatal
    assert ids(explain(log), "error") == [rule, "dependency-not-found"]


def test_look_alikes_follow_with_the_command_that_settles_them():
    first, *others = findings("OSError: ./a$b/libop.so: invalid ELF header")
    assert [each["id"] for each in others] == ["wrong-platform", "not-a-shared-library"]
    assert {each["confidence"] for each in (first, *others)} == {"possible"}
    assert first["fix"]["commands"] == ["opdoctor check './a$b/libop.so'"]


@pytest.mark.parametrize("name", ["customAdd", "avg_pool", "rockchip_gain", "nvidiaScale"])
def test_a_name_that_only_starts_like_a_well_known_library_is_not_put_down_to_it(name):
    assert ids(explain(f"libop.so: undefined symbol: {name}"))[0] == "undefined-symbol"


def test_repeats_fold_into_one_finding():
    log = "".join(
        f"[rank{n}]: OSError: lib{n % 3}.so: cannot open shared object file\n" for n in range(9)
    )
    (only,) = findings(log)
    assert "lib1.so, lib2.so" in wording(only)


@pytest.mark.parametrize(
    "log",
    [
        "",
        CHATTER,
        "ModuleNotFoundError: No module named 'yaml'",
        "ModuleNotFoundError: No module named '_lzma'",
        "ModuleNotFoundError: No module named '_distutils_hack'",
        "ModuleNotFoundError: No module named '_init_paths'",
        "KeyError: 'Name'",
        "onnx error: this operation is not supported",
        "Could not locate config.json",
        "op.cc:1:10: fatal error: mine.h: No such file or directory",
        "[E] [TRT] While parsing node number 2 [Resize]:\nAssertion failed: scales.is_weights()",
        "Segmentation fault (core dumped)",
        "PermissionError: [WinError 5] Access is denied: 'C:\\\\logs'",
        "TypeError: unsupported operand type(s) for +: 'int' and 'torch.Size'",
        "AttributeError: module 'numpy' has no attribute 'float'",
        "error: version '1.2' not found in the index",
        'if "Unknown operator: Shift" in str(error):',
        'raise OSError("libop.so: cannot open shared object file")',
        "[TRT] [I] No importer registered for op: Shift. Attempting to import as plugin.\n[TRT] [I] Successfully created plugin: Shift",
    ],
)
def test_nothing_is_claimed_of_other_text(log):
    report = explain(log)
    assert (report.findings, report.verdict) == ([], "incomplete")
    assert [skip.id for skip in report.skipped] == ["no-error-recognised"]


@pytest.mark.parametrize("separator", ["\n", " "])
def test_an_error_is_found_at_any_place_in_a_long_log(separator):
    for lines in range(455, 560, 7):
        log = (CHATTER * lines + TRACEBACK + CHATTER * 200).replace("\n", separator)
        first, *others = findings(log)
        assert (first["path"], len(others)) == (PLUGIN, 2)
        assert first["evidence"][0].startswith(f"line {lines + 4 if separator != ' ' else 1}:")


def test_a_rare_error_is_found_among_many_kinds_wherever_its_line_breaks():
    rare = "OSError: /w/librare.so: cannot allocate memory in static TLS block"
    common = [each["log"] for each in EXAMPLES if "static TLS" not in each["log"]]
    crowd = "\n".join(common * 5) + "\n"
    for at in (rare.index("allocate"), rare.index("mory")):
        report = explain(f"{crowd}{rare[:at]}\n{rare[at:]}\n{crowd}")
        assert "static-tls-exhausted" in ids(report), at


@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from(EXAMPLES), max_size=60), max_size=4))
def test_sifting_finds_the_cues_that_a_plain_search_does(passages):
    cues = {form.cue for kind in kinds() for form in kind.forms}
    search = CueSearch(cues)
    for text in ("\n".join(each["log"] for each in examples) for examples in passages):
        letters = cue_of(text)
        assert search.found_in(text) >= {cue for cue in cues if cue in letters}


def test_a_log_full_of_one_message_is_read_at_both_ends_and_says_so():
    report = explain(
        "ModuleNotFoundError: No module named 'yaml'\n" * 30_000 + "No module named 'acme._C'"
    )
    assert ids(report, "error") == ["extension-not-built"]
    assert [skip.id for skip in report.skipped] == ["repeats-not-read"]


def test_the_report_names_the_machine_of_the_log():
    target = explain("torch==2.1.2\n" + TRACEBACK).to_dict()["target"]
    assert (target["platform"], target["python"]) == ("Linux", "3.10")
    assert [(each["backend"], each["version"]) for each in target["runtimes"]] == [
        ("pytorch", "2.1.2")
    ]


def test_every_form_matches_its_own_spelling():
    def sample(match):
        return " " if match[1] == "..." else SAMPLES[match[1].rpartition(":")[2]]

    for form in (form for kind in kinds() for form in kind.forms):
        text = re.sub(r"\{([\w:.]+)\}", sample, form.spelling)
        assert form.pattern().fullmatch(text.lower()), form.spelling
        explain(text)


def test_every_reading_names_rules_and_has_both_languages():
    readings = [reading for kind in kinds() for reading in kind.readings]
    advice = [say.tables["fix"], say.tables["title"], *(runtime.fix for runtime in runtimes())]
    named = {rule for each in readings for rule in each.causes}.union(*advice)
    assert named <= set(rules())
    texts = [text for each in readings for text in (each.why, each.fix) if text]
    for text in (*texts, *(text for table in advice for text in table.values())):
        assert set(text) == set(LANGUAGES), text
        assert placeholders(text["en"]) == placeholders(text["zh"]), text
    for reading in readings:
        assert all(re.compile(each) for each in (*reading.when.values(), *reading.unless.values()))


@settings(max_examples=60)
@given(st.lists(st.sampled_from([each["log"] for each in EXAMPLES]), max_size=4), st.data())
def test_no_mixture_of_damaged_messages_breaks_it(logs, data):
    text = data.draw(st.sampled_from(["\n", " ", ""])).join(logs)
    start = data.draw(st.integers(0, len(text)))
    text = (
        text[:start]
        + data.draw(st.text(max_size=3))
        + text[start + data.draw(st.integers(0, 40)) :]
    )
    shown = json.dumps(explain(text).to_dict("zh"))
    assert "\\u001b" not in shown.replace("\\\\", "")


def test_the_command_exits_0_and_speaks_chinese():
    done = opdoctor("explain", "-", "--lang", "zh", input=TRACEBACK)
    assert done.returncode == 0
    assert "错误[cxx11-abi-mismatch]" in done.stdout


def test_it_needs_no_module_that_only_linux_has():
    script = (
        "import sys, subprocess\n"
        "sys.modules.update(dict.fromkeys(['fcntl', 'resource', 'termios', 'pwd', 'grp', 'pty']))\n"
        "from opdoctor.cli import cli\n"
        "cli(['explain', '-'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], input=TRACEBACK, capture_output=True, text=True, check=True
    )
    assert "error[cxx11-abi-mismatch]" in done.stdout


def test_what_is_no_log_is_refused_with_the_cause(work):
    (work / "libop.so").write_bytes(b"\x7fELF" + bytes(60))
    with open(work / "huge.log", "wb") as file:
        file.truncate(LARGEST_LOG + 1)
    causes = {
        "libop.so": "opdoctor check",
        ".": "opdoctor check",
        "huge.log": "larger than 256 MiB",
        "absent.log": "neither a file nor a rule",
        "undefined-symbols": "Did you mean undefined-symbol?",
    }
    for argument, cause in causes.items():
        done = explained(argument)
        assert (done.exit_code, cause in done.output) == (2, True), argument
