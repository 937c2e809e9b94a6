"""A seeded sample of what scripts/fuzz does, and each kind of fault that it has found."""

import random
import struct

import pytest
from damaged_files import (
    READERS,
    Fault,
    build_slots,
    damaged,
    holding,
    read_alone,
    run_command,
    within_cpu_time,
)
from support import ids, report_of

from opdoctor.formats.elf import ElfImage
from opdoctor.formats.files import decoded, encoded


@pytest.mark.parametrize(
    ("reader", "rounds"),
    [
        *(
            pytest.param(reader, 30, marks=[pytest.mark.runtime] * (reader == "pe"))
            for reader, spec in READERS.items()
            if not spec.get("slow")
        ),
        *(pytest.param(reader, 1000, marks=pytest.mark.slow) for reader in READERS),
    ],
)
def test_no_damage_ends_in_a_crash_or_a_hang(reader, rounds, work, store):
    slots, dice, outputs = build_slots(reader, work, store), random.Random(reader), set()

    def change(piece):
        return bytes(dice.randrange(256) if dice.random() < 0.3 else byte for byte in piece + b"0")

    for number in range(rounds):
        slot = slots[number % len(slots)]
        data = dice.choice(slot.seeds)
        for _ in range(dice.randint(1, 4)):
            data = damaged(reader, slot, data, dice, change)
        with holding(slot, data), within_cpu_time():
            read_alone(reader, slot.path)
            outputs.add((slot.path, run_command(slot).output))
    assert len(outputs) > len({path for path, _ in outputs}), "the damage never showed"


def test_a_crashed_check_and_a_hang_would_be_noticed(work, store, monkeypatch):
    slot = build_slots("ld-cache", work, store)[0]
    monkeypatch.setattr("opdoctor.target.system.read_cache", lambda data: 1 / 0)
    with pytest.raises(Fault, match=r"check-crashed|own-fault"):
        run_command(slot)
    monkeypatch.setattr(
        "opdoctor.target.system.read_cache", lambda data: [*filter(None, (0 for _ in iter(int, 1)))]
    )
    with pytest.raises(Fault, match="still running"), within_cpu_time(0.2):
        run_command(slot)


def test_an_export_whose_name_lies_outside_the_file(sh, work):
    sh("lib libop.so 'int first() { return 1; } int second() { return 2; }'")
    data = bytearray((work / "libop.so").read_bytes())
    last_symbol = ElfImage("", bytes(data)).sections[".dynsym"].stop - 24
    struct.pack_into("<I", data, last_symbol, 1 << 30)
    (work / "libop.so").write_bytes(data)
    report = report_of("check", "libop.so", "--static", "--backend", "onnxruntime")
    assert ids(report) == ["entry-point-missing"]


@pytest.mark.parametrize(("section", "offset"), [(".gnu.hash", 4), (".dynamic", None)])
def test_a_dependency_whose_tables_run_past_its_end(sh, work, section, offset):
    sh('lib libdep.so "$DEP"; lib libop.so "$USES_DEP" libdep.so "$HERE"')
    data = bytearray((work / "libdep.so").read_bytes())
    span = ElfImage("", bytes(data)).sections[section]
    if offset is None:  # The value of DT_RELASZ.
        offset = next(at + 8 for at in span[::16] if data[at] == 8) - span.start
    struct.pack_into("<I", data, span.start + offset, 1 << 30)
    (work / "libdep.so").write_bytes(data)
    report = report_of("check", "libop.so", "--static")
    assert ids(report) == ["corrupt-or-placeholder-file"]


def test_a_nul_in_the_loaders_configuration_ends_its_line(work, store):
    slot = next(
        each for each in build_slots("ld-cache", work, store) if each.path.suffix == ".conf"
    )
    sound = run_command(slot).output
    with holding(slot, b"/opt/lib\0more\ninclude /a\0/*\n"):
        assert run_command(slot).output == sound


def test_any_name_that_json_can_spell_is_looked_up():
    assert encoded(decoded(b"op\xff") + "\ud800") == b"op\xff?"
