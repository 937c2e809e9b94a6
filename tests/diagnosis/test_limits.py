"""Past each limit of docs/limits.md, and on small files that stand for huge ones, with 1 GB."""

import io
import json
import re
import resource
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import REPOSITORY

from opdoctor.formats import limits, log_file, unpacking
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.protobuf import encode

GIGABYTE = 10**9
MOST_CPU_SECONDS = 60
"""Only against a hang: each of these takes a few seconds at most."""


def capped(*arguments, **more):
    caps = {"RLIMIT_AS": (GIGABYTE,) * 2, "RLIMIT_CPU": (MOST_CPU_SECONDS,) * 2, **more}

    def cap():
        for name, values in caps.items():
            resource.setrlimit(getattr(resource, name), values)

    command = [sys.executable, "-m", "opdoctor", *arguments]
    done = subprocess.run(command, preexec_fn=cap, capture_output=True, text=True, check=False)
    output = done.stdout + done.stderr
    assert "itself failed" not in output
    assert "own check" not in output
    assert "out of memory" not in output
    return done.returncode, output


def sparse(path, size):
    with open(path, "ab") as file:
        file.truncate(size)


def onnx(graph):
    return encode(1, 8) + encode(7, graph) + encode(8, encode(2, 17))


def zip_of(*members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return packed.getvalue()


def zip_with_entries(count):
    packed = zip_of(("model/data.pkl", ""))
    start, end = packed.index(b"PK\1\2"), packed.index(b"PK\5\6")
    directory = packed[start:end] * count
    return packed[:start] + directory + struct.pack("<4s8xIIH", b"PK\5\6", len(directory), start, 0)


def zip_claiming(name, size):
    packed = bytearray(zip_of((name, "pass")))
    struct.pack_into("<I", packed, packed.index(b"PK\1\2") + 24, size)
    return packed


def installer(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name))
    header = f'#!/bin/sh\n# generated using Makeself\nskip="4"\nfilesizes="{packed.tell()}"\n'
    return header.encode() + packed.getvalue()


def macho_with_shared_names(count):
    symbols, name = struct.pack("<IBxH8x", 0, 1, 0) * count, b"a" * 10**6 + b"\0"
    command = struct.pack("<6I", 2, 24, 56, count, 56 + len(symbols), len(name))
    return struct.pack("<8I", 0xFEEDFACF, 0x0100000C, 0, 6, 1, 24, 0, 0) + command + symbols + name


NODE = encode(1, encode(4, "Relu"))
GRAPH_DEF_NODE = encode(1, encode(1, "a") + encode(2, "Relu"))
IR = b'<net name="a" version="11"><layers>'
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "content", "status", "says"),
    [
        ("nodes.onnx", lambda: onnx(NODE * 3_000_000), 2, "more than 1,000,000"),
        pytest.param(
            "fields.onnx",
            lambda: onnx(b"") + b"\x28\0" * 20_000_000,
            2,
            "more than 1,000,000",
            marks=SLOW,
        ),
        pytest.param(
            "inputs.onnx",
            lambda: onnx(encode(1, b"\n\0" * 20_000_000)),
            2,
            "more than 1,000,000",
            marks=SLOW,
        ),
        pytest.param(
            "graph.pb", lambda: GRAPH_DEF_NODE * 3_000_000, 2, "more than 1,000,000", marks=SLOW
        ),
        pytest.param(
            "graph.pbtxt",
            lambda: b'node {\n op: "A"\n}\n' * 3_000_000,
            2,
            "more than 1,000,000",
            marks=SLOW,
        ),
        pytest.param(
            "layers.xml",
            lambda: IR + b'<layer type="A"/>' * 3_000_000,
            2,
            "more than 1,000,000",
            marks=SLOW,
        ),
        ("nested.xml", lambda: IR + b"<a>" * 10_000_000, 1, "more than 1000 deep"),
        ("blank.pbtxt", lambda: b"node {" + b"\n" * 1_000_000, 1, "corrupt"),
        (
            "parts.onnx",
            lambda: onnx(encode(1, encode(4, "Relu") + encode(5, b"\x18\0" * 50_000))),
            0,
            "",
        ),
        ("entries.whl", lambda: zip_with_entries(1_500_000), 2, "more than 200000 members"),
        ("entries.pt", lambda: zip_with_entries(300_000), 2, "more than 200000 members"),
        ("dense.whl", lambda: zip_claiming("a.so", 4 * GIGABYTE), 2, "more than 200 times"),
        ("deep.whl", lambda: zip_of(("a/" * 1500 + "a.so", "")), 2, "more than 100 deep"),
        ("windows.whl", lambda: zip_of(("..\\..\\a.so", "")), 1, "outside the archive"),
        ("code.pt", lambda: zip_claiming("model/code/a.py", GIGABYTE), 0, "512"),
        ("quotes.pt", lambda: zip_of(("model/code/a.py", '"' + '\\"' * 1_000_000)), 0, ""),
        ("custom_opp_deep.run", lambda: installer("a/" * 1500 + "b"), 0, "more than 100 deep"),
        ("names.dylib", lambda: macho_with_shared_names(100_000), 1, "corrupt"),
        ("large.py", lambda: b"pass\n" * 500_000, 0, "2 MB"),
        ("nested.py", lambda: b"a" + b".b" * 500_000, 0, "nested.py"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_a_file_past_a_limit(work, name, content, status, says):
    (work / name).write_bytes(content())
    found, output = capped("check", name, "--target", "none")
    assert (found, says in output) == (status, True), output


@pytest.mark.parametrize(
    ("arguments", "start", "says"),
    [("explain a.log", b"a\n" * 600, "256 MiB"), ("check a.xml", IR + b" " * 1024, "128 MiB")],
    ids=["log", "ir"],
)
def test_a_huge_text_is_refused_unread(work, arguments, start, says):
    (work / arguments.split()[1]).write_bytes(start)
    sparse(arguments.split()[1], 20 * GIGABYTE)
    status, output = capped(*arguments.split())
    assert (status, says in output, output.count("\n")) == (2, True, 1)


def snapshot(folders=(), padding=""):
    manifest = {"format": 1, "files": [], "links": {}, "folders": folders, "padding": padding}
    return zip_of(("opdoctor-snapshot.json", json.dumps(manifest)))


def snapshot_claiming(size):
    packed = bytearray(
        zip_of(
            ("opdoctor-snapshot.json", '{"format": 1, "files": [], "links": {}, "folders": []}'),
            *((str(index), "") for index in range(4)),
        )
    )
    for entry in list(re.finditer(b"PK\1\2", packed))[1:]:
        struct.pack_into("<I", packed, entry.start() + 24, size // 4)
    return packed


@pytest.mark.parametrize(
    "content",
    [
        lambda: snapshot(["/a"] * 200_001),
        lambda: snapshot([[]] * 8_000_000),
        lambda: snapshot(padding=" " * (200 << 20)),
        lambda: snapshot_claiming(8 * GIGABYTE),
    ],
    ids=["paths", "densest", "manifest", "content"],
)
def test_a_snapshot_past_its_limit(sh, work, content):
    sh('lib libop.so "$DEP"')
    (work / "a.snapshot").write_bytes(content())
    status, output = capped("check", "libop.so", "--target", "a.snapshot")
    assert (status, "past the limit" in output, output.count("\n")) == (2, True, 1), output


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Makefile", lambda: f"A = {'a' * 60000}\nB := {'$(A)' * 15000}\n" * 20),
        (
            "Makefile",
            lambda: (
                f"A = {'a ' * 30000}\nB := $(addprefix {'b' * 30000},{'c ' * 15000})\n"
                + "$(A):\n\ttrue\n" * 2000
            ),
        ),
        pytest.param("Makefile", lambda: "a " * 30000 + ":\n" + "\ttrue\n" * 100_000, marks=SLOW),
        pytest.param("Makefile", lambda: "ifdef CC\n" * 200_000, marks=SLOW),
        ("Makefile", lambda: "A := $(wildcard /*/*/*/*/*/*/*/*/*.cc)\n"),
        ("build.sh", lambda: f"A={'a' * 60000}\n" + f"cc {'$A' * 30000}\n" * 20),
        (
            "build.ninja",
            lambda: (
                f"a = {'a' * 10**6}\nrule r\n  command = {'$a' * 30000}\n" + "build a: r\n" * 1000
            ),
        ),
        ("CMakeLists.txt", lambda: f"set(A {'a' * 60000})\n" + f"set(B {'${A}' * 30000})\n" * 20),
    ],
)
def test_a_build_file_that_expands_to_gigabytes(sh, work, name, text):
    sh('lib libop.so "$ALONE"')
    (work / name).write_text(text())
    status, output = capped("check", "libop.so", name, "--static", "-v")
    assert (status, "No command that builds libop.so" in output) == (0, True), output


def library_with(sh, table):
    """A library, and the address and the offset of `table` in it."""
    Path("table").write_bytes(table)
    sh(r"""lib libop.so 'asm(".section .rodata\n.balign 8\n.incbin \"table\"\n.text");
           int op(void) { return puts(""); }' -include stdio.h""")
    data = bytearray(Path("libop.so").read_bytes())
    assert ElfImage("libop.so").offset_of(data.index(table)) == data.index(table)
    return data, data.index(table)


def set_dynamic(data, tag, value):
    start = ElfImage("", bytes(data)).sections[".dynamic"].start
    at = next(
        at for at in range(start, len(data), 16) if struct.unpack_from("<Q", data, at) == (tag,)
    )
    struct.pack_into("<Q", data, at + 8, value)


def test_version_records_that_all_share_one_chain(sh, work):
    data, at = library_with(sh, struct.pack("<4I", 1, 0, 0, 16) * 70_000)
    set_dynamic(data, 0x6FFFFFFE, at)
    (work / "libop.so").write_bytes(data)
    status, output = capped("check", "libop.so", "--static")
    assert (status, "corrupt-or-placeholder-file" in output) == (1, True)


def test_imports_that_all_share_one_long_name(sh, work):
    count = 40_000
    hashes, name = struct.pack("<6I", 1, count, 0, 0, 0, 0), b"a" * 10**6 + bytes(8)
    data, at = library_with(sh, hashes + name + struct.pack("<IB19x", 1, 0x10) * count)
    for tag, offset in ((0x6FFFFEF5, 0), (5, len(hashes)), (6, len(hashes + name))):
        set_dynamic(data, tag, at + offset)
    (work / "libop.so").write_bytes(data)
    status, output = capped("check", "libop.so", "--static")
    assert (status, "corrupt-or-placeholder-file" in output) == (1, True)


def test_a_huge_library_is_sound_or_says_that_it_does_not_fit(sh):
    sh('lib libdep.so "$DEP"; lib libop.so "$USES_DEP" libdep.so "$HERE"')
    sparse("libdep.so", 3 * GIGABYTE)
    memory_only = {
        "RLIMIT_AS": resource.getrlimit(resource.RLIMIT_AS),
        "RLIMIT_DATA": (GIGABYTE,) * 2,
    }
    assert capped("check", "libop.so", "--static", **memory_only)[0] == 0
    for library in ("libop.so", "libdep.so"):
        status, output = capped("check", library, "--static")
        assert (status, "ulimit -v" in output, output.count("\n")) == (2, True, 1), output


def test_a_model_with_huge_weights_is_read(work):
    size = 3 * GIGABYTE // 2
    tensor = b"\x4a" + encode(1, size)[1:]
    graph = NODE + b"\x2a" + encode(1, len(tensor) + size)[1:] + tensor
    start = (
        encode(1, 8) + encode(8, encode(2, 17)) + b"\x3a" + encode(1, len(graph) + size)[1:] + graph
    )
    (work / "model.onnx").write_bytes(start)
    sparse("model.onnx", len(start) + size)
    status, output = capped("check", "model.onnx", "--static", "--format", "json")
    assert (status, json.loads(output)["stages"]["file"]) == (0, "pass")


def test_more_libraries_than_descriptors(sh, work):
    sh('lib libop.so "$ALONE"')
    for number in range(300):
        (work / f"lib{number}.so").write_bytes((work / "libop.so").read_bytes())
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    assert capped("check", ".", "--static", RLIMIT_NOFILE=(256, hard))[0] == 0
    status, output = capped("check", ".", "--static", RLIMIT_NOFILE=(256, 256))
    assert (status, "ulimit -n" in output, output.count("\n")) == (2, True, 1), output


def test_the_page_states_the_limits_that_hold():
    from opdoctor.formats import expansion, onnx_model, python_script
    from opdoctor.snapshot import restoring
    from opdoctor_checks.backends.openvino import ir
    from opdoctor_checks.backends.pytorch import archives

    page = " ".join((REPOSITORY / "docs/limits.md").read_text().split())
    for statement in (
        f"A log | {log_file.LARGEST_LOG >> 20} MiB",
        f"{limits.MOST_ENTRIES:,} nodes",
        f"file | {ir.LARGEST_IR >> 20} MiB",
        f"Elements nested {ir.DEEPEST_ELEMENT:,} deep",
        f"Subgraphs nested {onnx_model.DEEPEST_NESTING} deep",
        f"{unpacking.MOST_BYTES >> 30} GiB, {unpacking.MOST_MEMBERS:,} members and {unpacking.DEEPEST_FOLDER} levels",
        f"file | {archives.MOST_CODE_BYTES >> 20} MiB",
        f"script | {python_script.LARGEST_SCRIPT >> 20} MiB",
        f"{expansion.LONGEST_LINE:,} characters a line",
        f"{unpacking.MOST_MEMBERS:,} paths and {restoring.LARGEST_CONTENT >> 30} GiB",
    ):
        assert statement in page
