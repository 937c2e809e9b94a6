"""`opdoctor.check`, which is also the job behind the command of that name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from .decide import decide
from .decide.state import Decided
from .diagnosis.case import Case, Options
from .diagnosis.collecting import collect
from .diagnosis.concluding import describe_target
from .diagnosis.coverage import empty_paths, left_unexamined, subjects_of
from .diagnosis.findings import Finding, Outcome
from .diagnosis.logs import at_its_origin
from .diagnosis.packages import find_package
from .diagnosis.reading import read_inputs
from .diagnosis.registry import backend_named, rule_named, topics
from .diagnosis.report import Report, Subject, TargetSummary, make_report
from .diagnosis.rewriting import T
from .diagnosis.temporary import without_temporary_names
from .errors import InputError
from .fixes.planner import plan_fixes
from .policy.files import discover_policy, read_policy
from .policy.ignores import Ignore, unused
from .policy.limits import GPU_ARCH
from .policy.request import Request, make_request
from .target.description import named_release
from .target.distributions import Distribution
from .target.target import Target, choose_target, described_target
from .text import say

AnyPath = str | os.PathLike[str]


class _Examined(NamedTuple):
    decided: Decided
    machine: TargetSummary
    libraries: list[str]
    subjects: list[Subject]


def check(
    paths: AnyPath | Iterable[AnyPath] = (),
    *,
    backend: str | None = None,
    expect_ops: Iterable[str] = (),
    init: Iterable[str] = (),
    static: bool | None = None,
    python: AnyPath | None = None,
    host: AnyPath | None = None,
    pid: int | None = None,
    sysroot: AnyPath | None = None,
    target: AnyPath | Iterable[AnyPath] | None = None,
    imports: Iterable[str] = (),
    preload: Iterable[AnyPath] = (),
    gpu_archs: Iterable[str] = (),
    soc: str | None = None,
    call: bool = False,
    inputs: AnyPath | None = None,
    try_plan: bool = False,
    timeout: float | None = None,
    fail_on: Literal["error", "warning"] | None = None,
    strict: bool | None = None,
    ignore: Iterable[str] = (),
    verbose: bool = False,
    config: AnyPath | bool | None = None,
) -> Report:
    """Diagnose libraries and models, as `opdoctor check` does. Raises `InputError`.

    `config` is the policy's file, or True to look for one as the command does.
    """
    if fail_on not in ("error", "warning", None):
        raise InputError(say("bad-value", name="fail_on", value=fail_on))
    if not (timeout is None or timeout > 0):
        raise InputError(say("bad-value", name="timeout", value=timeout))
    if config is None or isinstance(config, bool):
        policy = discover_policy() if config else None
    else:
        policy = read_policy(os.fspath(config))
    request = make_request(
        policy,
        paths=_listed(paths),
        backend=backend,
        expect_ops=_listed(expect_ops),
        init=_listed(init),
        static=static,
        python=_path(python),
        host=_path(host),
        pid=pid,
        sysroot=_path(sysroot),
        targets=() if target is None else _listed(target),
        imports=_listed(imports),
        preload=_listed(preload),
        gpu_archs=_listed(gpu_archs),
        soc=soc,
        call=call or inputs is not None,
        call_inputs=_path(inputs),
        tries_plan=try_plan,
        timeout=timeout,
        fail_on=fail_on,
        strict=strict,
        ignore=tuple(Ignore(rule_named(rule_id).id) for rule_id in _listed(ignore)),
        verbose=verbose,
    )
    if not (request.paths or request.imports):
        raise InputError(say("no-path"))
    request.refuse_to_run_if_static()
    if request.call_inputs is not None:
        _check_arrays(request.call_inputs)
    given = (*request.paths, *request.targets, *([policy.path] if policy else ()))
    report = _report_on(request)
    if request.tries_plan:
        from .fixes.trying import tried

        report = tried(report, request, _report_on)
    return replace(report, policy=policy.path if policy else None, given=given)


def _report_on(request: Request) -> Report:
    # All are opened first, so that a wrong one is refused before any work is done.
    machines = {
        name: machine
        for given in dict.fromkeys(request.targets or (None,))
        for name, machine in _targets_for(request, given).items()
    }
    results = {name: _examine(request, machines.pop(name), name) for name in list(machines)}
    found = {name: each.decided.findings + each.decided.ignored for name, each in results.items()}
    stale = list(unused(request.ignore, found))
    reports = {}
    for name, (decided, machine, libraries, subjects) in results.items():
        notes = decide(stale, partial(_ignore_for, request, name))
        decided.findings += notes.findings
        decided.ignored += notes.ignored
        report = make_report(decided, machine, request.fail_on)
        reports[name or ""] = replace(
            report, strict=request.strict, libraries=libraries, subjects=subjects
        )
    if len(reports) == 1:
        return reports.popitem()[1]
    from .diagnosis.merging import merged

    # The listings would repeat for each target.
    return merged(reports) if request.verbose else replace(merged(reports), details=[])


def _targets_for(request: Request, name: str | None) -> dict[str | None, Target]:
    python, host, sysroot = request.python, request.host, request.sysroot
    if name and not (python or host or sysroot) and (release := named_release(name)):
        for describe in filter(None, (topic.describe_release for topic in topics())):
            if found := describe(*release):
                return {each: described_target(found[each]) for each in found}
    static = request.static
    return {
        name: choose_target(static=static, target=name, python=python, host=host, sysroot=sysroot)
    }


def _examine(request: Request, machine: Target, name: str | None) -> _Examined:
    chosen = backend_named(request.backend) if request.backend else None
    preloads = tuple(map(_preloadable, request.preload))
    modules = tuple(map(_importable, request.imports))
    gpu_archs = tuple(map(_gpu_arch, request.gpu_archs))
    if machine.snapshot and not request.paths:
        raise InputError(say("no-path-for-snapshot"))
    # A snapshot's own libraries are hollow, and so never inputs.
    packages = (find_package(each, machine.python) for each in modules if not machine.snapshot)
    paths, distributions = _with_installed(request.paths, machine)
    inputs = read_inputs(paths, machine.files, packages, distributions)
    doubts: list[Outcome] = []
    if request.pid is not None:
        from .diagnosis.hosting import hosted_by

        machine, loaded, doubts = hosted_by(request.pid, machine, inputs)
        preloads = (*loaded, *preloads)
    options = Options(
        backend=chosen,
        expected_ops=tuple(dict.fromkeys((*request.expect_ops, *inputs.named_ops))),
        init_symbols=request.init,
        timeout=request.timeout,
        verbose=request.verbose,
        imports=modules,
        preloads=preloads,
        gpu_archs=gpu_archs,
        soc=request.soc,
        call=request.call,
        call_inputs=request.call_inputs and os.path.abspath(request.call_inputs),
        limits=request.limits,
    )
    with ExitStack() as cleanup:
        cases, outcomes = collect(at_its_origin(Case(inputs, machine, options, cleanup)))
        case = cases[0]
        outcomes += [*doubts, *empty_paths(case, paths, request.strict), *request.withheld]
        outcomes += left_unexamined(case)

        def ignore_for(finding: Finding) -> Ignore | None:
            return _ignore_for(request, name, _as_shown(case, finding)) if request.ignore else None

        decided = decide(outcomes, ignore_for)
        plan_fixes(decided, cases)
        decided, summary = _as_shown(case, (decided, describe_target(case)))
        libraries = [library.path for library in inputs.libraries]
        return _Examined(decided, summary, libraries, subjects_of(case))


def _with_installed(given: Sequence[str], machine: Target) -> tuple[list[str], list[Distribution]]:
    """A name that is no path here may be that of an installed distribution or module."""
    paths, wheels = list[str](), list[Distribution]()
    for name in given:
        is_name = re.fullmatch(r"\w[\w.-]*", name) and not os.path.lexists(name)
        if not (is_name and machine.python) or machine.snapshot:
            paths.append(name)
            continue
        from .diagnosis.members import installed_named

        found, wheel = installed_named(name, machine.python)
        if not (found or wheel) and "." not in name:
            raise InputError(say("no-path-or-package", name=name, python=machine.python.command))
        paths += found if found or wheel else [name]
        wheels += filter(None, [wheel])
    return paths, wheels


def _ignore_for(request: Request, target: str | None, finding: Finding) -> Ignore | None:
    return next((each for each in request.ignore if each.matches(finding, target)), None)


def _as_shown(case: Case, whole: T) -> T:
    """With the target's own paths, in place of those of opdoctor's copies."""
    if case.target.snapshot:
        from .snapshot.spelling import as_spelt_on

        whole = as_spelt_on(case.target, whole)
    return without_temporary_names(case, whole)


def _check_arrays(path: str) -> None:
    if not os.path.isfile(path):
        raise InputError(say("not-a-file" if os.path.exists(path) else "missing-path", path=path))
    from .formats.npz import array_names

    array_names(path)


def _importable(module: str) -> str:
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(say("bad-value", name="--import", value=module))
    return module


def _preloadable(library: str) -> str:
    """A bare name that is no file here is left to the loader's search."""
    if os.path.isfile(library):
        return os.path.abspath(library)
    if os.sep in library:
        raise InputError(say("missing-path", path=library))
    return library


def _gpu_arch(name: str) -> str:
    if not re.fullmatch(GPU_ARCH, name):
        raise InputError(say("bad-gpu-arch", value=name))
    return name


def _listed(items: AnyPath | Iterable[AnyPath]) -> tuple[str, ...]:
    several = [items] if isinstance(items, str | os.PathLike) else items
    return tuple(os.fspath(item) for item in several)


def _path(path: AnyPath | None) -> str | None:
    return os.fspath(path) if path else None
