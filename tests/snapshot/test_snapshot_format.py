"""Format 1, written here by hand so that it stays readable, and snapshots that must be refused."""

import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import ids, opdoctor, report_of

from opdoctor import InputError
from opdoctor.snapshot.restoring import restore
from opdoctor.snapshot.skeleton import Skeleton
from opdoctor.snapshot.store import unpacked

LOADER = "/lib64/ld-linux-x86-64.so.2"
FORMAT_1 = {
    "format": 1,
    "tool_version": "0.1.0",
    "is_image": False,
    "python": {
        "command": "/usr/bin/python3",
        "executable": "/usr/bin/python3.8",
        "version": [3, 8, 10],
        "search_path": ["/site"],
    },
    "environ": {"LD_LIBRARY_PATH": "/app/current"},
    "answers": {},
    "links": {"/app/current": "/app/1.0"},
    "folders": ["/app/1.0"],
    "listed": ["/", "/app/1.0", "/lib64"],
    "trees": ["/site"],
    "unreadable": [],
}
CHECK = ("check", "libop.so", "--target", "old.snapshot")


def write_format_1(**changes):
    files = {
        LOADER: Path("loader").read_bytes(),
        "/app/1.0/libdep.so": Path("built/libdep.so").read_bytes(),
        "/site/onnxruntime/__init__.py": b'__version__ = "1.16.3"',
        "/site/empty.py": b"",
    }
    manifest = FORMAT_1 | {"files": [[path, len(data)] for path, data in files.items()]} | changes
    with zipfile.ZipFile("old.snapshot", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("opdoctor-snapshot.json", json.dumps(manifest))
        for index, data in enumerate(filter(None, files.values())):
            head, rest = data[:8], data[8:]
            pieces = struct.pack("<QIB", 0, 8, 1) + head
            pieces += struct.pack("<QIB", 8, len(rest), 2) + rest[::2] + rest[1::2]
            archive.writestr(str(index), pieces)


@pytest.fixture(autouse=True)
def built(sh, work, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(work.parent / "cache"))
    sh("""lib loader '' -nostdlib; lib built/libdep.so "$DEP" -nostdlib
    lib libop.so "$USES_DEP" -nostdlib built/libdep.so""")
    write_format_1()


def test_format_1_opens():
    report = report_of(*CHECK, "--backend", "onnxruntime")
    assert report["stages"]["dependencies"] == "pass"
    assert report["target"]["python"] == "3.8.10"
    assert [(each["version"], each["location"]) for each in report["target"]["runtimes"]] == [
        ("1.16.3", "/site/onnxruntime")
    ]
    write_format_1(environ={})
    assert ids(report_of(*CHECK), "error") == ["dependency-not-found"]


def refusal():
    done = opdoctor(*CHECK)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


def test_a_newer_format_is_refused():
    write_format_1(format=3, tool_version="9.0", files=None, links=None)
    assert "format 3, from opdoctor 9.0" in refusal()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: data[:600] + bytes([data[600] ^ 1]) + data[601:],
        lambda data: data[:100] + data[100:].replace(b"\0", b"\r\n"),
    ],
)
def test_a_damaged_snapshot_is_refused_also_after_a_good_use(damage):
    assert report_of(*CHECK)["stages"]["dependencies"] == "pass"
    Path("old.snapshot").write_bytes(damage(Path("old.snapshot").read_bytes()))
    assert "old.snapshot is damaged" in refusal()


def test_nothing_is_written_or_read_outside_the_root(work):
    up = "/.." * 12
    write_format_1(
        folders=[f"{up}{work}/made"],
        links={"/out": f"{up}{work}", "/lib/up": "/", "/out2": "/lib/up/.."},
    )
    root, _ = unpacked("old.snapshot")
    assert not (work / "made").exists()
    for link in ("out", "lib/up", "out2"):
        assert Path(root, link).resolve().is_relative_to(root)
    write_format_1(links={"/lib64": str(work)})
    assert "is damaged" in refusal()


VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.sampled_from(["/", "/site", LOADER]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("/a", max_size=3), inner),
    max_leaves=4,
)
QUICK = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


@QUICK
@given(key=st.sampled_from([*FORMAT_1, "files"]), value=VALUES)
def test_any_manifest_opens_or_is_refused(key, value, tmp_path_factory):
    write_format_1(**{key: value})
    try:
        machine = restore("old.snapshot", tmp_path_factory.mktemp("root"))
    except InputError as error:
        assert "old.snapshot" in str(error)
    else:
        assert json.loads(json.dumps(machine)) == machine


@QUICK
@given(st.lists(st.tuples(st.integers(4, 1 << 14), st.integers(0, 255)), max_size=20))
def test_the_pieces_of_a_damaged_library_lie_inside_it(changes):
    data = bytearray(Path("libop.so").read_bytes())
    for at, byte in changes:
        data[at % (900 if at % 2 else len(data))] = byte
    for offset, content, _ in Skeleton(bytes(data)).pieces:
        assert not content or offset + len(content) <= len(data)


def test_it_opens_without_a_cache_and_leaves_nothing(work):
    (temporary := work.parent / "tmp").mkdir()
    done = opdoctor(*CHECK, environ={"XDG_CACHE_HOME": "/dev/null/x", "TMPDIR": str(temporary)})
    assert (done.returncode, done.stderr, os.listdir(temporary)) == (0, "", [])


@pytest.mark.parametrize(
    "damage",
    [
        "find . -name libdep.so -delete",
        "find . -type l -delete",
        "find . -type f -delete",
        "rm -r */recorded-root",
        "truncate -s 0 */recorded-root/app/1.0/libdep.so",
        "shred -xzn0 */recorded-root/app/1.0/libdep.so",
        "echo {} | tee */machine.json",
        "echo 1 | tee */inventory.json",
        'kept=$(echo *); rm -r "$kept"; touch "$kept"',
    ],
)
def test_a_damaged_cache_is_filled_again(work, damage):
    before = report_of(*CHECK)
    root = Path(unpacked("old.snapshot")[0])
    subprocess.run(damage, shell=True, cwd=root.parent.parent, check=True)
    assert (before["verdict"], report_of(*CHECK)) == ("pass", before)
    assert (root / "app/current/libdep.so").read_bytes() == Path("built/libdep.so").read_bytes()


@pytest.mark.parametrize("name", ["a:b", "a;b", "a b", "[a]*", "$LIB"])
def test_the_name_of_the_cache_does_not_matter(work, name):
    elsewhere = {"XDG_CACHE_HOME": str(work.parent / name)}
    assert report_of(*CHECK, environ=elsewhere) == report_of(*CHECK)


def test_runs_at_once_share_the_cache_and_old_snapshots_leave_it(work):
    kept = work.parent / "cache/opdoctor/snapshots"
    for age in range(12):
        (kept / str(age)).mkdir(parents=True)
        os.utime(kept / str(age), (1e9 - age, 1e9 - age))
    command = [sys.executable, "-m", "opdoctor", *CHECK]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
    assert len(list(kept.glob("*/machine.json"))) == 1
    assert (kept / "0").exists()
    assert not (kept / "11").exists()
