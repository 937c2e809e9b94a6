"""What scripts rely on. Each list is a floor: add to it, and never take from it."""

import inspect
import json
from dataclasses import fields

import click
import pytest
from formats import invoke
from support import REPORT_SCHEMA

import opdoctor
from opdoctor.cli.group import cli
from opdoctor.diagnosis.registry import backends, rules

COMMON = "--format= --output= --also+ --lang="
# A trailing = takes a value, and + takes one each time that it is repeated.
OPTIONS = {
    "check": """--backend= --expect-op+ --init+ --static --no-static --python= --host= --pid= --sysroot=
        --target+ --import+ --preload+ --gpu-arch+ --soc= --timeout= --fail-on= --strict --no-strict
        --ignore+ --config= --no-config --verbose -v""",
    "explain": "",
    "probe": "--python= --timeout= --keep= --strict",
    "env": "--python=",
    "run": "--timeout=",
    "snapshot": "--python= --sysroot= --include+ --collector",
    "demo": "",
}
CHOICES = {
    "--format": "text json markdown sarif junit github",
    "--lang": "en zh",
    "--fail-on": "error warning",
}
BACKENDS = "cann jax litert migraphx mindspore onnxruntime openvino paddle pytorch rknn tensorflow tensorrt"
RULE_IDS = """
corrupt-or-placeholder-file not-a-shared-library wrong-architecture wrong-platform
package-layout-invalid dependency-not-found shadowed-library rpath-not-portable glibc-too-old
libstdcxx-too-old symbol-version-missing toolkit-version-mismatch driver-missing-or-too-old
cpu-gpu-build-mismatch template-not-instantiated source-left-out missing-link-library symbol-hidden
extern-c-mismatch signature-mismatch cxx11-abi-mismatch cxx-standard-mismatch framework-version-skew
python-version-mismatch framework-not-imported-first undefined-symbol executable-stack
static-tls-exhausted crash-on-load prints-on-load entry-point-missing entry-point-signature
plugin-api-too-new plugin-misplaced extension-not-built source-tree-shadows-install
registration-missing op-parser-missing duplicate-registration op-library-not-loaded
builtin-plugins-not-initialized delegate-not-applied op-name-mismatch op-domain-mismatch
op-version-mismatch op-signature-mismatch op-not-registered op-class-invalid exporter-fallback-op
op-unsupported-by-runtime runtime-older-than-model no-kernel-for-device gpu-arch-not-compiled
runtime-broken toolchain-broken kernel-wrong-result runtime-not-found env-var-unknown
env-var-missing env-var-invalid env-var-set-too-late api-does-not-exist limit-exceeded
unused-ignore
"""
JSON_KEYS = {
    "report": "schema tool_version verdict target stages findings ignored skipped details libraries policy targets",
    "machine": "platform python runtimes",
    "finding": "id stage backend severity confidence path subject message evidence fix",
    "skip": "id stage reason undecided path",
}
PUBLIC_NAMES = "Finding Fix InputError Report Skip check explain"
KEYWORDS = """paths backend expect_ops init static python host pid sysroot target imports preload gpu_archs
    soc timeout fail_on strict ignore verbose config"""


@pytest.mark.parametrize("name", OPTIONS)
def test_commands_and_flags(name):
    offered = set()
    for option in cli.get_command(click.Context(cli), name).params:
        if isinstance(option, click.Option):
            mark = "" if option.is_flag else "+" if option.multiple else "="
            offered |= {flag + mark for flag in (*option.opts, *option.secondary_opts)}
            assert not option.required
            if choices := CHOICES.get(option.opts[0]):
                assert set(choices.split()) <= set(option.type.choices)
    assert set(f"{COMMON} {OPTIONS[name]}".split()) <= offered


def test_backends_and_rule_ids():
    assert set(BACKENDS.split()) <= set(backends())
    assert set(RULE_IDS.split()) <= set(rules())


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("check libsound.so --static --strict", 0),
        ("check libbroken.so --static", 1),
        ("check libbroken.so --target none", 0),
        ("check libbroken.so --target none --strict", 1),
        ("check libcorrupt.so", 1),
        ("check gone.so", 2),
        ("check error.log", 2),
        ("check libsound.so --no-such-flag", 2),
        ("check libsound.so --config x --no-config", 2),
        ("check", 2),
        ("explain error.log", 0),
        ("explain undefined-symbol", 0),
        ("explain gone.log", 2),
        ("probe migraphx", 1),
        ("probe no-such-backend", 2),
        ("snapshot --collector", 0),
        ("run -- no-such-program", 127),
    ],
)
def test_exit_statuses(sh, line, status):
    sh("""lib libsound.so "$ALONE"; lib libbroken.so "$USES_DEP"; : > libcorrupt.so
          echo "OSError: libop.so: undefined symbol: dep" > error.log""")
    done = invoke(*line.split())
    assert done.exit_code == status, done.output
    assert "opdoctor itself failed" not in done.output


def test_the_json_and_its_schema(sh):
    sh('lib libop.so "$USES_DEP"')
    report = json.loads(invoke("check", "libop.so", "--static", "--format=json").stdout)
    (finding,) = report["findings"]
    samples = {
        "report": report,
        "machine": report["target"],
        "finding": finding,
        "skip": report["skipped"][0],
    }
    for name, keys in JSON_KEYS.items():
        assert set(keys.split()) <= set(samples[name]) & set(
            REPORT_SCHEMA["$defs"][name]["properties"]
        )
    assert {"text", "commands", "verified"} <= set(finding["fix"])
    assert list(report["stages"]) == [
        "file",
        "dependencies",
        "symbols",
        "load",
        "registration",
        "model",
        "run",
    ]
    assert (report["schema"], report["verdict"], finding["severity"]) == (1, "fail", "error")


def test_the_python_interface():
    assert set(PUBLIC_NAMES.split()) <= set(opdoctor.__all__)
    assert all(getattr(opdoctor, name) for name in opdoctor.__all__)
    assert set(KEYWORDS.split()) <= set(inspect.signature(opdoctor.check).parameters)
    assert issubclass(opdoctor.InputError, ValueError)
    for kind, names in (
        (
            opdoctor.Report,
            "verdict target stages findings ignored skipped details libraries policy",
        ),
        (opdoctor.Finding, JSON_KEYS["finding"] + " targets reason"),
        (opdoctor.Skip, JSON_KEYS["skip"] + " targets"),
        (opdoctor.Fix, "text commands verified"),
    ):
        assert set(names.split()) <= {field.name for field in fields(kind)}
    report = opdoctor.explain("OSError: libop.so: undefined symbol: dep")
    assert (report.exit_status(strict=True), report.to_dict("zh")["verdict"]) == (1, "fail")
    assert report.findings[0].message in report.to_text()
