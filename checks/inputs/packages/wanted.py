"""What a package wants of the system, by the name that its user knows, and how to install it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence

from opdoctor.diagnosis.actions import Install
from opdoctor.diagnosis.backend import Advice
from opdoctor.diagnosis.case import Case
from opdoctor.diagnosis.findings import About, Finding, Fix
from opdoctor.diagnosis.packages import Package
from opdoctor.target.conda import conda_prefix
from opdoctor.text import Text, sentences, some

from ...knowledge.libraries import KNOWN
from ...knowledge.products import Product, product_of
from ...stages.dependencies.copies import other_versions
from ...stages.dependencies.link import DllLink, Link
from ...stages.load.attempts import is_released
from . import say
from .variants import Choice


def none_is_installed(case: Case, package: Package, choice: Choice) -> Finding:
    newest, name = choice.chosen[0], package.modules[0] if package.modules else package.path
    link = max(newest.links, key=lambda each: len(each.opening.missing()))
    subject, product = newest.lacks[0], next(filter(None, map(product_of, newest.lacks)), None)
    known = [product and product.release_of(sorted(each.needs)) for each in choice.builds]
    releases = sorted({each for each in known if each})
    sonames = some(dict.fromkeys(each.lacks[0] for each in choice.builds))
    evidence = [say("a-build-for-each", names=some(e.links[0].library.name for e in choice.builds))]
    evidence.append(say("none-found", names=sonames))
    others = _other_releases(case, link, subject)
    evidence += [say("only-other-release", paths=some(others, 2))] if others else []
    if product and all(known):
        wanted = say("releases-of", name=product.name, releases=_in_words(releases))
        fix = _installing(case, product, releases, wanted)
    else:
        wanted = say("one-of", names=sonames)
        fix = Fix(say("fix-any-of", wanted=wanted))
    about = About(library=subject, bundle=product.name if product else name)
    message, path = say("needs-any-of", name=name, wanted=wanted), link.library.path
    shown = tuple(evidence)
    return Finding(
        "dependency-not-found", "dependencies", message, fix, subject, path, shown, about=about
    )


def advise_on_system_library(case: Case, finding: Finding) -> Advice | None:
    """A released wheel's user installs what it lacks, and does not rebuild it."""
    library, fix = case.library_at(finding.path), finding.fix
    if finding.id != "dependency-not-found" or finding.about.bundle or fix.actions or fix.commands:
        return None
    package = case.given_package_of(library) if library else None
    if not (package and is_released(case, package)):
        return None
    product = product_of(finding.subject)
    if product and (release := product.release_of([finding.subject])):
        wanted = say("releases-of", name=product.name, releases=release)
        return Advice(_installing(case, product, [release], wanted))
    for pattern, name in KNOWN.tables["debian_packages"].items() if _system(case) else ():
        if re.match(pattern, finding.subject):
            return Advice(
                Fix(say("fix-from-apt", file=finding.subject, name=name), _apt(case, name))
            )
    return None


def _other_releases(case: Case, link: Link | DllLink, name: str) -> list[str]:
    if isinstance(link, Link):
        misses = (each for each in link.repaired.misses if each.name == name)
        return [path for each in misses for path in other_versions(case, link.library, each)]
    from ...stages.dependencies.windows import copies

    return copies.other_versions(case, link.library, name)


def _installing(case: Case, product: Product, releases: Sequence[int], wanted: Text) -> Fix:
    text, python = say("fix-any-of", wanted=wanted), case.target.python
    if product.conda and python and conda_prefix(python):
        newest = _runs(releases)[-1]
        versions = f">={newest[0]},<{newest[-1] + 1}"
        return Fix(text, actions=(Install(product.conda, versions, by_conda=True),))
    offered = product.from_apt.get(_system(case) or "")
    if product.apt and offered in releases:
        return Fix(text, _apt(case, product.apt))
    other = say("system-has-other", name=product.name, release=offered) if offered else None
    return Fix(sentences(text, other, say("or-from-conda") if product.conda else None))


def _system(case: Case) -> str | None:
    """As `debian 12`, if it installs with apt."""
    files = case.target.files
    text = files.text(files.at("/etc/os-release"))
    found = dict(re.findall(r"""(?m)^(ID|VERSION_ID)=["']?([\w.]+)""", text))
    is_known = found.get("ID") in ("debian", "ubuntu") and not case.target.windows
    return f"{found['ID']} {found.get('VERSION_ID')}" if is_known else None


def _apt(case: Case, name: str) -> tuple[str, ...]:
    """A container has no lists of packages, and no sudo."""
    target = case.target
    is_root_here = sys.platform != "win32" and os.geteuid() == 0 and not target.snapshot
    sudo = "" if target.is_image or is_root_here else "sudo "
    return (f"{sudo}apt-get update && {sudo}apt-get install -y {name}",)


def _runs(releases: Sequence[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for release in releases:
        if runs and runs[-1][-1] + 1 == release:
            runs[-1].append(release)
        else:
            runs.append([release])
    return runs


def _in_words(releases: Sequence[int]) -> Text:
    if len(releases) > 2 and len(_runs(releases)) == 1:
        return say("from-to", first=releases[0], last=releases[-1])
    *most, last = releases
    return say("either", most=most, last=last) if most else some([last])
