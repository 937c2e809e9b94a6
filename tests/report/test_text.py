"""The text report: the answer first, on one screen, and the rest behind -v."""

import json
import re
from dataclasses import replace

import pytest
from screen import assert_fits, rows_of
from support import REPOSITORY, log_examples, on_terminal, opdoctor

from opdoctor import explain
from opdoctor.decide import decide
from opdoctor.diagnosis.findings import Detail, Finding, Fix, Remark, Skip
from opdoctor.diagnosis.report import Installed, Inventory, Plan, TargetSummary, make_report
from opdoctor.report.markdown import Post
from opdoctor.text import LANGUAGES, Text, say, sentences, some

LOGS = REPOSITORY / "tests" / "explain"
SITE = "/opt/env/lib/python3.11/site-packages"


def words(template, **parameters):
    return Text(dict.fromkeys(LANGUAGES, template), parameters)


def fault(name="a", evidence=(), commands=(), fix=None, **more):
    fix = Fix(fix or words(f"Mend {name}."), commands)
    message = words("{name} is broken", name=name)
    return Finding("undefined-symbol", "symbols", message, fix, name, evidence=evidence, **more)


def report_on(*outcomes, **more):
    return replace(make_report(decide(outcomes), TargetSummary("Linux", None, [])), **more)


def planned(report, *commands, **more):
    text = sentences(*(each.fix.text for each in report.findings))
    return replace(report, plan=Plan(text, commands, covers=tuple(report.findings), **more))


def test_every_known_message_is_explained_on_one_screen():
    logs = [each["log"] for each in log_examples()]
    posts = (LOGS / "public_reports.jsonl").read_text(encoding="utf-8").splitlines()
    for log in (*logs, *(json.loads(each)["log"] for each in posts)):
        assert_fits(explain(log))


@pytest.mark.parametrize("word", ["word ", "字"])
def test_a_huge_finding_fits_and_is_whole_in_the_json_and_with_v(word):
    names = [f"name{number}" for number in range(50)]
    evidence = [words(f"proof {at}: {{text}} is why", text=word * 200) for at in range(30)]
    evidence[1] = words("it lacks {names}", names=some(names, 40))
    evidence[-1] = words('node "{name}"', name="x" * 1000)
    skips = [Skip("open", "load", words(f"open {at}; run it to see")) for at in range(9)]
    report = report_on(
        fault(evidence=tuple(evidence), fix=words("Do this one thing. " * 99)), *skips
    )
    assert_fits(report)
    text, whole = report.to_text(), report.to_text(verbose=True)
    for kept in ("proof 0: ", "is why", "open 0; run it to see", "undecided: 8 more", "-v shows"):
        assert kept in text
    for hidden in ("proof 15", "name39 and 10 more", "open 8"):
        assert hidden not in text
        assert hidden in whole
        assert hidden in json.dumps(report.to_dict())
    assert "-v shows" not in whole


def test_a_shortened_list_still_counts_its_items():
    names = some([f"libsomething_{number}.so" for number in range(50)], 40)
    text = report_on(fault(evidence=(words("also {names}", names=names),))).to_text()
    assert "libsomething_5.so and 44 more\n" in text


def test_listings_skipped_steps_and_notes_wait_for_v():
    aside = Text({"en": "further names", "zh": "其他", "shown": "verbose"}, {})
    report = report_on(
        fault(evidence=(aside,)),
        fault("remarkable", severity="note"),
        Skip("x", "run", words("no GPU here"), undecided=False),
        Detail(words("Built for"), [(0, words("GCC"))]),
        Remark(words("Kept in a folder"), []),
    )
    for hidden in ("further names", "remarkable", "no GPU here", "Built for"):
        assert hidden not in report.to_text()
        assert hidden in report.to_text(verbose=True)
    assert "Kept in a folder" in report.to_text()


@pytest.mark.parametrize(
    ("template", "value", "shown"),
    [
        ("at {x}", "{work}/lib/libdep.so", "at lib/libdep.so"),
        ("at {x}", "{work}/libdep.so", "at ./libdep.so"),
        ("in {x}, too", "{work}", "in ., too"),
        ("at {x}", "{work}2/libdep.so", "at ~/work2/libdep.so"),
        ("at {x}", "/mnt{work}/libdep.so", "at /mnt{work}/libdep.so"),
        ("says: {x}", f"{SITE}/acme/_C.so: no", "says: acme/_C.so: no"),
        ("in {x}", SITE, f"in {SITE}"),
        ('the entry "{x}"', "{work}/lib", 'the entry "{work}/lib"'),
        ("run `ldd {x}`", "{work}/a.so", "run `ldd {work}/a.so`"),
        ("with {x}", "-L{work}/lib", "with -L{work}/lib"),
    ],
)
def test_paths_are_short_but_for_those_to_be_copied(work, monkeypatch, template, value, shown):
    monkeypatch.setenv("HOME", str(work.parent))
    evidence = words(template, x=value.format(work=work))
    fix = words("Put {folder} on the path.", folder=work)
    finding = fault("a", (evidence,), (f"ls {work}/a.so",), fix, path=f"{SITE}/acme/_C.so")
    text = report_on(finding).to_text()
    assert f"  --> acme/_C.so\n  - {shown.format(work=work)}\n" in text
    assert f"fix: Put {work} on the path.\n      ls {work}/a.so\n" in text


def test_copies_in_two_site_packages_stay_apart():
    other = words("it hides {path}", path="/usr/lib/python3/dist-packages/acme/_C.so")
    text = report_on(fault(evidence=(other,), path=f"{SITE}/acme/_C.so")).to_text()
    assert f"--> {SITE}/acme/_C.so" in text
    assert "it hides /usr/lib/python3/dist-packages/acme/_C.so" in text


def test_with_one_fault_the_fix_and_the_plan_are_one_block():
    report = report_on(fault(commands=("step", "another way")))
    report = planned(report, "step", verified=True, trial=words("tried: it works"))
    assert report.to_text() == (
        "error[undefined-symbol]: a is broken  (confirmed)\n"
        "  fix (verified): Mend a.\n      step\n  tried: it works\n"
        "  not a step, but an alternative or a look-up:\n      another way\n\n"
        "fail: 1 error\n"
    )


def test_with_several_faults_the_packages_come_first_and_the_plan_last():
    packages = [Installed("a", "1.0", "fail"), Installed("torch", "2.7.1+cpu", "pass")]
    report = report_on(
        fault("a", commands=("one",)),
        fault("b", commands=("one", "two")),
        inventory=Inventory(words("Python 3.11 in .venv"), packages),
    )
    assert planned(report, "one", "two").to_text() == (
        "Python 3.11 in .venv\n ✗ a 1.0\n ✓ torch 2.7.1+cpu\n\n"
        "error[undefined-symbol]: a is broken  (confirmed)\n\n"
        "error[undefined-symbol]: b is broken  (confirmed)\n\n"
        "To fix it:\n  - Mend a.\n  - Mend b.\n      one\n      two\n\n"
        "fail: 2 errors\n"
    )
    assert report.to_text().count("  one\n") == 1


def test_the_packages_share_the_screen():
    packages = [Installed(f"p{number}", "1", "pass") for number in range(4)]
    evidence = tuple(words("{at} {text}", at=at, text="word " * 33) for at in range(9))
    report = report_on(fault(evidence=evidence), inventory=Inventory(words("Python"), packages))
    assert rows_of(report, "en") <= 20


def test_a_post_ends_with_the_plan_and_hides_what_is_private_in_it(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/lihua")
    monkeypatch.setenv("INDEX_TOKEN", "k8Zq2LmX9vTb4Rw7")
    private = say("verbatim", text="/srv/lihua/env k8Zq2LmX9vTb4Rw7")
    command = "/srv/lihua/env/bin/pip install a --key k8Zq2LmX9vTb4Rw7"
    inventory = Inventory(private, [Installed("<b>a</b>", "1.0", "fail")])
    report = report_on(fault(commands=(command,), fix=private), inventory=inventory)
    report = planned(report, command, trial=private)
    post = str(Post("en").add_report(report))
    assert "lihua" not in post
    assert "k8Zq" not in post + report.to_text()
    assert "- ✗ `<b>a</b> 1.0`" in post
    assert post.count("pip install") == 1
    assert "```sh\n~/env/bin/pip install a" in post.rpartition("</details>")[2]


@pytest.mark.parametrize("command", [["check", "libop.so"], ["run", "--", "./app"]])
def test_v_gives_whole_paths(sh, work, command):
    sh("""lib far/libdep.so "$DEP"; lib libop.so "$USES_DEP" -Lfar -ldep
    printf '#!/bin/sh\\n%s -c "import ctypes; ctypes.CDLL(\\\\"./libop.so\\\\")"' "$PYTHON" > app
    chmod +x app""")
    for flags, path in (([], "far/libdep.so"), (["-v"], f"{work}/far/libdep.so")):
        done = opdoctor(command[0], *flags, *command[1:])
        assert f"a copy is at {path}," in done.stdout + done.stderr


def test_work_that_has_no_row_of_its_own_still_shows_progress(work):
    slow = work / "python"
    slow.write_text('#!/bin/sh\nsleep 2\nexec python3 "$@"\n')
    slow.chmod(0o755)
    shown = on_terminal("env", "--python", str(slow))
    assert re.search("[⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏]", shown)


def test_many_faults_of_one_rule_are_all_named_and_no_fix_is_lost():
    report = report_on(*(fault(name, (words(f"proof of {name}"),)) for name in "abcdefg"))
    report = replace(report, plan=Plan(words("Mend a."), covers=tuple(report.findings)))
    text, whole = report.to_text(), report.to_text(verbose=True)
    assert (text.count("is broken"), text.count("proof of"), text.count("Mend")) == (7, 5, 5)
    assert (whole.count("proof of"), whole.count("Mend")) == (7, 7)
