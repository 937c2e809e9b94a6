"""What a log says of an op's kernels, and the build of PyTorch that it calls for."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...knowledge.versions import numbers

if TYPE_CHECKING:
    from ...inputs.logs.stated import Stated


def clues_of(clues: Mapping[str, str], stated: Stated) -> Iterator[tuple[str, str]]:
    if "op" in clues:
        yield from _of_op(clues["op"], clues["after"])
    if gpu := re.search(r"CUDA capability sm_(\d{2,3}) is not compatible", clues["near"]):
        yield from _for_gpu(int(gpu[1]), stated)
    elif "symbol" not in clues and "cuda" in clues["line"].lower():
        yield from _with_cuda(stated)


def _of_op(op: str, after: str) -> Iterator[tuple[str, str]]:
    yield "registered_as", (op if "::" in op else op.replace(".", "::", 1)).removesuffix(".default")
    if module := re.search(r"may need to (?:import the '|`import )([\w.]+)", after):
        yield "fake_module", module[1]
    # The list starts with the devices' keys, and has every fallback too. AutogradHIP has none.
    has_no_device = re.search(r"backends: \[(Meta, )?BackendSelect", after)
    if has_no_device and re.search(r"AutogradHIP|AutogradCPU: .*\[kernel\]", after):
        yield "has_only_autograd", "yes"


def _for_gpu(gpu: int, stated: Stated) -> Iterator[tuple[str, str]]:
    from ...knowledge.releases.builds import device_of
    from ...knowledge.releases.records import releases
    from ...knowledge.releases_in_words import named_releases

    known = releases("torch")
    able = [each for each in known if _runs_on(each.gpu_architectures, gpu)]
    usable = [each for each in able if each.has_wheel(stated.python) and "." in each.cuda]
    if usable:
        # The smallest step: up to the first series for a new GPU, down to the last for an old one.
        series = usable[0].series if known[-1] in able else usable[-1].series
        version = [each.version for each in usable if each.series == series][-1]
        yield from (("gpu", f"sm_{gpu}"), ("wanted", f"torch=={version}"))
        yield "able", named_releases("torch", [each.version for each in able])
        yield "tag", device_of("torch", version) or ""


def _runs_on(architectures: Sequence[str], gpu: int) -> bool:
    """Machine code runs on later GPUs of its own major generation."""
    compiled = (numbers(each)[0] for each in architectures if each.startswith("sm_"))
    return any(each // 10 == gpu // 10 and each <= gpu for each in compiled)


def _with_cuda(stated: Stated) -> Iterator[tuple[str, str]]:
    from ...knowledge.published import INDEXES

    offered: dict[str, str] = INDEXES.tables["torch"]["builds"]
    version, _, own = (stated.version("torch") or "").partition("+")
    series = ".".join(version.split(".")[:2])
    # CUDA 13 needs a driver that few machines have.
    tags = re.findall(r"cu1[012]\d", offered.get(series) or [*offered.values()][-1])
    is_kept = series in offered and re.fullmatch(r"\d+\.\d+\.\d+", version)
    yield "tag", own if own.startswith("cu") else tags[-1]
    yield "wanted", f"torch=={version}" if is_kept else "torch"
