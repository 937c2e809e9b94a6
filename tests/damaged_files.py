"""Sound files for each reader, ways to damage them, and what opdoctor must survive.

scripts/fuzz and test_damaged_files.py share this.
"""

import json
import os
import signal
import sys
import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from click.testing import CliRunner
from support import log_examples

from opdoctor.cli.group import cli
from opdoctor.errors import InputError
from opdoctor.formats.archive import Archive
from opdoctor.formats.build_files import read_build_text, read_commands
from opdoctor.formats.cxx_names import parse_symbol
from opdoctor.formats.cxx_source import CxxSource
from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import MalformedError
from opdoctor.formats.gpu_code import read_gpu_code
from opdoctor.formats.ld_cache import read_cache
from opdoctor.formats.macho import read_slices
from opdoctor.formats.makeself import seek_payload
from opdoctor.formats.onnx_model import read_model
from opdoctor.formats.onnx_skeleton import write_skeleton
from opdoctor.formats.pe import PeImage
from opdoctor.formats.protobuf import WireFile, encode
from opdoctor.formats.python_script import ScriptError, read_events
from opdoctor.formats.unpacking import open_member, open_zip, unpack_tar
from opdoctor.snapshot.pe_skeleton import PeSkeleton
from opdoctor.snapshot.restoring import restore
from opdoctor.snapshot.skeleton import Skeleton
from opdoctor.text import Catalogue, read_toml
from opdoctor_checks.backends.rknn.model_file import read_rknn
from opdoctor_checks.backends.tensorflow.graphs import read_graph
from opdoctor_gallery.gallery import GalleryCase, load_case

HERE = Path(__file__).parent
READERS = read_toml(HERE / "damaged_files.toml")
MOST_CPU_SECONDS = 10
EDGE_VALUES = (0, 1, 2, 0x7F, 0x80, 0xFF, 0x7FFF, 0xFFFF, 1 << 31, (1 << 32) - 1, 1 << 63, -1)
ODD_JSON = (
    None,
    True,
    -1,
    1 << 70,
    1.5,
    "",
    "/",
    "..",
    "\0",
    "\ud800",
    "a" * 5000,
    [],
    [[]],
    {},
    {"": {}},
)


class Fault(BaseException):
    """Not an `Exception`, so that it passes the handlers that keep opdoctor going."""


class Slot(NamedTuple):
    """One file of a scene, whose content can be replaced."""

    folder: Path
    path: Path
    arguments: list[str]
    environ: dict[str, str]
    sound: bytes = b""
    seeds: Sequence[bytes] = ()
    focus: range = range(0)


def build_slots(reader, folder, store):
    slots = []
    for number, scene in enumerate(READERS[reader]["scenes"]):
        name, spec = f"{scene.get('topic', 'common')}/scene", {"healthy": ""}
        if "case" in scene:
            name, spec = load_case(scene["case"])
        variant = GalleryCase(name, spec).variants[0]
        spec = {**spec, variant: f"{spec[variant]}\n{scene.get('script', '')}"}
        built = GalleryCase(name, spec).build(variant, folder / str(number), store)
        arguments = [scene["command"]] if "command" in scene else ["check", "--static"]
        arguments += built.arguments
        paths = sorted(each for each in built.folder.glob(scene["files"]) if not each.is_symlink())
        assert paths, scene
        for path in paths:
            sound = path.read_bytes()
            seeds = _example_logs() if scene.get("examples") else [sound]
            focus = ElfImage("", sound).sections[scene["focus"]] if "focus" in scene else range(0)
            slots.append(Slot(built.folder, path, arguments, built.environ, sound, seeds, focus))
    return slots


def _example_logs():
    return [example["log"].encode() for example in log_examples()]


def damaged(reader, slot, data, random, change):
    """`change(bytes)` gives other bytes. It is applied where the format would notice."""
    mutation = READERS[reader].get("mutation")
    if not data or random.random() < 0.1:
        return change(data)
    if mutation == "protobuf":
        return _damaged_message(data, random, change)
    with suppress(ValueError):  # It is no zip file or no JSON, or no longer.
        if data.startswith(b"PK") and random.random() < 0.7:
            return _damaged_member(
                data, random, lambda it: damaged(reader, slot, it, random, change)
            )
        if data.startswith((b"{", b"[")) and random.random() < 0.7:
            return json.dumps(_damaged_json(json.loads(data), random)).encode()
    if mutation == "text":
        return _damaged_text(data, random, change, slot.seeds)
    if random.random() < 0.03:
        return data[: random.randrange(len(data))]
    # In place, since these formats are held together by offsets; and not in the padding.
    places = (random.choice(slot.focus or range(len(data))) for _ in range(50))
    at = next((place for place in places if data[place : place + 1].strip(b"\0")), 0)
    width = random.choice((1, 2, 4, 8, 16))
    at -= at % width
    if random.random() < 0.4:
        patch = (random.choice(EDGE_VALUES) % 256**width).to_bytes(width, "little")
    else:
        patch = change(data[at : at + width])[:width]
    return data[:at] + patch + data[at + len(patch) :]


def _damaged_message(data, random, change):
    """Change one field, and mend the lengths of the messages around it."""
    wire = WireFile(BytesIO(data))
    try:
        fields = list(wire.fields(wire.root))
    except MalformedError:
        fields = []
    if not fields:
        return change(data)
    field = random.choices(fields, [(each.end - each.first) ** 0.5 for each in fields])[0]
    content = data[field.start : field.end]
    if content and random.random() < 0.85:
        new = encode(field.number, _damaged_message(content, random, change))
    else:
        number = random.choice((field.number, field.number, random.randrange(1, 26)))
        value = random.choice(EDGE_VALUES) % (1 << 64)
        new = random.choice(
            (b"", wire.copy(field) * 2, encode(number, value), encode(number, content))
        )
    return data[: field.first] + new + data[field.end :]


def _damaged_member(data, random, damage):
    """Packed again, so that its checksum is right."""
    packed = BytesIO()
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(data)
        with open_zip(file.name) as archive:
            members = [
                (it.filename, open_member(archive, it).read(1 << 20)) for it in archive.infolist()
            ]
    chosen = random.choice((0, random.randrange(len(members))))
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for index, (name, content) in enumerate(members):
            archive.writestr(name, damage(content) if index == chosen else content)
    return packed.getvalue()


def _damaged_json(value, random):
    if not (value and isinstance(value, list | dict) and random.random() < 0.85):
        return random.choice([*ODD_JSON, [value], f"{value}/..", f"{value}/a"])
    key = random.choice([*value] if isinstance(value, dict) else range(len(value)))
    value = value.copy()
    if random.random() < 0.1:
        del value[key]
    else:
        value[key] = _damaged_json(value[key], random)
    return value


def _damaged_text(data, random, change, seeds):
    start = random.randrange(len(data))
    end = start + random.choice((1, 4, 16, 64))
    other = random.choice([data, *seeds[:1], random.choice(seeds)])
    borrowed = other[random.randrange(len(other) + 1) :][: random.choice((4, 16, 200))]
    piece = data[start:end]
    choices = (change(piece), change(piece), b"", borrowed, piece * random.choice((2, 3, 300)))
    return data[:start] + random.choice(choices) + data[end:]


@contextmanager
def holding(slot, data):
    """A new file each time, as the last one may still be mapped."""

    def replace(content):
        slot.path.unlink()
        slot.path.write_bytes(content)

    replace(data)
    try:
        yield
    finally:
        replace(slot.sound)


@contextmanager
def within_cpu_time(seconds=MOST_CPU_SECONDS):
    def stop(*_):
        raise Fault(f"still running after {seconds} s of CPU time")

    before = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def run_command(slot, form="text"):
    """The whole command. Where it would report a crash of its own, that is raised."""
    say = Catalogue.__call__

    def say_or_raise(catalogue, key, /, **parameters):
        if key in ("own-fault", "check-crashed"):
            raise Fault(key) from sys.exc_info()[1]
        return say(catalogue, key, **parameters)

    before = os.getcwd()
    os.chdir(slot.folder)
    try:
        with (
            mock.patch.object(Catalogue, "__call__", say_or_raise),
            tempfile.TemporaryDirectory() as cache,
        ):
            arguments = [*slot.arguments, "--format", form]
            environ = {**slot.environ, "XDG_CACHE_HOME": cache}
            return CliRunner().invoke(cli, arguments, env=environ, catch_exceptions=False)
    finally:
        os.chdir(before)


def read_alone(reader, path):
    """Much faster than the command. Returns False if the reader has no entry of its own."""
    if reader not in _ALONE or (reader == "run" and path.suffix != ".run"):
        return False
    with suppress(MalformedError, InputError, ScriptError):
        _ALONE[reader](str(path))
    return True


def _query(binary):
    for fragment in (b"dep", b"_Z", b"op"):
        binary.exports(fragment)
        for name in [*binary.exports_containing(fragment)][:20]:
            binary.exports(name)
        list(binary.definitions_containing(fragment))
    binary.source_files()


def _read_elf(path):
    if path.endswith(".a"):
        return _query(Archive(path))
    image = ElfImage(path)
    _query(image)
    _ = image.sections, image.interpreter, image.relocations.used
    image.symbols.binding(image.symbols.imports)
    return list(image.symbols.exported_names())


def _read_pe(path):
    PeSkeleton(Path(path).read_bytes())
    image = PeImage(path)
    _query(image)
    _ = image.delayed, image.file_version, read_gpu_code(image), image.look_up(b"#7")
    names = (*image.exported_names(), *(each.name for each in image.imports))
    return [(image.look_up(name), parse_symbol(name)) for name in names]


def _read_onnx(path):
    read_model(path).reachable_nodes()
    write_skeleton(path, Path(os.devnull), {("acme", "AddOne"): ("other", "AddTwo")})


def _read_snapshot(path):
    if not path.endswith(".snapshot"):
        return Skeleton(Path(path).read_bytes())
    with tempfile.TemporaryDirectory() as folder:
        return restore(path, Path(folder, "root"))


def _read_installer(path):
    with open(path, "rb") as file, tempfile.TemporaryDirectory() as folder:
        seek_payload(file)
        unpack_tar(file, folder)


def _read_code(path):
    if path.endswith(".py"):
        return read_events(path, os.path.dirname(path))
    if path.endswith((".cc", ".h")):
        source = CxxSource(path)
        middle = len(source.code) // 2
        return source.condition_at(middle), source.namespaces_at(middle), source.block(middle)
    return [(each.output, each.objects) for each in read_commands(path, read_build_text(path))]


_ALONE = {
    "scripts": _read_code,
    "run": _read_installer,
    "snapshot": _read_snapshot,
    "elf": _read_elf,
    "macho": lambda path: [*map(_query, read_slices(path))],
    "pe": _read_pe,
    "onnx": _read_onnx,
    "tensorflow": read_graph,
    "rknn": read_rknn,
    "gpu": lambda path: read_gpu_code(ElfImage(path)),
    "ld-cache": lambda path: read_cache(Path(path).read_bytes()),
}
