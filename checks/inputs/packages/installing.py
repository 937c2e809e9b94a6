"""Whoever installed a wheel has no build to change: their fix is what to install."""

from __future__ import annotations

import re

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.declared import declared
from opdoctor.diagnosis.findings import Fix
from opdoctor.diagnosis.registry import backends
from opdoctor.target.distributions import Distribution

from ...knowledge.cures import Wheel, cure, gpu_framework
from ...knowledge.published import fitting_builds
from ...knowledge.releases.companions import pairing
from ...knowledge.releases.packages import package
from ...stages.dependencies.dating import dated
from ...stages.dependencies.setup import setup_of
from . import say

_ANEW = ("--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation")


def matching_release(case: Case, wheel: Distribution, backend: Backend) -> Fix | None:
    known = package(wheel.name)
    if not (known and known.framework and wheel.is_prebuilt) and (fix := built_anew(wheel)):
        return fix
    if not wheel.is_prebuilt or _is_condas(wheel) or not (setup := setup_of(case, backend)):
        return None
    pins = (each for each in declared(case, wheel) if each.name in backend.distributions)
    wanted = ",".join(each.versions for each in pins if not each.is_optional)
    fix = cure(Wheel(wheel.name, wheel.version, _binds(case, wheel), wanted), setup)
    # This very file would come again.
    again = Install(wheel.name, f"=={wheel.version}", again=True)
    return None if fix and again in fix.actions and not _was_built_here(wheel) else fix


def another_release(case: Case, wheel: Distribution) -> Fix | None:
    """For a companion that the tables pair with another release than the installed one."""
    paired = pairing(wheel.name, wheel.version) if wheel.is_prebuilt else None
    by_package = {each.package_name: each for each in backends().values()}
    if not (paired and (backend := by_package.get(paired.framework))):
        return None
    is_apart = paired.admits(case.version_of(backend) or "") is False
    return matching_release(case, wheel, backend) if is_apart else None


def matching_device(case: Case, wheel: Distribution, backend: Backend) -> Fix | None:
    """Its build for the framework's device if there is one, or else the framework's GPU build."""
    setup, runtime = setup_of(case, backend), case.runtime(backend)
    if not (setup and runtime and wheel.is_prebuilt) or _is_condas(wheel):
        return None
    fix = matching_release(case, wheel, backend)
    installs = [each for each in (fix.actions if fix else ()) if isinstance(each, Install)]
    # Any other source has only the GPU build.
    if any({"--index-url", "--find-links", "--no-binary"} & set(each.options) for each in installs):
        return fix
    needs_cuda = not any("hip" in name for each in case.libraries for name in each.images[0].needed)
    return gpu_framework(wheel.name, setup) if runtime.cpu_only and needs_cuda else None


def built_anew(wheel: Distribution) -> Fix | None:
    """For one that pip compiled, from a source archive or a repository."""
    try:
        origin = wheel.origin
        address = "{vcs}+{url}@{commit_id}".format(**origin["vcs_info"], url=origin["url"])
        address += f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else ""
        install = Install(wheel.name, "", options=_ANEW, source=address)
    except (LookupError, TypeError):
        if not _was_built_here(wheel):
            return None
        options = (*_ANEW, "--no-binary", wheel.name)
        install = Install(wheel.name, f"=={wheel.version}", options=options)
    return Fix(say("fix-build-anew", wheel=wheel.name), actions=(install,))


def _was_built_here(wheel: Distribution) -> bool:
    """PyPI takes no wheel for plain `linux`, and other indexes mark theirs with a local version."""
    is_plain = bool(wheel.tags) and all(re.search(r"-linux_\w+$", tag) for tag in wheel.tags)
    is_pips = wheel.installer in ("pip", "uv")
    is_from_index = is_pips and not wheel.origin
    is_published = (known := package(wheel.name)) and not known.built_per_framework
    return is_plain and is_from_index and "+" not in wheel.version and not is_published


def _is_condas(wheel: Distribution) -> bool:
    return "conda" in wheel.text("INSTALLER")


def _binds(case: Case, wheel: Distribution) -> list[str]:
    """The published releases on which all its libraries bind."""
    own = (each for each in case.libraries if case.distribution_of(each) == wheel)
    bindings = filter(None, (dated(case, each, each.images[0]) for each in own))
    fits = [() if each.unknown else fitting_builds(each) for each in bindings]
    return [each for each in (fits[0] if fits else ()) if all(each in other for other in fits)]
