"""Time whole opdoctor processes beside their peers. Run it with `scripts/benchmark`."""

from __future__ import annotations

import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from opdoctor_gallery.gallery import GalleryCase

RUNS = 7
MEGABYTE = 1e6
OPDOCTOR = [str(Path(sys.executable).with_name("opdoctor")), "check", "--static"]


class Comparison(NamedTuple):
    title: str
    ours: list[str]
    peer_title: str
    peer: list[str]
    most_ratio: float
    most_resident: float = math.inf
    most_private: float = math.inf
    status: int = 0


def seconds(command: list[str], status: int | None) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, check=False)
    if status not in (None, done.returncode):
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout!r}\n{done.stderr!r}")
    return time.perf_counter() - start


def peak_memory(command: list[str]) -> tuple[float, float]:
    """Resident and private megabytes, sampled in a run of their own. Private leaves out files."""
    resident = private = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                resident = max(resident, memory.rss)
                private = max(private, memory.rss - memory.shared)
    return resident / MEGABYTE, private / MEGABYTE


def large_model(folder: Path, environments: Path) -> Iterator[Comparison]:
    import numpy
    import onnx
    from onnx import helper, numpy_helper

    weights = [numpy.full((1024, 1024), index, numpy.float32) for index in range(256)]
    tensors = [numpy_helper.from_array(array, f"w{index}") for index, array in enumerate(weights)]
    nodes = [
        helper.make_node("MatMul", [f"v{n}", f"w{n % 256}"], [f"v{n + 1}"]) for n in range(1999)
    ]
    nodes.append(helper.make_node("AddOne", ["v1999"], ["y"], domain="acme"))
    ends = [[helper.make_tensor_value_info(name, 1, [1, 1024])] for name in ("v0", "y")]
    imports = [helper.make_opsetid("", 17), helper.make_opsetid("acme", 1)]
    graph = helper.make_graph(nodes, "large", ends[0], ends[1], tensors)
    model = str(folder / "large.onnx")
    onnx.save(helper.make_model(graph, opset_imports=imports, ir_version=8), model)
    GalleryCase("common", {"healthy": "ort_plugin libop.so"}).build("healthy", folder, folder)
    ours = [*OPDOCTOR, "--python", sys.executable, str(folder / "libop.so"), model]
    peer = [sys.executable, "-c", "import onnx, sys; onnx.load(sys.argv[1])", model]
    yield Comparison(
        "a plugin and a 1 GB model", ours, "`onnx.load`", peer, 0.25, most_resident=150
    )


def frameworks(folder: Path, environments: Path) -> Iterator[Comparison]:
    lddtree = [sys.executable, "/usr/bin/lddtree"]
    for name, library, peer_title, peer, ratio in (
        ("tensorflow", "libtensorflow_cc.so.2", "`ldd -r`", ["ldd", "-r"], 1.5),
        ("torch", "libtorch_cpu.so", "`lddtree`", lddtree, 2.0),
    ):
        path = str(next((environments / name).glob(f"lib/*/site-packages/{name}/**/{library}")))
        ours = [*OPDOCTOR, "--python", str(environments / name / "bin/python"), path]
        yield Comparison(library, ours, peer_title, [*peer, path], ratio, most_private=200)


def many_imports(folder: Path, environments: Path) -> Iterator[Comparison]:
    def command(count: int, bound: bool) -> list[str]:
        place = folder / f"{count}-{bound}" / "plugin"
        place.mkdir(parents=True)
        names = [f"_ZN4acme{len(f'f{n}')}f{n}Ei" for n in range(count)]
        stack = '.section .note.GNU-stack,"",@progbits\n.data\n'
        (place / "op.s").write_text(stack + "".join(f".quad {name}\n" for name in names))
        (place / "dep.s").write_text(stack + "".join(f".globl {n}\n{n}: .quad 0\n" for n in names))
        provider = "$CC -shared dep.s -o libdep.so\n" * bound
        script = provider + "$CC -shared op.s -o libop.so" + ' -L. -ldep "$HERE"' * bound
        GalleryCase("common", {"healthy": script}).build("healthy", place, folder)
        return [*OPDOCTOR, "--python", sys.executable, str(place / "libop.so")]

    for bound, word in ((True, "bound"), (False, "missing")):
        ours, peer = command(100_000, bound), command(10_000, bound)
        yield Comparison(
            f"100,000 imports, all {word}", ours, "10,000", peer, 10, status=int(not bound)
        )


def main(environments: Path) -> int:
    groups: list[Callable[[Path, Path], Iterator[Comparison]]] = [
        large_model,
        frameworks,
        many_imports,
    ]
    print("| `check --static` on | Time | Peer | Its time | Ratio | At most | Resident | Private |")
    print("|---|---|---|---|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for each in (each for group in groups for each in group(Path(folder), environments)):
            # Alternating, so that a change in the machine's load falls on both.
            pairs = [
                (seconds(each.ours, each.status), seconds(each.peer, None)) for _ in range(RUNS)
            ]
            ours, peer = map(min, zip(*pairs, strict=True))
            resident, private = peak_memory(each.ours)
            missed |= ours / peer > each.most_ratio
            missed |= resident > each.most_resident or private > each.most_private
            print(
                f"| {each.title} | {ours:.2f} s | {each.peer_title} | {peer:.2f} s"
                f" | {ours / peer:.2f} | {each.most_ratio:g}"
                f" | {resident:.0f} MB | {private:.0f} MB |",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    sys.exit(main(Path(sys.argv[1]).absolute()))
