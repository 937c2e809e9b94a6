"""SARIF, JUnit, GitHub's commands and the JSON Schema, as their consumers read them."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import jsonschema
import pytest
from formats import (
    FORMATS,
    in_every_format,
    invoke,
    junit_cases,
    markdown_table,
    markdown_tokens,
    obeyed_commands,
    sarif_run,
)
from support import REPORT_SCHEMA, opdoctor

from opdoctor.diagnosis.registry import rules
from opdoctor.report import github
from opdoctor_checks.stages.dependencies import portability
from opdoctor_gallery.gallery import load_case

MIXED = """lib lib/libdep.so "$DEP"
           lib libwarns.so "$USES_DEP" lib/libdep.so "$(runpath lib)"
           lib libsound.so "$ALONE"
           lib libbroken.so 'int gone(void); int op(void) { return gone(); }'"""
PLUGINS = ["libwarns.so", "libsound.so", "libbroken.so"]
WHEEL = """mkdir -p w/acme-$V.dist-info w/acme && : > w/acme/__init__.py
           printf 'Name: acme\\nVersion: %s\\n' $V > w/acme-$V.dist-info/METADATA
           echo 'acme/__init__.py,,' > w/acme-$V.dist-info/RECORD
           lib gone/libgone.so "$DEP"
           lib w/acme/libs/libdep.so "$DEP" gone/libgone.so
           lib w/acme/libop.so "$USES_DEP" w/acme/libs/libdep.so "$(runpath '$ORIGIN/libs')"
           lib w/acme/liblost.so "$USES_DEP" w/acme/libs/libdep.so
           echo 'import ctypes; ctypes.CDLL(__path__[0] + "/libop.so")' > w/acme/__init__.py
           (cd w && "$PYTHON" -m zipfile -c ../acme-$V-py3-none-linux_x86_64.whl *)
           rm -r w gone"""


def closed(schema):
    """The published schema allows keys to be added; the tests allow none that it lacks."""
    if not isinstance(schema, dict):
        return list(map(closed, schema)) if isinstance(schema, list) else schema
    inner = {key: closed(value) for key, value in schema.items()}
    return {"additionalProperties": False, **inner} if "properties" in schema else inner


def test_one_run_says_the_same_in_each_format(sh, work):
    sh(MIXED)
    status, out = in_every_format(work, "check", *PLUGINS, "--static")
    expected = [
        ("undefined-symbol", "error", "libbroken.so"),
        ("rpath-not-portable", "warning", "libwarns.so"),
    ]
    run = sarif_run(out["sarif"])
    assert status == 1
    assert [
        (
            each["ruleId"],
            each["level"],
            each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        )
        for each in run["results"]
    ] == expected
    for result in run["results"]:
        rule = run["tool"]["driver"]["rules"][result["ruleIndex"]]
        assert rule["id"] == result["ruleId"]
        assert rules()[rule["id"]].fix in rule["help"]["text"]
    assert [
        (properties["title"].split()[1], level, properties["file"])
        for level, properties, _ in obeyed_commands(out["github"])
    ] == expected
    assert junit_cases(out["junit"]) == {
        ("opdoctor", "libwarns.so"): [],
        ("opdoctor", "libsound.so"): [],
        ("opdoctor", "libbroken.so"): ["Failure"],
    }
    totals = ElementTree.fromstring(out["junit"]).attrib
    assert (totals["tests"], totals["failures"], totals["errors"]) == ("3", "1", "0")
    assert invoke("check", *PLUGINS, "--static", "--format", "junit").stdout == out["junit"]


@pytest.mark.parametrize(
    ("arguments", "status", "results", "levels"),
    [
        (["libwarns.so", "--static"], 0, [], ["warning"]),
        (["libwarns.so", "--static", "--fail-on=warning"], 1, ["Failure"], ["error"]),
        (["libbroken.so", "--target=none"], 0, ["Skipped"], ["warning"]),
        (["libbroken.so", "--target=none", "--strict"], 1, ["Failure"], ["error"]),
        (["libbroken.so", "--static", "--ignore=undefined-symbol"], 0, [], []),
    ],
)
def test_red_means_a_failing_status(sh, work, arguments, status, results, levels):
    sh(MIXED)
    exit_code, out = in_every_format(work, "check", *arguments)
    assert exit_code == status
    assert list(junit_cases(out["junit"]).values()) == [results]
    assert [level for level, _, _ in obeyed_commands(out["github"])] == levels
    run = sarif_run(out["sarif"])
    assert run["invocations"][0]["executionSuccessful"] == ("--strict" not in arguments)
    suppressed = [each["level"] for each in run["results"] if each["suppressions"]]
    assert suppressed == ["note"] * ("--ignore=undefined-symbol" in arguments)


def test_a_crashed_check_is_never_green(sh, monkeypatch):
    monkeypatch.setattr(portability, "check_portability", lambda case: 1 / 0)
    sh('lib libop.so "$ALONE"')
    done = invoke("check", "libop.so", "--static", "--format=junit", "--also=sarif=out.sarif")
    assert (done.exit_code, list(junit_cases(done.stdout).values())) == (2, [["Error"]])
    assert not sarif_run(Path("out.sarif").read_text())["invocations"][0]["executionSuccessful"]


@pytest.mark.parametrize(
    "command",
    [
        ["check", "libop.so", "-v", "--ignore=undefined-symbol"],
        ["check", "libop.so", "--target=none", "--target=env.json", "--lang=zh"],
        ["explain", "error.log"],
        ["explain", "glibc-too-old"],
        ["probe", "onnxruntime"],
        ["env"],
        ["run", "--", sys.executable, "-c", "import ctypes; ctypes.CDLL('./libop.so')"],
        pytest.param(["demo"], marks=pytest.mark.slow),
    ],
    ids=lambda command: "-".join(command[:3])[:30],
)
def test_every_command_has_every_format(sh, work, command):
    sh('lib libop.so "$USES_DEP"; echo "OSError: libop.so: undefined symbol: dep" > error.log')
    described = {"target": {"platform": "Linux", "runtimes": []}, "environment": {}}
    (work / "env.json").write_text(json.dumps(described))
    name, *arguments = command
    done = opdoctor(name, *(f"--also={form}=out.{form}" for form in FORMATS), *arguments)
    assert done.returncode == (name == "run"), done.stderr
    report = json.loads((work / "out.json").read_text())
    jsonschema.validate(report, closed(REPORT_SCHEMA))
    found = [each["id"] for key in ("findings", "ignored") for each in report.get(key, ())]
    run = sarif_run((work / "out.sarif").read_text())
    assert [each["ruleId"] for each in run["results"]] == found
    assert {each["id"] for each in run["tool"]["driver"]["rules"]} == set(
        found or filter(None, [report.get("id")])
    )
    results = junit_cases((work / "out.junit").read_text()).values()
    assert (["Failure"] in results) == (report.get("verdict") == "fail")
    annotated = [each["title"] for _, each, _ in obeyed_commands((work / "out.github").read_text())]
    assert {f"opdoctor {each['id']}" for each in report.get("findings", ())} <= set(annotated)


def test_the_schemas_refuse_a_wrong_report(sh, work):
    sh('lib libop.so "$USES_DEP"')
    _, out = in_every_format(work, "check", "libop.so", "--static")
    for old, new in (
        ('"error"', '"fatal"'),
        ('"verdict"', '"result"'),
        ('"schema": 1', '"schema": 2'),
    ):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(json.loads(out["json"].replace(old, new)), REPORT_SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        sarif_run(out["sarif"].replace('"error"', '"fatal"'))


def test_names_from_files_stay_text(sh, work):
    nasty = "\x1b[2J\x9b\x07\r\n::error::x%0A,##[error]<b>&amp;]]>[a](http://b.example)`|{0}\ufffe\u202e"
    harmless = "plain.name"

    def outputs(name):
        import onnx

        symbol = "S" * len(name.encode())
        sh(f"lib libop.so 'int {symbol}(void); int op(void) {{ return {symbol}(); }}' -s")
        library = f"::warning::{name.replace('/', '')}.so"
        Path(library).write_bytes(
            Path("libop.so").read_bytes().replace(symbol.encode(), name.encode())
        )
        node = onnx.helper.make_node(name, ["x"], ["y"], domain="acme")
        imports = [onnx.helper.make_opsetid("acme", 1)]
        graph = onnx.helper.make_graph([node], "main", [], [])
        onnx.save(onnx.helper.make_model(graph, opset_imports=imports, ir_version=8), "model.onnx")
        policy = {"id": "undefined-symbol", "reason": name}
        Path("ignoring.toml").write_text(
            "[[ignore]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in policy.items())
        )
        target = f"{library}.json"
        Path(target).write_text(
            json.dumps({"target": {"platform": f"Linux {name}", "runtimes": []}, "environment": {}})
        )
        runs = (
            [library, "--static"],
            ["model.onnx", "--static"],
            [library, "--static", "--config=ignoring.toml"],
            [library, "--target=none", f"--target={target}"],
        )
        return library, [in_every_format(work, "check", *each)[1] for each in runs]

    (library, hostile), (_, plain) = outputs(nasty), outputs(harmless)
    for out, twin in zip(hostile, plain, strict=True):
        for form, text in out.items():
            assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", text), form
            assert "[2J" in text, form
        # A long name is cut, and a line says so.
        texts = (each["text"].replace("Shortened; -v shows all.\n", "") for each in (out, twin))
        assert len({each.count("\n") for each in texts}) == 1
        for read in (
            lambda each: [token.type for token in markdown_tokens(each["markdown"])],
            lambda each: [element.tag for element in ElementTree.fromstring(each["junit"]).iter()],
            lambda each: [
                (level, list(keys)) for level, keys, _ in obeyed_commands(each["github"])
            ],
        ):
            assert read(out) == read(twin)
        for result in sarif_run(out["sarif"])["results"]:
            assert not re.search(r"\]\(|(?<!\{)\{0\}", result["message"]["text"])
    assert json.loads(hostile[0]["json"])["findings"][0]["subject"] == nasty
    assert nasty in json.loads(hostile[1]["json"])["findings"][0]["subject"]
    assert "::error::x%0A,##[error]" in obeyed_commands(hostile[0]["github"])[0][1]["file"]
    assert "`|{0}" in markdown_table(hostile[3]["markdown"])[1][0]
    place = sarif_run(hostile[0]["sarif"])["results"][0]["locations"][0]["physicalLocation"]
    assert re.fullmatch(r"[\w%.-]+", uri := place["artifactLocation"]["uri"])
    assert unquote_to_bytes(uri) == os.fsencode(library)


def test_a_name_that_is_not_utf_8_can_be_written_in_every_format(sh, work):
    sh('lib libop.so "$USES_DEP"')
    (work / "libop.so").rename(name := os.fsdecode("算子.so".encode("gbk")))
    _, out = in_every_format(work, "check", name, "--static")
    assert list(junit_cases(out["junit"]).values()) == [["Failure"]]
    assert "%CB%E3%D7%D3.so" in json.dumps(sarif_run(out["sarif"]))


def test_the_same_inputs_give_the_same_bytes(sh, work):
    sh(f"V=1.0\n{WHEEL}\n{MIXED}")
    arguments = [*PLUGINS, "acme-1.0-py3-none-linux_x86_64.whl", "-v"]

    def written(seed):
        also = (f"--also={form}=out.{form}" for form in FORMATS)
        done = opdoctor("check", *arguments, *also, environ={"PYTHONHASHSEED": seed})
        assert done.returncode == 1, done.stderr
        return {form: (work / f"out.{form}").read_text() for form in FORMATS}

    first = written("1")
    assert ".whl/acme/libs/libdep.so" in first["text"]
    assert written("2") == first


def test_a_fingerprint_outlasts_language_checkout_and_release(sh, work, monkeypatch):
    def fingerprints(*arguments):
        results = sarif_run(invoke("check", *arguments, "--static", "--format=sarif").stdout)[
            "results"
        ]
        return [each["partialFingerprints"]["opdoctor/v1"] for each in results]

    sh(f"V=1.0\n{WHEEL}\nmkdir other; cd other; V=2.0rc1\n{WHEEL}")
    first = fingerprints("acme-1.0-py3-none-linux_x86_64.whl")
    assert len(set(first)) == len(first) > 1
    monkeypatch.chdir("other")
    assert fingerprints(work / "other/acme-2.0rc1-py3-none-linux_x86_64.whl", "--lang=zh") == first


def test_github_gets_paths_from_the_workspace_and_a_summary_that_fits(sh, work, monkeypatch):
    sh('lib libop.so "$USES_DEP"; echo earlier > summary.md')
    environ = {"GITHUB_WORKSPACE": str(work.parent), "GITHUB_STEP_SUMMARY": "summary.md"}
    check = ("check", "libop.so", "--static")
    invoke(*check, **environ)
    done = invoke(*check, "--format=github", **environ)
    assert obeyed_commands(done.stdout)[0][1]["file"] == "work/libop.so"
    markdown = invoke(*check, "--format=markdown").stdout
    assert (work / "summary.md").read_text() == f"earlier\n{markdown}\n"
    monkeypatch.setattr(github, "LARGEST_SUMMARY", 200)
    invoke(*check, "--format=github", GITHUB_STEP_SUMMARY="short.md")
    assert re.fullmatch(r".*fail: 1 error.*\n\n.*too large.*\s+", (work / "short.md").read_text())


@pytest.mark.parametrize(
    ("also", "cause"),
    [
        ("xml=out.xml", "The formats are"),
        ("sarif", "FORMAT=FILE"),
        ("sarif=build/libop.so", "would overwrite"),
        ("sarif=opdoctor.toml", "would overwrite"),
    ],
)
def test_a_wrong_also_is_refused(sh, also, cause):
    sh("""lib build/libop.so "$ALONE"; echo 'paths = "build"' > opdoctor.toml""")
    done = invoke("check", "--also", also)
    assert (done.exit_code, cause in done.stderr) == (2, True)


def test_a_model_fails_with_its_plugin_and_a_bystander_does_not(sh, work, store):
    built = load_case("migraphx/unknown-operator").build("broken", work, store)
    sh('lib libsound.so "$ALONE"')
    done = invoke("check", *built.arguments, "libsound.so", "--format=junit", **built.environ)
    results = {case: kinds for (_, case), kinds in junit_cases(done.stdout).items()}
    assert results == {
        "lib_RegionProposal.so": ["Failure"],
        "model.onnx": ["Failure"],
        "libsound.so": [],
    }
