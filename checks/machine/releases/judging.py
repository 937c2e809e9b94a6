"""Judge the libraries by what the tables record of the target's release."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from opdoctor.diagnosis.actions import Rebuild
from opdoctor.diagnosis.backend import Backend
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Confidence, Finding, Fix, Outcome, Skip, Stage
from opdoctor.diagnosis.inputs import Library
from opdoctor.formats.binary import Image
from opdoctor.target.description import Description
from opdoctor.text import Text, some

from ...knowledge.libraries import toolkit_of_soname
from ...knowledge.versions import numbers
from ...stages.dependencies.dating import comes_with, dated, recorded_version
from ...stages.dependencies.link import openings
from . import say

if TYPE_CHECKING:
    from ...knowledge.releases.exports import Binding

_SKEW = "framework-version-skew"


class _Subject(NamedTuple):
    library: Library
    image: Image
    backend: Backend
    confidence: Confidence

    @property
    def name(self) -> str:
        return os.path.basename(self.image.path)

    def finding(self, rule: str, stage: Stage, message: Text, fix: Fix, *seen: Text) -> Finding:
        """Only the evidence names the release, so that those of several targets are one finding."""
        subject, about = self.backend.package_name, About(needed_by=self.name)
        return Finding(
            rule, stage, message, fix, subject, self.library.path, seen, "error", self.confidence,
            about=about,
        )  # fmt: skip


def judge_all(case: Case, target: Description) -> Iterator[Outcome]:
    if target.release and not target.runtimes:
        yield Skip("release-not-recorded", "symbols", say("not-recorded", release=target.release))
    for library in case.libraries:
        backend = case.backend_of(library)
        if not (backend and target.runtimes.get(backend.name)):
            continue
        # The tables are of x86_64, and a log's version may be that of a vendor's build.
        built = library.elf or library.pe
        is_exact = target.release and built and built.machine.cpu == "x86_64"
        found = (image for opened in openings(case, library) for image in opened.found())
        for image in dict.fromkeys((library.images[0], *found)):
            if image is library.images[0] or not _is_judged_apart(case, backend, image):
                subject = _Subject(library, image, backend, "confirmed" if is_exact else "likely")
                yield from _judge(case, subject, target)


def _is_judged_apart(case: Case, backend: Backend, image: Image) -> bool:
    given = (os.path.realpath(each.location) for each in case.libraries)
    name = os.path.basename(image.path)
    return comes_with(backend, name) or os.path.realpath(image.path) in given


def _judge(case: Case, subject: _Subject, target: Description) -> Iterator[Outcome]:
    version = recorded_version(case, subject.backend)
    binding = dated(case, subject.library, subject.image) if version else None
    faults: list[Outcome] = [*_other_sonames(subject, target)] if target.release else []
    if binding and version and not faults:
        faults += _lacking(subject, binding, version, bool(target.release))
    if target.release and not faults:
        faults += _other_build(subject, binding, target.release)
    yield from faults
    if target.release and binding and not (faults or binding.unknown):
        yield Skip("release-only", "load", say("only-binds"), undecided=False)


def _other_sonames(subject: _Subject, target: Description) -> Iterator[Finding]:
    from ...knowledge.published import other_soname, published

    needed = filter(subject.backend.provides, subject.image.needed)
    if pair := other_soname(published(target.release or ""), needed):
        message = say("other-soname", name=subject.name, needed=pair[0])
        fix = Fix(say("fix-build-for-each", title=subject.backend.title))
        evidence = say("ships", release=target.release, theirs=pair[1])
        yield subject.finding(_SKEW, "dependencies", message, fix, evidence)


def _lacking(
    subject: _Subject, binding: Binding, version: str, is_asked: bool
) -> Iterator[Finding]:
    if not (missing := binding.missing(version)):
        return
    from ...knowledge.releases_in_words import named_releases

    framework, name = binding.framework, subject.name
    releases = named_releases(framework, binding.versions)
    message = say("lacks-names", name=name, framework=framework)
    if binding.versions and not binding.unknown:
        key = "binds-only" if is_asked else "binds-elsewhere"
        message = say(key, name=name, releases=releases, version=version)
    evidence = say(
        "lacks",
        framework=framework,
        version=version,
        count=len(missing),
        symbol=missing[0].name,
        releases=named_releases(framework, missing[0].versions),
    )
    fix = Fix(say("fix-build-for-each" if is_asked else "fix-match", title=subject.backend.title))
    yield subject.finding(_SKEW, "symbols", message, fix, evidence)


def _other_build(subject: _Subject, binding: Binding | None, release: str) -> Iterator[Outcome]:
    """One version has several builds, which differ in their toolkit and their string ABI."""
    from ...knowledge.published import is_cpu_build, published

    build, path = published(release), subject.library.path
    ours, title = binding.string_abi if binding else None, subject.backend.title
    parts = {name: subject.backend.device_build_of(name) for name in subject.image.needed}
    wanted = next(filter(None, parts.values()), None)
    wanted = wanted or ("CUDA" if binding and binding.needs_device else None)
    offered = "CUDA" if build and build.cuda and not subject.library.pe else None
    is_recorded = subject.confidence == "confirmed" and wanted in (None, offered)
    if wanted and is_cpu_build(release):
        message = say("needs-device", name=subject.name, wanted=wanted, title=title)
        fix = Fix(say("fix-device", name=subject.name, title=title))
        yield subject.finding("cpu-gpu-build-mismatch", "dependencies", message, fix)
    elif not (build and is_recorded):
        reason = say("other-build", name=subject.name)
        yield Skip("release-not-recorded", "symbols", reason, path=path)
    elif ours in ("old", "new") and build.string_abi not in (None, ours):
        theirs = int(build.string_abi == "new")
        flag = f"-D_GLIBCXX_USE_CXX11_ABI={theirs}"
        message = say("other-abi", name=subject.name, ours=1 - theirs, theirs=theirs, title=title)
        fix = Fix(say("fix-abi", flag=flag), actions=(Rebuild((flag,)),))
        yield subject.finding("cxx11-abi-mismatch", "symbols", message, fix, say("pypi-build"))
    else:
        toolkits = {name: toolkit_of_soname(name) for name in subject.image.needed}
        major = numbers(build.cuda)[:1]
        others = [n for n, t in toolkits.items() if t and numbers(t.version)[:1] != major]
        if major and others:
            reason = say("other-toolkit", name=subject.name, needed=some(others), major=major[0])
            yield Skip("target-unknown", "dependencies", reason, path=path)
