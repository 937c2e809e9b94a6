"""Time whole opdoctor processes beside their peers. Run it with `scripts/benchmark`."""

from __future__ import annotations

import argparse
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import psutil
from comparison import OPDOCTOR, Comparison

FEWEST_RUNS, USUAL_RUNS = 2, 7
ENOUGH_SECONDS, MOST_SECONDS = 3, 30
MEGABYTE = 1e6

Clock = Callable[[], float]


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds(command: list[str], status: int, clock: Clock) -> float:
    start = clock()
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout!r}\n{done.stderr!r}")
    return clock() - start


def best_times(each: Comparison, clock: Clock) -> tuple[float, float]:
    """Alternating, so that a change in the machine's load falls on both."""
    ours: list[float] = []
    peers: list[float] = []
    while len(ours) < USUAL_RUNS or sum(ours + peers) < MOST_SECONDS:
        ours.append(seconds(each.ours, each.status, clock))
        peers.append(seconds(each.peer, each.status if each.peer[0] == OPDOCTOR else 0, clock))
        is_enough = len(ours) >= FEWEST_RUNS and sum(ours + peers) > ENOUGH_SECONDS
        if is_enough and min(ours) <= each.most_ratio * min(peers):
            break
    return min(ours), min(peers)


def peak_memory(command: list[str]) -> tuple[float, float]:
    """Resident and private megabytes, sampled in a run of their own. Private leaves out files."""
    resident = private = 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                resident = max(resident, memory.rss)
                private = max(private, memory.rss - memory.shared)
            time.sleep(0.001)
    return resident / MEGABYTE, private / MEGABYTE


def main() -> int:
    files = sorted(Path(__file__).parent.glob("compare_*.py"))
    known = [file.stem.removeprefix("compare_") for file in files]
    parser = argparse.ArgumentParser(prog="scripts/benchmark")
    parser.add_argument("environments", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(known))
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_intermixed_args()
    if unknown := set(options.groups) - set(known):
        parser.error(f"no group {', '.join(unknown)}; there are {', '.join(known)}")
    groups = [import_module(f"compare_{name}").comparisons for name in options.groups or known]
    rows = ["| opdoctor | Time | Peer | Its time | Ratio | At most | Resident | Private |"]
    rows.append("|---|---|---|---|---|---|---|---|")
    clock, missed = cpu_of_children if options.cpu else time.perf_counter, []
    with tempfile.TemporaryDirectory() as folder:
        environments = options.environments.absolute()
        for each in (each for group in groups for each in group(Path(folder), environments)):
            resident, private = peak_memory(each.ours)
            ours, peer = best_times(each, clock)
            too_large = resident > each.most_resident or private > each.most_private
            if too_large or ours / peer > each.most_ratio:
                missed.append(f"Past its limit: {each.title}, beside {each.peer_title}")
            limit = f"{each.most_ratio:g}" if math.isfinite(each.most_ratio) else ""
            digits = 3 if peer < 0.1 else 2
            rows.append(
                f"| {each.title} | {ours:.2f} s | {each.peer_title} | {peer:.{digits}f} s"
                f" | {ours / peer:.2f} | {limit} | {resident:.0f} MB | {private:.0f} MB |"
            )
            print(f"{each.title}, beside {each.peer_title}: {ours / peer:.2f}", file=sys.stderr)
    print("", *rows, sep="\n", flush=True)
    print(*missed, sep="\n", file=sys.stderr)
    return int(bool(missed))


if __name__ == "__main__":
    os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")
    sys.exit(main())
