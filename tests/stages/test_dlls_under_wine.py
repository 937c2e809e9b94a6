"""The gallery's Windows cases again, with opdoctor itself under Wine: PATH, System32 and probes."""

import json
import os
import subprocess

import pytest
from support import REPOSITORY, ids, wording

from opdoctor_gallery.gallery import all_cases

# What only the machine shows: the severity, whether the fix was seen to work, and some words.
THERE = {
    "cudnn-only-on-path": ("error", True, "on PATH, but from 3.8 on Python does not search PATH"),
    "dependency-elsewhere": ("error", True, "Add-Content"),
    "debug-runtime": ("error", False, "no redistributable has"),
    "msvcp140-too-old": ("error", False, "it did crash"),
    "two-openmp-runtimes": ("warning", False, "OMP: Error #15"),
}
IN_CI = ("windows/cudnn-only-on-path-broken", "windows/msvcp140-too-old-broken")
BUILDS = [
    pytest.param(
        case,
        variant,
        id=(name := f"{case.name}-{variant}"),
        marks=[pytest.mark.runtime, *[pytest.mark.slow] * (name not in IN_CI)],
    )
    for case in all_cases()
    if case.topic == "windows" and "--sysroot" not in str(case.spec)
    for variant in case.variants
]


@pytest.mark.parametrize(("case", "variant"), BUILDS)
def test_case(case, variant, work, store):
    built = case.build(variant, work, store)
    command = [REPOSITORY / "scripts/wine", "opdoctor", "check", *built.arguments, "--format=json"]
    environ = {**os.environ, **built.environ}
    done = subprocess.run(
        command, env=environ, input="", capture_output=True, text=True, check=False
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert "overrules" not in done.stdout
    assert "did not foresee" not in done.stdout
    if variant != "broken":
        assert ids(report, "error", "warning") == [], done.stdout
        return
    assert ids(report, "error", "warning") == [case.spec["finding"]], done.stdout
    first = report["findings"][0]
    severity, verified, words = THERE.get(case.name.partition("/")[2], ("error", False, ""))
    assert (first["severity"], first["fix"]["verified"]) == (severity, verified), done.stdout
    assert words in wording(first)
    assert not any(each in wording(first) for each in ("LD_", "patchelf", "rpath", "-fPIC"))
