"""The gallery against a snapshot: the same first finding as on the machine, and no false error."""

import json
import os
import shutil
import zlib
from pathlib import Path

import pytest
from support import ids, report_of, wording

from opdoctor.target.files import Files
from opdoctor_gallery.gallery import all_cases

ONE_IN = 25
BUILDS = [
    pytest.param(
        case,
        variant,
        id=f"{case.name}-{variant}",
        marks=[pytest.mark.slow]
        * bool(case.spec.get("slow") or zlib.crc32(case.name.encode()) % ONE_IN),
    )
    for case in all_cases()
    if case.topic != "windows"  # Linux cannot record that machine.
    if "--call" not in str(case.spec) and "--inputs" not in str(case.spec)
    for variant in case.variants
    if variant != "broken" or case.spec.get("static", True)
    if "--target" not in str(case.spec) and "check --import" not in str(case.spec)
]


def taken_out(arguments, flag):
    """The flag with its value, which leave the list."""
    at = arguments.index(flag) if flag in arguments else len(arguments)
    taken, arguments[at : at + 2] = arguments[at : at + 2], []
    return taken


def absolute_search_paths(folder):
    """What the build's libraries name on the machine, which is what `--include` is for."""
    images = filter(None, map(Files().image, map(str, filter(Path.is_file, folder.rglob("*")))))
    for image in images:
        named = [*(image.runpath or image.rpath or "").split(":"), *image.needed]
        yield from (each for each in named if each.startswith("/"))


@pytest.mark.parametrize(("case", "variant"), BUILDS)
def test_case(case, variant, work, store):
    built = case.build(variant, work, store)
    arguments = list(built.arguments)
    here = report_of("check", *arguments, "--static", environ=built.environ)
    options = taken_out(arguments, "--python") + taken_out(arguments, "--sysroot")
    for path in sorted(set(absolute_search_paths(work))):
        options += ["--include", path]
    is_its_own = built.environ or "--sysroot" in options or str(work) in str(options)
    name = f"{zlib.crc32(str((options, os.getpid())).encode())}.snapshot"
    snapshot = (work.parent if is_its_own else store) / name
    if not snapshot.exists():
        report_of("snapshot", *options, "--output", snapshot, environ=built.environ)
    cache = {"XDG_CACHE_HOME": str(work.parent / "cache")} if is_its_own else {}
    # Neither the case's variables nor the tests' Python are at hand for this check.
    there = report_of(
        "check", *arguments, "--target", snapshot, environ={"VIRTUAL_ENV": None} | cache
    )
    shown = json.dumps([here["findings"], there], indent=1)
    if is_its_own:
        shutil.rmtree(cache["XDG_CACHE_HOME"])
        snapshot.unlink()

    assert "recorded-root" not in shown
    if variant == "broken":
        assert ids(there)[:1] == ids(here)[:1] == [case.spec["finding"]], shown
        ours, theirs = here["findings"][0], there["findings"][0]
        assert theirs["severity"] == ours["severity"] or "may lie elsewhere" in wording(theirs), (
            shown
        )
    else:
        assert ids(there, "error") == [], shown
