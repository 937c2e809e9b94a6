"""What `check` is asked to do, once the flags and the policy are put together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from ..diagnosis.case import DEFAULT_TIMEOUT
from ..diagnosis.findings import Skip
from ..errors import InputError
from ..text import shell_word, some
from . import say
from .ignores import Ignore
from .limits import Limits

_CHOOSE_THE_MACHINE = ("targets", "sysroot", "python", "host", "pid")
_CHOOSE_CODE = ("python", "host", "imports", "preload", "init")
_RUN_CODE = ("call", "tries_plan")


class Policy(NamedTuple):
    path: str
    settings: Mapping[str, Any]
    """By the fields of `Request`."""
    was_named: bool


class Request(NamedTuple):
    paths: tuple[str, ...] = ()
    backend: str | None = None
    expect_ops: tuple[str, ...] = ()
    init: tuple[str, ...] = ()
    static: bool = False
    python: str | None = None
    host: str | None = None
    pid: int | None = None
    sysroot: str | None = None
    targets: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    gpu_archs: tuple[str, ...] = ()
    soc: str | None = None
    call: bool = False
    call_inputs: str | None = None
    tries_plan: bool = False
    """No policy can set these three."""
    timeout: float = DEFAULT_TIMEOUT
    fail_on: Literal["error", "warning"] = "error"
    strict: bool = False
    ignore: tuple[Ignore, ...] = ()
    limits: Limits = Limits()
    verbose: bool = False
    withheld: tuple[Skip, ...] = ()
    """What a policy that was only discovered did not get to do."""

    def refuse_to_run_if_static(self) -> None:
        asked = {"--inputs": self.call_inputs, "--call": self.call, "--try": self.tries_plan}
        option = next((name for name, value in asked.items() if value), None)
        if option and (self.static or self.targets or self.sysroot):
            raise InputError(say("runs-code", option=option))


def make_request(policy: Policy | None, **options: Any) -> Request:
    """An option that is None or empty was not given."""
    flags = {name: value for name, value in options.items() if value not in (None, ())}
    if policy is None:
        return Request(**flags)
    overridden = set(flags)
    if overridden.intersection(_CHOOSE_THE_MACHINE):
        overridden.update(_CHOOSE_THE_MACHINE)
    if any(flags.get(name) for name in _RUN_CODE):
        flags.setdefault("static", False)
        overridden.add("static")
    taken = {name: value for name, value in policy.settings.items() if name not in overridden}
    for key in ("paths", "targets"):
        if key in taken:
            from .patterns import expanded

            taken[key] = tuple(expanded(taken[key], key, policy.path))
    request = Request(**taken, **flags)
    archs, limits = request.gpu_archs or request.limits.gpu_archs, request.limits
    request = request._replace(
        ignore=(*policy.settings.get("ignore", ()), *flags.get("ignore", ())),
        gpu_archs=archs,
        limits=limits._replace(gpu_archs=archs) if limits.gpu_archs else limits,
    )
    if policy.was_named or request.static or request.targets or request.sysroot:
        return request
    # Anyone can leave a policy in a folder, and loading a library runs it.
    flag = f"--config {shell_word(policy.path)}"
    if "paths" in taken and "static" not in flags:
        reason = say("paths-not-loaded", path=policy.path, flag=flag)
        withheld = Skip("policy-not-named", "load", reason, undecided=False)
        return request._replace(static=True, withheld=(withheld,))
    if keys := [name for name in ("paths", *_CHOOSE_CODE) if taken.get(name)]:
        raise InputError(say("chooses-code", path=policy.path, keys=some(keys), flag=flag))
    return request
