"""The report to post, and the Chinese one."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.cells import cell_len
from support import on_terminal, opdoctor

from opdoctor.decide import decide
from opdoctor.diagnosis.findings import Detail, Finding, Fix, Skip
from opdoctor.diagnosis.report import TargetSummary, make_report
from opdoctor.report.anonymity import Anonymiser
from opdoctor.report.markdown import Post
from opdoctor.text import say, some

FOLDS = re.compile(r"<details>\n<summary>[\w ]+</summary>\n|</details>\n")
HOSTILE = [
    "</details>", "<img src=x>", "[a](http://b.example)", "`", "```", "**", "_", "\n", "\n# ",
    "@octocat", "#12", "\\", "&lt;", "|", "~~~", " ", "x", "\x1b[2J",
]  # fmt: skip


def parsed(post):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(post)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def post_about(name):
    text = say("dangling-path", path=name, to=some([name, name]))
    finding = Finding("undefined-symbol", "symbols", text, Fix(text, (name,)), name, name, (text,))
    outcomes = [finding, Skip("x", "load", text), Detail(text, [(0, text)])]
    return str(Post("en").add_report(make_report(decide(outcomes), TargetSummary(name, None, []))))


@given(st.lists(st.sampled_from(HOSTILE), max_size=6).map(lambda parts: f"a.{''.join(parts)}"))
def test_foreign_text_changes_no_structure_and_stays_in_code(name):
    post = post_about(name)
    tokens, harmless = parsed(post), parsed(post_about("a.so"))
    assert [each.type for each in tokens] == [each.type for each in harmless]
    prose = [[each.content for each in side if each.type == "text"] for side in (tokens, harmless)]
    assert prose[0] == prose[1]
    assert all(FOLDS.fullmatch(each.content) for each in tokens if each.type == "html_block")
    assert "\x1b" not in post


def test_the_verdict_comes_first_and_the_detail_is_folded(sh, work):
    sh('lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP" far/libdep.so')
    environ = {"HOME": str(work), "USER": "far"}
    done = opdoctor("check", "libop.so", "--format", "markdown", environ=environ)
    visible = re.sub(r"(?s)<details>.*?</details>", "", done.stdout)
    assert done.returncode == 1
    assert "fail: 1 error" in visible.splitlines()[0]
    assert "`dependency-not-found`: `libop.so` needs `libdep.so`" in visible
    assert "the loader looked in" not in visible
    assert "export LD_LIBRARY_PATH=~/<user>" in visible
    assert str(work) not in done.stdout


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["explain", "op-parser-missing"], r"register\_op\_parser"),
        (["explain", "-"], "`glibc-too-old`"),
        (["probe", "onnxruntime"], "✓ run"),
        (["env"], "<summary>Environment</summary>"),
        (["demo"], "```sh\nopdoctor check lib"),
    ],
)
def test_every_command_writes_markdown(work, arguments, expected):
    log = "OSError: /lib/libc.so.6: version `GLIBC_2.38' not found (required by /x/libop.so)"
    done = opdoctor(*arguments, "--format", "markdown", input=log)
    assert (done.returncode, expected in done.stdout) == (0, True), done.stdout


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/srv/li/op.so:/srv/li", "~/op.so:~"),
        ("-L/srv/li/lib -Wl,-rpath,/srv/li", "-L~/lib -Wl,-rpath,~"),
        ("/srv/lib/liblinear.so", "/srv/lib/liblinear.so"),
        ("/data/srv/li/x", "/data/srv/<user>/x"),
        ("/tmp/torch_li/x", "/tmp/torch_<user>/x"),
        ("running on gpu7.lab.example. Or gpu7", "running on <host>. Or <host>"),
        ("/home/wang/x -I/home/wang /Users/王/x", "/home/<user>/x -I/home/<user> /Users/<user>/x"),
        ("file:%2Fsrv%2Fli%2Fx a%2Fli", "file:~%2Fx a%2F<user>"),
        (r"\/srv\/li\/x /srv//li/x", r"~\/x ~/x"),
        (r"c:\\users\\Wang Wei\\x", r"c:\\users\\<user>\\x"),
        ("%2Fhome%2Fwang%2Fx ../home/wang/x", "%2Fhome%2F<user>%2Fx ../home/<user>/x"),
        ("/tmp/pytest-of-wang/x ~li/x", "/tmp/pytest-of-<user>/x ~<user>/x"),
        ("(base) wang@lab-3:~/op$ make", "(base) <user>@<host>:~/op$ make"),
        (r"C:\Users\wang\op.dll", r"C:\Users\<user>\op.dll"),
    ],
)
def test_private_names_are_replaced(monkeypatch, text, shown):
    for name, value in {"HOME": "/srv/li/", "USER": "li", "HOSTNAME": "gpu7.lab.example"}.items():
        monkeypatch.setenv(name, value)
    assert Anonymiser()(text) == shown


def test_the_real_host_name_is_replaced_and_a_root_home_is_harmless(monkeypatch):
    monkeypatch.setenv("HOME", "/")
    monkeypatch.setattr("platform.node", lambda: "node3")
    assert Anonymiser()("node3:/usr/lib") == "<host>:/usr/lib"


@pytest.mark.parametrize(
    ("environ", "is_chinese"),
    [
        ({"LANG": "zh_CN.UTF-8"}, True),
        ({"LANG": "en_US.UTF-8", "LANGUAGE": "zh_CN:en"}, True),
        ({"LC_ALL": "C", "LANG": "zh_CN.UTF-8", "LANGUAGE": "zh_CN"}, False),
    ],
)
def test_the_locale_chooses_the_language(environ, is_chinese):
    assert ("修复" in opdoctor("explain", "crash-on-load", environ=environ).stdout) == is_chinese


def test_chinese_wraps_at_the_margin_and_lines_up_behind_its_label():
    shown = on_terminal("explain", "op-parser-missing", "--lang", "zh")
    rows = re.sub(r"\x1b\[[\d;]*m", "", shown).splitlines()
    first, *rest = rows[next(at for at, row in enumerate(rows) if row.startswith("修复：")) :]
    assert max(map(cell_len, rows)) <= 80
    assert cell_len(first) > 60
    assert {len(row) - len(row.lstrip()) for row in rest} == {cell_len("修复：")}
    assert not any(row.lstrip().startswith(tuple("，。；：、）")) for row in rows)
