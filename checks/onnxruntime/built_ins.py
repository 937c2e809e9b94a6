"""What the installed ONNX Runtime resolves by itself, and the newest model that it reads."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from opdoctor.diagnosis.case import Case, fact
from opdoctor.diagnosis.findings import Finding, Fix
from opdoctor.diagnosis.inputs import Model
from opdoctor.formats.onnx_model import Node

from ..model.demands import standard_since
from . import say
from .backend import BACKEND, minor_version
from .session import sessions

History = list[tuple[int, bool]]
"""The versions in which an op changed, each with whether it was removed there."""


def runtime_facts(case: Case) -> dict[str, Any]:
    real = sessions(case)
    return (real and real.run.result("runtime")) or {}


@fact
def _schemas(case: Case) -> dict[tuple[str, str], History]:
    found: dict[tuple[str, str], History] = {}
    for domain, name, since, removed in runtime_facts(case).get("schemas") or ():
        found.setdefault((domain, name), []).append((since, removed))
    return found


def history_of(case: Case, node: Node) -> History:
    """Empty if the op is not built in. Without the runtime's list, any op that could be is."""
    if schemas := _schemas(case):
        return sorted(schemas.get(node.key, []))
    if BACKEND.has_built_in(node):
        return [(1, False)]
    return [(since, False)] if (since := standard_since(node)) else []


def too_new(case: Case, model: Model) -> Iterator[Finding]:
    onnx, limits = model.onnx, _limits(case)
    lifted = case.target.environ.get("ALLOW_RELEASED_ONNX_OPSET_ONLY") == "0"
    for what, has, limit in zip(
        ("ir", "opset"), (onnx.ir_version, onnx.opsets.get("", 0)), limits, strict=True
    ):
        if limit and has > limit and not (what == "opset" and lifted):
            message, fix = (
                say(f"{what}-too-new", has=has, limit=limit),
                say(f"fix-{what}", limit=limit),
            )
            subject = f"{'IR' if what == 'ir' else what} {has}"
            yield Finding(
                "runtime-older-than-model", "model", message, Fix(fix), subject, model.path
            )


def _limits(case: Case) -> list[int | None]:
    if refusals := runtime_facts(case).get("limits"):
        found = (
            re.search(r"(?:supported IR version:|till opset) (\d+)", text or "")
            for text in refusals
        )
        return [int(number[1]) if number else None for number in found]
    # Limits only grow, so those of a later release are safe for this one.
    minor = minor_version(case.runtime(BACKEND))
    later = (
        limits for known, limits in say.tables["limits"].items() if minor and minor <= int(known)
    )
    return next(later, [None, None])
